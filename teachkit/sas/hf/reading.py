"""The old name of `Layer`."""

from teachkit.sas.hf.layer import Layer as Reading

__all__ = ["Reading"]
