"""What SAS's measures return, and the record of a study: a run for each method and seed, with its results."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import mean
from typing import NamedTuple, TypeVar

import numpy as np

from teachkit.experiments import paired, records
from teachkit.experiments.paired import Estimate
from teachkit.experiments.records import Record, Stored
from teachkit.sas.hf import methods

# The keys of the studies' runs. Records store them, so they never change.
DENSE = "dense"
ORACLE = methods.ORACLE.key
WINDOW = methods.WINDOW.key
FIRST_AND_WINDOW = methods.FIRST_AND_WINDOW.key
QUEST = methods.QUEST.key
UNTRAINED = "our-start-untrained"
DISTILLATION = "distillation"
HALF_DISTILLED = "distillation-first-half-only"
SAS = "distillation-then-sas"
SAS_ALONE = "sas-alone-full-scope"
SAS_4096 = "distillation-then-sas-trained-at-4-096"
DISTILLATION_4096 = "distillation-trained-at-4-096"
CAPPED = "sas-our-recipe"
SAS_ON_A_LAPTOP = "our-recipe-the-paper-s-gate"
AS_PUBLISHED = "sas-the-paper-s-recipe"
FULL_SCOPE = "softmax-gate-full-scope"
OUTER = "outer-gate"
SIGMOID = "sigmoid-gate"
RAW = "raw-logits"
STRAIGHT_THROUGH = "straight-through"
SPARSE_SCOPE = "sparse-scope-sas"
NOISE_SCOPE = "noise-scope"
ALL_SPARSE = "all-sparse"
CHOSEN_DENSE = "chosen-layers-dense"
CONTROL_DENSE = "other-layers-dense"
RIVALS = ((SAS, DISTILLATION), (SAS_4096, DISTILLATION_4096))  # pairs that saw the same sequences

Z = 1.96  # for a 95% interval
LAYERS_FOR_EACH_DENSE_ONE = 5


@dataclass(frozen=True)
class Losses:
    """Each test sequence's mean loss and accuracy, so that two methods can be compared sequence by sequence."""

    losses: list[float]
    accuracies: list[float]
    tokens: list[int] = field(default_factory=list)  # each sequence's true length. Release 0.1 did not store it.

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


@dataclass(frozen=True, kw_only=True)
class Tradeoff(Losses):
    """What a method loses, and what it gains."""

    needles: Needles | None  # None if the texts are too short to hold them
    keys_read: float  # by a text's last token, as a share of those that dense attention reads
    milliseconds: float | None = field(default=None, compare=False)  # for each generated token

    @staticmethod
    def pooled(parts: Sequence["Tradeoff"]) -> "Tradeoff":
        """One method's results on several kinds of text, as one."""
        found = [text for part in parts if part.needles for text in part.needles.found]
        needle_tokens = [length for part in parts if part.needles for length in part.needles.tokens]
        return Tradeoff(
            losses=[loss for part in parts for loss in part.losses],
            accuracies=[accuracy for part in parts for accuracy in part.accuracies],
            tokens=[length for part in parts for length in part.tokens],
            needles=Needles(found, needle_tokens) if found else None,
            keys_read=parts[0].keys_read,
        )


