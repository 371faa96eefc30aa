"""What each measure returns. `tokens` is always the true length of each sequence; older records lack it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mean
from typing import Any

from teachkit.experiments import paired
from teachkit.experiments.paired import Estimate

Z = 1.96  # for a 95% interval


@dataclass(frozen=True)
class Losses:
    """Each test sequence's mean loss and accuracy, so that two methods can be compared sequence by sequence."""

    losses: list[float]
    accuracies: list[float]
    tokens: list[int] = field(default_factory=list)

    @property
    def loss(self) -> float:
        return mean(self.losses)

    @property
    def accuracy(self) -> float:
        return mean(self.accuracies)

    @property
    def count(self) -> int:
        return len(self.losses)

    @staticmethod
    def mean_of(seeds: Sequence["Losses"]) -> "Losses":
        losses = [mean(column) for column in zip(*(seed.losses for seed in seeds), strict=True)]
        accuracies = [mean(column) for column in zip(*(seed.accuracies for seed in seeds), strict=True)]
        return Losses(losses, accuracies, seeds[0].tokens)


@dataclass(frozen=True)
class Needles:
    found: list[list[bool]]  # for each text, from its first needle to its last
    tokens: list[int]

    @property
    def count(self) -> int:
        return len(self.found)

    @property
    def by_text(self) -> list[float]:
        return [mean(map(float, text)) for text in self.found]

    @property
    def share(self) -> Estimate:
        return share_of([needle for text in self.found for needle in text], self.count)


@dataclass(frozen=True)
class NeedleShares:
    """Needles as release 0.1 stored them. A text may have been shorter than the length that it is filed under."""

    found: dict[str, dict[str, float]]  # length -> depth -> the share that was found


@dataclass(frozen=True)
class Coverage:
    mass: list[float]  # by layer: the share of dense attention that lies in the blocks that are read
    value_mass: list[float]  # the same, with each token's attention weighted by the norm of its value
    recall: float  # the share of the oracle's blocks that at least one layer reads
    union: float  # the share of all earlier blocks that at least one layer reads
    oracle_union: float
    mass_by_sequence: list[float] = field(default_factory=list)
    recall_by_sequence: list[float] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.tokens)


@dataclass(frozen=True)
class Generation:
    lengths: list[int]  # of each output
    cap: int
    tokens: list[int] = field(default_factory=list)  # of each prompt

    @property
    def count(self) -> int:
        return len(self.lengths)

    @property
    def capped(self) -> list[bool]:
        return [length >= self.cap for length in self.lengths]


Result = Losses | Needles | NeedleShares | Coverage | Generation
KINDS: dict[str, type[Result]] = {"loss": Losses, "needles": Needles, "coverage": Coverage, "generation": Generation}


def parse(measure: str, stored: dict[str, Any]) -> Result:
    if isinstance(stored.get("found"), dict):
        return NeedleShares(**stored)
    return KINDS[measure](**stored)


def share_of(outcomes: Sequence[bool], sequences: int) -> Estimate:
    """The share of true outcomes with Wilson's 95% interval, which has a width even when all of them are true."""
    count = len(outcomes)
    share = sum(outcomes) / count
    if sequences < paired.FEWEST_SEQUENCES:
        return Estimate(share, None)
    centre = (count * share + Z**2 / 2) / (count + Z**2)
    radius = Z * (count * share * (1 - share) + Z**2 / 4) ** 0.5 / (count + Z**2)
    return Estimate(share, (max(0.0, centre - radius), min(1.0, centre + radius)))
