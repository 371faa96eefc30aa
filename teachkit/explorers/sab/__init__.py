"""The explorers of SAB."""
