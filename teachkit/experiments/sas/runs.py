"""The record of a study of gates, parsed: a run for each method and seed, and its result in each trial."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from teachkit.experiments import records
from teachkit.experiments.records import Record, Stored
from teachkit.experiments.sas import results
from teachkit.experiments.sas.methods import LABELS
from teachkit.experiments.sas.results import Losses, Result

Kind = TypeVar("Kind", bound=Result)
TRIAL_NAME = re.compile(r"(?P<measure>\w+)( at)?( (?P<length>\d+),?)?( top_k (?P<top_k>\d+))?(, (?P<text>\w+))?")
RENAMED_TRIALS = {"loss at 4096": "loss at 4096, top_k 31"}  # release 0.1 left this budget out of the name


class Trial(NamedTuple):
    """One measure at one length and budget."""

    measure: str
    length: int
    top_k: int
    text: str = ""  # "prose" or "code", where only one kind of test document is used

    @property
    def name(self) -> str:
        return f"{self.measure} at {self.length}, top_k {self.top_k}" + (f", {self.text}" if self.text else "")

    @staticmethod
    def parse(name: str, settings: dict[str, Any]) -> "Trial":
        """A name may leave out the length and the budget if they are the study's own."""
        parts = TRIAL_NAME.fullmatch(RENAMED_TRIALS.get(name, name))
        if parts is None:
            raise ValueError(f"the record has a trial named {name!r}, which this teachkit does not know")
        length = int(parts["length"] or settings["length"])
        top_k = int(parts["top_k"] or settings["top_k"])
        return Trial(parts["measure"], length, top_k, parts["text"] or "")


class Validation(NamedTuple):
    step: int
    loss: float
    accuracy: float


@dataclass(frozen=True)
class Run:
    """One method with one seed. A method that is not trained has no seed and no curves."""

    method: str
    label: str
    results: dict[Trial, Result]
    seed: int | None
    diverged: bool
    training_losses: list[float]  # at each step
    gradient_norms: list[float]
    history: list[Validation]  # with hard Top-K


GateRecord = Record[list[Run]]


def parse(stored: Stored) -> GateRecord:
    return records.parse(stored, lambda rows: [parse_run(row, stored["settings"]) for row in rows])


def parse_run(row: Stored, settings: dict[str, Any]) -> Run:
    method = records.method_of(row)
    trials = {Trial.parse(name, settings): values for name, values in row["trials"].items()}
    return Run(
        method=method,
        label=LABELS.get(method) or row["label"],
        results={trial: results.parse(trial.measure, values) for trial, values in trials.items()},
        seed=row.get("recipe", {}).get("seed"),
        diverged=row.get("diverged", False),
        training_losses=[loss for loss, _ in row.get("curve", [])],
        gradient_norms=[norm for _, norm in row.get("curve", [])],
        history=[Validation(**validation) for validation in row.get("history", [])],
    )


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


def losses(record: GateRecord, length: int | None = None, top_k: int | None = None) -> dict[str, Losses]:
    """Each method's losses, as the mean over its seeds. The length and budget default to the study's own."""
    trial = Trial("loss", length or record.settings["length"], top_k or record.settings["top_k"])
    return {method: Losses.mean_of(seeds) for method, seeds in by_seed(record, trial, Losses).items()}
