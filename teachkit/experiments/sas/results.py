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

# The keys of the runs that claims and pictures name. Records store them, so they never change.
DENSE = "dense"
FIRST_AND_WINDOW = methods.FIRST_AND_WINDOW.key
QUEST = methods.QUEST.key
DISTILLATION = "distillation"
SAS = "distillation-then-sas"
SAS_4096 = "distillation-then-sas-trained-at-4-096"
DISTILLATION_4096 = "distillation-trained-at-4-096"
AS_PUBLISHED = "sas-the-paper-s-recipe"
FULL_SCOPE = "softmax-gate-full-scope"
OUTER = "outer-gate"
SIGMOID = "sigmoid-gate"
RAW = "raw-logits"
STRAIGHT_THROUGH = "straight-through"
SPARSE_SCOPE = "sparse-scope-sas"
ALL_SPARSE = "all-sparse"
CHOSEN_DENSE = "chosen-layers-dense"
CONTROL_DENSE = "other-layers-dense"
RIVALS = ((SAS, DISTILLATION), (SAS_4096, DISTILLATION_4096))  # pairs that saw the same sequences

Z = 1.96  # for a 95% interval
LAYERS_FOR_EACH_DENSE_ONE = 5


@dataclass(frozen=True, kw_only=True)
class Result:
    """What one measure found for one method."""

    tokens: list[int]  # each sequence's true length, or 0 where it was not recorded

    @property
    def count(self) -> int:
        return len(self.tokens)


@dataclass(frozen=True)
class Losses(Result):
    """Each test sequence's mean loss and accuracy, so that two methods can be compared sequence by sequence."""

    losses: list[float]
    accuracies: list[float]

    @property
    def loss(self) -> float:
        return mean(self.losses)

    @property
    def accuracy(self) -> float:
        return mean(self.accuracies)


@dataclass(frozen=True)
class MeanLosses(Losses):
    """Each sequence's mean over several seeds."""

    by_seed: list[float]  # each seed's mean over the sequences


@dataclass(frozen=True)
class Needles(Result):
    found: list[list[bool]]  # for each text, from its first needle to its last

    @property
    def by_text(self) -> list[float]:
        return [mean(map(float, text)) for text in self.found]

    @property
    def share(self) -> Estimate:
        return share_of([needle for text in self.found for needle in text], self.count)


@dataclass(frozen=True)
class NeedleShares(Result):
    """Needles as release 0.1 stored them. A text may have been shorter than the length that it is filed under."""

    found: dict[str, dict[str, float]]  # length -> depth -> the share that was found


@dataclass(frozen=True)
class Tradeoff(Losses):
    """What a method loses, and what it gains."""

    needles: Needles | None  # None if the texts are too short to hold them
    keys_read: float  # by a text's last token, as a share of those that dense attention reads
    milliseconds: float | None = field(default=None, compare=False)  # for each generated token


@dataclass(frozen=True)
class Lookups(Result):
    scores: list[float]  # by layer: its best head's attention on a distant fact, while the model repeats that fact

    @property
    def chosen(self) -> list[int]:
        """The layers to keep dense: the fifth of them that score highest."""
        ranked = sorted(range(len(self.scores)), key=lambda layer: -self.scores[layer])
        return sorted(ranked[: max(1, len(ranked) // LAYERS_FOR_EACH_DENSE_ONE)])


@dataclass(frozen=True)
class Coverage(Result):
    mass: list[float]  # by layer: the share of dense attention that lies in the blocks that are read
    value_mass: list[float]  # the same, with each token's attention weighted by the norm of its value
    recall: float  # the share of the oracle's blocks that at least one layer reads
    union: float  # the share of all earlier blocks that at least one layer reads
    oracle_union: float
    mass_by_sequence: list[float] = field(default_factory=list)
    recall_by_sequence: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Generation(Result):
    lengths: list[int]  # of each output
    cap: int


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


def losses(record: GateRecord, length: int | None = None, top_k: int | None = None) -> dict[str, MeanLosses]:
    """Each method's losses, as the mean over its seeds. The length and budget default to the study's own."""
    trial = Trial("loss", length or record.settings["length"], top_k or record.settings["top_k"])
    return {
        method: MeanLosses(
            losses=np.mean([seed.losses for seed in seeds], 0).tolist(),
            accuracies=np.mean([seed.accuracies for seed in seeds], 0).tolist(),
            by_seed=[seed.loss for seed in seeds],
            tokens=seeds[0].tokens,
        )
        for method, seeds in by_seed(record, trial, Losses).items()
    }


def pooled(parts: Sequence[Kind]) -> Kind:
    """One method's results on several kinds of text, as one. Its lists have an entry for each sequence."""
    lists = [name for name, value in vars(parts[0]).items() if isinstance(value, list)]
    joined: Stored = {name: [entry for part in parts for entry in getattr(part, name)] for name in lists}
    if needles := [part.needles for part in parts if isinstance(part, Tradeoff) and part.needles]:
        joined["needles"] = pooled(needles)
    return replace(parts[0], **joined)


def tradeoffs(record: GateRecord, length: int) -> dict[str, Tradeoff]:
    """Each method's result at this length, on all kinds of text together."""
    trials = [each for each in trials_of(record, "tradeoff") if each.length == length]
    by_trial = [only(record, trial, Tradeoff) for trial in trials]
    return {method: pooled([each[method] for each in by_trial]) for method in by_trial[0]}


def lookups(record: GateRecord) -> Lookups:
    return only(record, trials_of(record, "lookups")[0], Lookups)[DENSE]
