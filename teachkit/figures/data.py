"""What a figure is drawn from: a shipped record or model, a new measurement, or a run of the presenter's own."""

from pathlib import Path

import torch
from torch import Tensor

from teachkit import checks, sab, storage
from teachkit.data import generator
from teachkit.experiments import records, registry
from teachkit.plots import theme
from teachkit.plots.sab.answering import FOLLOWED
from teachkit.plots.slides.passes import Traced
from teachkit.plots.slides.sab import Snapshots
from teachkit.sab import credit, zoo

Model = str | Path  # a shipped model's name, or the file of the presenter's own

MODEL = "a SAB model"
COPYING_MODEL = "a SAB model of copying"
MODELS = {"copy-100": MODEL, "copy-200": COPYING_MODEL}  # the shipped ones, and what can stand in for each
TRACED_STEPS = 28  # of another task


def study_of(record_name: str) -> str:
    """A GPU's record is named after its hardware and its benchmark."""
    return record_name.removeprefix("h100-").removeprefix("h200-")


def kind_of(name: str) -> str:
    return MODELS.get(name, f"a record of {study_of(name)}")


def remeasure(record_name: str, results: Path, data: str | None) -> records.Stored:
    """Only the studies of real data are given `data`."""
    study = study_of(record_name)
    return records.load(registry.reproduce(study, results, data if registry.STUDIES[study].needs_data else None))


def own_runs(paths: list[Path], wanted: list[str]) -> dict[str, Path]:
    """The runs' files by their kind. Each has to be of a kind that one of the figures is drawn from."""
    runs: dict[str, Path] = {}
    for path in map(Path.expanduser, paths):
        file = path / storage.MODEL_FILE if path.is_dir() else path
        kinds = kinds_in(file)
        if not set(kinds) & set(wanted):
            needed = " or ".join(dict.fromkeys(filter(None, wanted))) or "no run"
            raise ValueError(f"{path} is {kinds[0]}, and these figures are drawn from {needed}")
        if kinds[0] in runs:
            raise ValueError(f"{runs[kinds[0]]} and {file} are each {kinds[0]}: give one of them")
        runs |= dict.fromkeys(kinds, file)
    return runs


def kinds_in(file: Path) -> list[str]:
    if not file.exists():
        raise ValueError(f"run must be a finished SAB run, a model file or a .json record, and {file} does not exist")
    if file.suffix != ".safetensors":
        return [kind_of(records.load(file).get("name", "no study"))]
    load(file)
    return [MODEL, COPYING_MODEL] if task_of(file) == "copying" else [MODEL]


def load(model: Model, step: int | None = None) -> sab.SAB:
    loaded = sab.load(model, step)
    if not isinstance(loaded, sab.SAB):
        raise ValueError(f"run must hold a SAB model, and {model} holds an {type(loaded).__name__}")
    return loaded


def name_of(model: Model) -> str:
    if isinstance(model, str):
        return f"the model {model}"
    return f"the model “{model.resolve().parent.name if model.name == storage.MODEL_FILE else model.name}”"


def task_of(model: Model) -> str | None:
    """What the model was trained on. One that `sab.save` wrote does not say, so its sizes have to."""
    settings = zoo.read(model)[1]["settings"]
    by_sizes = {(10, 10): "copying", (2, 1): "adding"}
    return settings.get("task") or by_sizes.get((settings["input_size"], settings["output_size"]))


def example(model: Model, delay: int) -> tuple[Tensor, int, str]:
    """An input [time, input_size] of the model's task, the step to trace, and words for a stamp."""
    stored = Path(model).with_name(storage.EXAMPLE_FILE)
    if task_of(model) == "copying":
        return sab.Copying(delay).example().x[0], sab.Copying.SYMBOLS + delay + FOLLOWED, f"at delay {delay:,}"
    if task_of(model) == "adding":
        return sab.Adding(TRACED_STEPS).example().x[0], TRACED_STEPS, "on adding"
    if stored.exists():
        x = storage.load_tensors(stored, "example")[0]["x"]
        return x, min(len(x), TRACED_STEPS), "on an example of its task"
    x = torch.randn(2 * TRACED_STEPS, load(model).input_size, generator=generator(0, "test"))
    return x, TRACED_STEPS, "on random input"


def traced(
    model: Model, delay: int = 11, k_top: int = 3, k_att: int = 2, k_trunc: int = 2, output_step: int | None = None
) -> Traced:
    """The gradient of the model's strongest output, at one step of one example."""
    checks.at_least(1, or_none=True, output_step=output_step)
    x, usual_step, where = example(model, delay)
    step = output_step or usual_step
    network = credit.with_settings(load(model), k_top=k_top, k_att=k_att, k_trunc=k_trunc)
    with torch.no_grad():
        output = int(network(x[None, :step].double()).outputs[0, -1].argmax())
    budgets = f"k_top {k_top}, k_att {k_att}, k_trunc {k_trunc}"
    return Traced(credit.trace(network, x, step, output), f"{name_of(model)} {where}", budgets)


@torch.no_grad()
def snapshots(model: Model, delay: int = 200, k_top: int = 5) -> Snapshots:
    """The first, middle and last snapshot. A run with fewer than two ends with the weights that it kept."""
    checks.between(1, 2000, delay=delay)
    steps = sab.snapshots(model)
    shown = steps and [steps[0], steps[len(steps) // 2], steps[-1]]
    stages: dict[str, int | None] = {f"after {step:,} updates": step for step in shown}
    if len(stages) < 2:
        stages["the finished model"] = None
    x = sab.Copying(delay).example().x.double()
    networks = {stage: credit.with_settings(load(model, step), k_top=k_top) for stage, step in stages.items()}
    maps = {stage: network(x).attention[0, -sab.Copying.SYMBOLS :] for stage, network in networks.items()}
    return Snapshots(maps, load(model).k_att, theme.measured(f"{name_of(model)} at delay {delay}."))
