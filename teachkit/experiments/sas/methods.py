"""Moved to results.py."""

from teachkit.experiments.sas.results import *  # noqa: F403
from teachkit.experiments.sas.studies import LABELS  # noqa: F401
