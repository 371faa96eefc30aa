"""What a figure is drawn from: a shipped record or model, a new measurement, or a run of the presenter's own."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from teachkit import sab, storage
from teachkit.data import generator
from teachkit.experiments import records, registry
from teachkit.experiments.records import Load, Stored
from teachkit.sab import zoo

SHIPPED: Load = cache(records.load)
MODEL = "a SAB model"
COPYING_MODEL = "a SAB model of copying"
RANDOM_STEPS = 64
LONGEST_NAME = 48  # characters of a run's name in a stamp


@dataclass(frozen=True)
class Data:
    """One record or one model."""

    location: str | Path  # a shipped one's name, or the path of the presenter's own
    record: Stored  # empty for a model

    @property
    def kinds(self) -> list[str]:
        if self.record:
            return [record_kind(self.record["name"])]
        return [MODEL, COPYING_MODEL] if self.task() == "copying" else [MODEL]

    @property
    def model_name(self) -> str:
        return f"the model “{self.name}”" if isinstance(self.location, Path) else f"the model {self.name}"

    @property
    def name(self) -> str:
        """For a stamp. A record's folder says which hardware made it, and a model's folder names its run."""
        if isinstance(self.location, str):
            return self.location
        path = self.location.resolve()
        if self.record:
            name = f"{path.parent.name}/{path.name}"
        else:
            name = path.parent.name if path.name == storage.MODEL_FILE else path.name
        return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"

    def model(self, step: int | None = None) -> sab.SAB:
        model = sab.load(self.location, step)
        if not isinstance(model, sab.SAB):
            raise ValueError(f"run must hold a SAB model, and {self.location} holds an {type(model).__name__}")
        return model

    def task(self) -> str:
        """What the model was trained on. One that `sab.save` wrote does not say, so its sizes have to."""
        settings = zoo.read(self.location)[1]["settings"]
        by_sizes = {(10, 10): "copying", (2, 1): "adding"}
        return settings.get("task") or by_sizes.get((settings["input_size"], settings["output_size"]), "another task")

    def example(self) -> tuple[Tensor, str]:
        """An input [time, input_size] of a task that teachkit does not have, and words for a stamp."""
        path = Path(self.location)
        stored = (path if path.is_dir() else path.parent) / storage.EXAMPLE_FILE
        if stored.exists():
            return storage.load_tensors(stored, "example")[0]["x"], "on an example of its task"
        return torch.randn(RANDOM_STEPS, self.model().input_size, generator=generator(0, "test")), "on random input"


def study_of(record_name: str) -> str:
    """A GPU's record is named after its hardware and its benchmark."""
    return record_name.removeprefix("h100-").removeprefix("h200-")


def record_kind(record_name: str) -> str:
    return f"a record of {study_of(record_name)}"


def own_run(path: Path) -> Data:
    """A folder from `teachkit train sab` or `sab.save`, its model file, or a record from `teachkit reproduce`."""
    path = path.expanduser()
    if not path.exists():
        raise ValueError(f"run must be a SAB run's folder, a model file or a record, and {path} does not exist")
    if path.is_dir() and not (path / storage.MODEL_FILE).exists():
        raise ValueError(
            f"{path} has no {storage.MODEL_FILE}: give a finished SAB run, "
            "or the .json record that `teachkit reproduce` wrote, which is what SAS's figures are drawn from"
        )
    if path.is_dir() or path.suffix == ".safetensors":
        run = Data(path, {})
        run.model()
        return run
    record = records.load(path)
    if "name" not in record:
        raise ValueError(f"{path} is damaged: it does not name its study")
    return Data(path, record)


def own_runs(paths: list[Path], wanted: list[str]) -> dict[str, Data]:
    """The runs by their kind. Each has to be of a kind that one of the figures is drawn from."""
    runs: dict[str, Data] = {}
    for run in map(own_run, paths):
        kind = run.kinds[0]
        if not set(run.kinds) & set(wanted):
            needed = " or ".join(dict.fromkeys(wanted)) or "no run"
            raise ValueError(f"{run.location} is {kind}, and these figures are drawn from {needed}")
        if kind in runs:
            raise ValueError(f"{runs[kind].location} and {run.location} are each {kind}: give one of them")
        runs |= dict.fromkeys(run.kinds, run)
    return runs


def remeasured(results: Path, data: str | None) -> Load:
    """Makes each record that a figure asks for. Only the studies of real data are given `data`."""

    @cache
    def load(name: str) -> Stored:
        study = study_of(name)
        study_data = data if registry.STUDIES[study].needs_data else None
        return records.load(registry.reproduce(study, results, study_data))

    return load
