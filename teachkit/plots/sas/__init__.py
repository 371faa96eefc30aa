"""Pictures of SAS."""
