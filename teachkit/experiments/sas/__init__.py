"""Training and testing SAS's selectors."""

from teachkit.experiments.sas.evaluation import evaluate
from teachkit.experiments.sas.recipes import preset
from teachkit.experiments.sas.training import train

__all__ = ["evaluate", "preset", "train"]
