"""Explorers of SAS."""