@dataclass(frozen=True)
class Lookups:
    scores: list[float]  # by layer: its best head's attention on a distant fact, while the model repeats that fact
    tokens: list[int]

    @property
    def count(self) -> int:
        return len(self.tokens)

    @property
    def chosen(self) -> list[int]:
        """The layers to keep dense: the fifth of them that score highest."""
        ranked = sorted(range(len(self.scores)), key=lambda layer: -self.scores[layer])
        return sorted(ranked[: max(1, len(ranked) // LAYERS_FOR_EACH_DENSE_ONE)])

    @property
    def control(self) -> list[int]:
        """As many other layers, evenly spread."""
        others = [layer for layer in range(len(self.scores)) if layer not in self.chosen]
        return [int(part[len(part) // 2]) for part in np.array_split(others, len(self.chosen))]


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


Result = Losses | Needles | NeedleShares | Lookups | Coverage | Generation
Kind = TypeVar("Kind", bound=Result)
KINDS: dict[str, type[Result]] = {  # by measure
    "tradeoff": Tradeoff,
    "loss": Losses,
    "needles": Needles,
    "needle shares": NeedleShares,
    "lookups": Lookups,
    "coverage": Coverage,
    "generation": Generation,
}


def parse_result(measure: str, stored: Stored) -> Result:
    if measure == "tradeoff" and stored["needles"]:
        stored = stored | {"needles": Needles(**stored["needles"])}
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


class Trial(NamedTuple):
    """One measure at one length and budget."""

    measure: str
    length: int
    top_k: int
    text: str = ""  # "prose" or "code", where only one kind of test document is used


class Validation(NamedTuple):
    step: int
    loss: float
    accuracy: float


@dataclass(frozen=True)
class Run:
    """One method with one seed. A method that is not trained has no recipe, no seed and no curves."""

    method: str
    label: str
    results: dict[Trial, Result] = field(default_factory=dict)
    dense_layers: list[int] = field(default_factory=list)
    recipe: Stored = field(default_factory=dict)
    training: Stored = field(default_factory=dict)  # the values of the training run's own record
    diverged: bool = False

    @property
    def seed(self) -> int | None:
        return self.recipe.get("seed")

    @property
    def training_losses(self) -> list[float]:
        return [loss for loss, _ in self.training.get("curve", [])]

    @property
    def gradient_norms(self) -> list[float]:
        return [norm for _, norm in self.training.get("curve", [])]

    @property
    def history(self) -> list[Validation]:
        """The validations, with hard Top-K."""
        return [Validation(**each) for each in self.training.get("history", [])]

    def store(self) -> Stored:
        results = [{"trial": trial._asdict(), "result": asdict(result)} for trial, result in self.results.items()]
        return vars(self) | {"results": results}

    @staticmethod
    def parse(row: Stored) -> "Run":
        results = {
            Trial(**each["trial"]): parse_result(each["trial"]["measure"], each["result"]) for each in row["results"]
        }
        return replace(Run(**row), results=results)


GateRecord = Record[list[Run]]


def parse(stored: Stored) -> GateRecord:
    return records.parse(stored, lambda rows: [Run.parse(row) for row in rows])


def load(name: str, load: records.Load = records.load) -> GateRecord:
    return parse(load(name))


def labels(record: GateRecord) -> dict[str, str]:
    return {run.method: run.label for run in record.values}


def trials_of(record: GateRecord, measure: str | None = None) -> list[Trial]:
    trials = dict.fromkeys(trial for run in record.values for trial in run.results)
    return [trial for trial in trials if measure in (None, trial.measure)]


def runs_of(record: GateRecord, method: str) -> list[Run]:
    return [run for run in record.values if run.method == method]


def by_seed(record: GateRecord, trial: Trial, kind: type[Kind]) -> dict[str, list[Kind]]:
    """The results of each method that took part in the trial."""
    found: dict[str, list[Kind]] = {}
    for run in record.values:
        result = run.results.get(trial)
        if isinstance(result, kind):
            found.setdefault(run.method, []).append(result)
    return found


def only(record: GateRecord, trial: Trial, kind: type[Kind]) -> dict[str, Kind]:
    """Each method's result, in a study that has one run of each."""
    return {method: result for method, (result,) in by_seed(record, trial, kind).items()}


def losses(record: GateRecord, length: int | None = None, top_k: int | None = None) -> dict[str, Losses]:
    """Each method's losses, as the mean over its seeds. The length and budget default to the study's own."""
    trial = Trial("loss", length or record.settings["length"], top_k or record.settings["top_k"])
    return {method: Losses.mean_of(seeds) for method, seeds in by_seed(record, trial, Losses).items()}


def tradeoffs(record: GateRecord, length: int) -> dict[str, Tradeoff]:
    """Each method's result at this length, on all kinds of text together."""
    trials = [each for each in trials_of(record, "tradeoff") if each.length == length]
    by_trial = [only(record, trial, Tradeoff) for trial in trials]
    return {method: Tradeoff.pooled([each[method] for each in by_trial]) for method in by_trial[0]}


def lookups(record: GateRecord) -> Lookups:
    return only(record, trials_of(record, "lookups")[0], Lookups)[DENSE]
