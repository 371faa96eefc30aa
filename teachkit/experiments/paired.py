"""Paired comparisons of held-out losses, with 95% bootstrap intervals over the sequences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

DRAWS = 4000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def means(values: Sequence[float]) -> np.ndarray:
    """The mean, and then that of each resample. Lists of one length get the same resamples, which pairs them."""
    draws = np.random.default_rng(0).integers(len(values), size=(DRAWS, len(values)))
    return np.append(np.mean(values), np.asarray(values)[draws].mean(1))


def estimate(resampled: np.ndarray) -> Estimate:
    return Estimate(float(resampled[0]), *np.percentile(resampled[1:], [2.5, 97.5]).tolist())


def difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    return estimate(means(first) - means(second))


def gap_closed(method: Sequence[float], floor: Sequence[float], dense: Sequence[float]) -> Estimate:
    return estimate((means(floor) - means(method)) / (means(floor) - means(dense)))
