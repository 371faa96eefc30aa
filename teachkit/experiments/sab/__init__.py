"""Training and testing SAB and its baselines."""

from teachkit.experiments.sab.evaluation import evaluate
from teachkit.experiments.sab.recipes import preset
from teachkit.experiments.sab.training import train

__all__ = ["evaluate", "preset", "train"]
