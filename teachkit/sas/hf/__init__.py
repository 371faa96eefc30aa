"""The adapter that puts SAS into a Transformers model."""
