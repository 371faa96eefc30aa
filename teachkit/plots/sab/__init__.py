"""Pictures of SAB."""
