"""Seeded random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch
from torch import Generator

STREAMS = ("weights", "train", "validation", "test")


def generator(seed: int, stream: str, step: int = 0) -> Generator:
    """Independent random numbers for each use and step. So test sequences are fresh, and a resumed run is exact."""
    (state,) = np.random.SeedSequence([seed, STREAMS.index(stream), step]).generate_state(1)
    return Generator().manual_seed(int(state))


@contextmanager
def drawing_from(random: Generator) -> Iterator[None]:
    """For code that uses the global random numbers, such as a new module. The caller's are left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(random.get_state())
        yield


@lru_cache(2)
def shuffled(count: int, seed: int, epoch: int) -> list[int]:
    """The numbers below `count`, in this epoch's order."""
    return torch.randperm(count, generator=generator(seed, "weights", 1 + epoch)).tolist()
