"""The explorers of SAS."""
