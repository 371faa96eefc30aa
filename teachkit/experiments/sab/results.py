"""The rows of SAB's study records, parsed. Wherever seeds are summed up in one number, it is their mean."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mean
from typing import NamedTuple

from teachkit.experiments import records
from teachkit.experiments.records import Record, Stored
from teachkit.experiments.sab.recipes import Recipe

LEARNED = 0.99  # the accuracy from which a model counts as having learned to copy


class Metric(NamedTuple):
    name: str
    scale: int  # from a stored score to the one that is shown
    spec: str
    suffix: str  # after a score
    unit: str  # of a difference
    margin: float  # the smallest difference that matters

    def show(self, score: float) -> str:
        return f"{self.scale * score:{self.spec}}"


METRICS = {
    "accuracy": Metric("accuracy (%)", 100, ".1f", "%", "points", margin=1),
    "mse": Metric("mean squared error", 1, ".1e", "", "in squared error", margin=1e-5),
    "bpc": Metric("bits per character", 1, ".3f", " bits", "bits", margin=0.01),
}


def in_words(scores: dict[str, float]) -> str:
    shown = [f"{metric.name} {metric.show(scores[key])}" for key, metric in METRICS.items() if key in scores]
    return ", ".join(shown) or f"loss {scores['loss']:.4g}"


@dataclass(frozen=True)
class Result:
    """One training run of a study. If its loss stopped being finite it has diverged, and has no scores."""

    method: str  # a key that stays when the label is reworded
    label: str
    recipe: Recipe
    test: dict[str, float]
    history: list[dict[str, float]]  # the scores at each validation, with its "step"
    transfer: dict[int, float]  # the test accuracy at other delays
    rewinds: int  # returns to the best weights, after the gradient kept overflowing

    @property
    def diverged(self) -> bool:
        return not self.test

    @property
    def accuracy(self) -> float:
        """The test accuracy. A run that diverged answers nothing."""
        return 0 if self.diverged else self.test["accuracy"]

    def curve(self, score: str) -> dict[int, float]:
        return {int(row["step"]): row[score] for row in self.history}


Results = Record[list[Result]]


def parse_row(row: Stored) -> Result:
    return Result(
        method=row["method"],
        label=row["label"],
        recipe=Recipe.from_settings(row["recipe"]),
        test=row.get("test", {}),
        history=row.get("history", []),
        transfer={int(delay): accuracy for delay, accuracy in row.get("transfer", {}).items()},
        rewinds=row.get("rewinds", 0),
    )


def parse(stored: Stored) -> Results:
    return records.parse(stored, lambda rows: [parse_row(row) for row in rows])


def load(name: str) -> Results:
    return parse(records.load(name))


def runs_of(record: Results, method: str, length: int | None = None) -> list[Result]:
    """Every seed of one method, at one length if it was run at several."""
    return [run for run in record.values if run.method == method and length in (None, run.recipe.length)]


def by_method(runs: Iterable[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for run in runs:
        groups.setdefault(run.method, []).append(run)
    return groups


def metric_of(runs: Iterable[Result]) -> str:
    """The score that these runs' task reports."""
    return next((metric for run in runs for metric in METRICS if metric in run.test), "accuracy")


def mean_accuracy(runs: Iterable[Result]) -> float:
    return mean(run.accuracy for run in runs)
