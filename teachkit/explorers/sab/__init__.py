"""Explorers of SAB."""
