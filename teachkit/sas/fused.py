"""Old names, until the adapter has moved."""

from teachkit.backends.sas_decode import package as decode_package
from teachkit.backends.sas_training import package as training_package
from teachkit.sas.gates import select

__all__ = ["decode_package", "select", "training_package"]
