"""Means and their differences, with 95% bootstrap intervals over test sequences or over seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

DRAWS = 4000
FEWEST_SEQUENCES = 8  # resampling fewer gives an interval that is far too narrow
FEWEST_SEEDS = 3  # the interval of three seeds runs from the lowest of them to the highest


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # None when there are too few measurements to give one

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.span(spec)})"

    def span(self, spec: str) -> str:
        if self.interval is None:
            return "too few for an interval"
        low, high = self.interval
        return f"{low:{spec}} to {high:{spec}}"


def means(values: Sequence[float], stream: int = 0) -> np.ndarray:
    """The mean, and then that of each resample. Lists of one length and `stream` get the same resamples."""
    draws = np.random.default_rng(stream).integers(len(values), size=(DRAWS, len(values)))
    return np.append(np.mean(values), np.asarray(values)[draws].mean(1))


def estimate(resampled: np.ndarray, enough: bool) -> Estimate:
    low, high = np.percentile(resampled[1:], [2.5, 97.5]).tolist()
    return Estimate(float(resampled[0]), (low, high) if enough else None)


def difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The mean of `first` less that of `second`, which were measured on the same sequences."""
    return estimate(means(first) - means(second), enough=len(first) >= FEWEST_SEQUENCES)


def over_seeds(values: Sequence[float]) -> Estimate:
    """The mean of one value for each seed."""
    return estimate(means(values), enough=len(values) >= FEWEST_SEEDS)


def difference_over_seeds(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """The mean of `first` less that of `second`, which come from separate training runs."""
    enough = min(len(first), len(second)) >= FEWEST_SEEDS
    return estimate(means(first) - means(second, stream=1), enough)
