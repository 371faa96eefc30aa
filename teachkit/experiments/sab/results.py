"""The rows of SAB's study records, parsed. Wherever seeds are summed up in one number, it is their mean."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mean

from teachkit.experiments import records
from teachkit.experiments.records import Record, Stored
from teachkit.experiments.sab.recipes import Recipe

LEARNED = 0.99  # the accuracy from which a model counts as having learned to copy
METRICS = ("accuracy", "mse", "bpc")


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

    @property
    def learned(self) -> bool:
        return self.accuracy >= LEARNED

    @property
    def steps_to_learn(self) -> int | None:
        """The first validation at 99% or more, if there was one."""
        return next((int(row["step"]) for row in self.history if row.get("accuracy", 0) >= LEARNED), None)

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


def mean_steps_to_learn(runs: Iterable[Result]) -> float | None:
    """The mean over the seeds whose validation reached 99%, if any did."""
    steps = [run.steps_to_learn for run in runs if run.steps_to_learn is not None]
    return mean(steps) if steps else None
