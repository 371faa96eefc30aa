"""Finished runs of one paper side by side, grouped by the settings in which they differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from teachkit import checks, storage
from teachkit.experiments import paired, records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.sab.recipes import OWN_TASK, Recipe
from teachkit.experiments.sas.recipes import GateRecipe

NOT_COMPARED = ("seed", "request", "input_size", "output_size")  # the sizes follow from the data
FORMATS = {"accuracy": ".1%", "bpc": ".3f", "mse": ".2e", "loss": ".4g"}  # SAB's default is the first that fits


class Run(NamedTuple):
    folder: Path
    paper: str
    seed: int
    settings: dict[str, str]  # those that had an effect, as they are shown
    scores: dict[str, float]


class Group(NamedTuple):
    settings: dict[str, str]  # those in which the groups differ
    scores: dict[int, float]  # by seed

    @property
    def mean(self) -> paired.Estimate:
        return paired.over_seeds(list(self.scores.values()))


@dataclass(frozen=True, repr=False)
class Comparison:
    split: str  # "test" for SAB, and "validation" for SAS, whose training ends with no test
    metric: str
    groups: list[Group]
    unfinished: list[Path]

    @property
    def spec(self) -> str:
        return FORMATS.get(self.metric, ".4g")

    def __repr__(self) -> str:
        header = [*self.groups[0].settings, "seeds", f"mean {self.split} {self.metric} (95% interval)"]
        rows = [[*group.settings.values(), len(group.scores), f"{group.mean:{self.spec}}"] for group in self.groups]
        left_out = [f"Left out, since it has not finished: {folder}" for folder in self.unfinished]
        return "\n\n".join([markdown(header, rows), *left_out])


def compare(runs: Iterable[str | Path], metric: str | None = None) -> Comparison:
    """The score of each group of runs. Runs that differ only in their seed form one group."""
    if isinstance(runs, str | Path):
        raise ValueError(f"runs must be a list of run folders, got {runs!r}")
    folders = sorted({Path(run).expanduser().resolve() for run in runs})
    for folder in folders:
        if not storage.holds_run(folder):
            raise ValueError(f"{folder} is not the folder of a training run")
    unfinished = [folder for folder in folders if not (folder / storage.RESULT_FILE).exists()]
    finished = [read(folder) for folder in folders if folder not in unfinished]
    if not finished:
        raise ValueError(f"runs must include a finished run, got {len(unfinished)} that have not finished")
    first = finished[0]
    for run in finished:
        if run.paper != first.paper:
            raise ValueError(f"runs must be of one paper: {first.folder} is {first.paper}, {run.folder} is {run.paper}")
    shared = [name for name in first.scores if all(name in run.scores for run in finished)]
    if metric is None:
        metric = next(name for name in FORMATS if name in shared) if first.paper == "SAB" else "loss"
    checks.one_of(shared, metric=metric)
    return Comparison("test" if first.paper == "SAB" else "validation", metric, grouped(finished, metric), unfinished)


def read(folder: Path) -> Run:
    record = records.load(folder / storage.RESULT_FILE)
    settings = record["settings"]
    values = record["values"]
    is_sab = record["name"] == "train"
    recipe = (Recipe if is_sab else GateRecipe).from_settings(settings)
    hidden = {*NOT_COMPARED, *recipe.unused()}
    effective = {name: shown(value) for name, value in settings.items() if name not in hidden}
    own_code = settings.get("task") == OWN_TASK or settings.get("model_class") or settings.get("own_code")
    set_aside = own_code and re.fullmatch(r".+\.\d+", folder.name) and folder.with_suffix("").exists()
    effective["earlier code"] = folder.name if set_aside else ""
    scores = values["test"] if is_sab else {name: values["history"][-1][name] for name in ("loss", "accuracy")}
    return Run(folder, "SAB" if is_sab else "SAS", settings["seed"], effective, scores)


def shown(value: Any) -> str:
    if isinstance(value, dict):  # a description of data
        return f"{value.get('class', 'data')} {records.digest(value)[:4]}"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "none" if value is None else str(value)


def grouped(runs: list[Run], metric: str) -> list[Group]:
    names = dict.fromkeys(name for run in runs for name in run.settings)
    differing = [name for name in names if len({run.settings[name] for run in runs if name in run.settings}) > 1]
    rows = [{name: run.settings.get(name, "") for name in differing} for run in runs]
    places = [(*row.values(), run.seed) for row, run in zip(rows, runs, strict=True)]
    counts = Counter(places)
    scores: dict[tuple[tuple[str, str], ...], dict[int, float]] = defaultdict(dict)
    for run, row, place in zip(runs, rows, places, strict=True):
        if len(counts) < len(places):  # two runs with the same settings and seed are not two seeds
            row["folder"] = str(run.folder) if counts[place] > 1 else ""
        scores[tuple(row.items())][run.seed] = run.scores[metric]
    return [Group(dict(row), by_seed) for row, by_seed in scores.items()]
