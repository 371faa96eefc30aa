"""Moved to results.py."""

from teachkit.experiments.sas.results import *  # noqa: F403
