"""Held-out scores of SAB and its baselines."""

import math
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from tqdm import tqdm

from teachkit import checks, storage
from teachkit.experiments import records
from teachkit.experiments.sab.inputs import TaskLike, given_task, make_task
from teachkit.sab import SAB, Copying, zoo
from teachkit.sab.run import evaluating
from teachkit.sab.tasks import BATCH, Task, images
from teachkit.sab.tasks.task import count_targets

LONGEST_WATCHED = 1000  # the longest sequence whose attention is looked at: the map is quadratic in length
RECENT = 20  # the last steps, whose memories count as recent

Scores = dict[str, float]


def evaluate(
    source: str | Path | nn.Module,
    length: int | None = None,
    data: str | Path | None = None,
    size: int | None = None,
    device: str = "cpu",
    *,
    column: str | None = None,
    task: TaskLike | None = None,
    model: type[nn.Module] | None = None,
) -> Scores:
    """The test scores of a shipped model, a saved one, a finished run, or a model in memory (on its own device).

    The task is the run's own, unless one is given. Another `length` than the run's is the length-transfer test.
    `model` is the subclass that was saved or trained, if one was.
    """
    checks.at_least(1, length=length, size=size, or_none=True)
    checks.device(device)
    loaded = source if isinstance(source, nn.Module) else zoo.load(source, model=model).to(device)
    description: dict[str, Any] = {"settings": {}} if isinstance(source, nn.Module) else zoo.read(source)[1]
    settings = description["settings"]
    if task is None:
        task = task_of_run(description, length, data, column)
        require_room(settings, min(size or BATCH, BATCH), length or settings["length"], device)
    else:
        task = given_task(task, getattr(loaded, "input_size", 0), length=length, data=data, column=column)
    if not isinstance(source, nn.Module):
        path = Path(source).expanduser()
        trained_on = (path.parent if path.name == storage.MODEL_FILE else path) / storage.TRAINED_ON_FILE
        if trained_on.exists() and task.describe() != settings["data"]:  # other data is split in other places
            task.leave_out(set(records.load(trained_on)["values"]["checksums"]))
    return measure(loaded, task, "test", size or task.test_size, progress=True)


def task_of_run(description: dict[str, Any], length: int | None, data: str | Path | None, column: str | None) -> Task:
    """The task that a model file names. Its data is where it was in training, unless other data is given."""
    settings = description["settings"]
    if "task" not in settings:
        raise ValueError(
            "this model does not come from a training run: in Python, pass task=, such as sab.Copying(100)"
        )
    name = settings["task"]
    length = length or settings["length"]
    if name in images.HUB and length != settings["length"]:
        raise ValueError(
            f"length must be {settings['length']}, the pixel order that the model was trained on, got {length}"
        )
    trained_on = description.get("data_path")
    path = trained_on if data is None else absolute(data)
    if column is None and path == trained_on:
        column = description.get("column")
    task = make_task(name, length, path, settings["data"].get("alphabet"), column)
    if data is None and trained_on and column == description["column"] and task.describe() != settings["data"]:
        raise ValueError(f"{trained_on} has changed since training: give it as data to test on what it holds now")
    return task


def absolute(data: str | Path) -> str:
    """A path that holds from any folder. A name on the Hub stays as it is."""
    path = Path(data).expanduser()
    return str(path.resolve() if path.exists() else data)


def require_room(settings: dict[str, Any], batch: int, length: int, device: str, training: bool = False) -> None:
    request = f"a batch of {batch:,} at length {length:,} with {settings['hidden_size']:,} units"
    checks.memory(zoo.bytes_needed(settings, batch, length, training), device, request)


def measure(model: nn.Module, task: Task, split: str, size: int | None, progress: bool = False) -> Scores:
    """The mean loss and metrics on `size` held-out examples. None is the whole split."""
    weight = next(model.parameters())
    batches = task.held_out(split, size or sys.maxsize)
    expected = size and math.ceil(size / BATCH)
    sums: defaultdict[str, float] = defaultdict(float)
    targets = 0
    with evaluating(model):
        for x, target in tqdm(batches, split, expected, leave=False, disable=not progress, unit="batch", delay=2):
            count = count_targets(target)
            for name, value in batch_scores(model, task, x.to(weight), target.to(weight.device)).items():
                sums[name] += float(value) * count
            targets += count
    if not targets:
        raise ValueError(f"the {split} examples have no target that counts: use more of them, got {size}")
    return {name: float(f"{total / targets:.5g}") for name, total in sums.items()}


def batch_scores(model: nn.Module, task: Task, x: Tensor, target: Tensor) -> dict[str, Tensor]:
    run = model(x)
    scores = {"loss": task.loss(run.outputs, target), **task.metrics(run.outputs, target)}
    time = x.shape[1]
    if isinstance(model, SAB) and isinstance(task, Copying) and time <= LONGEST_WATCHED:
        answering = run.attention[:, -task.SYMBOLS :]  # [batch, answers, memories]
        scores["early_share"] = answering[..., : task.EARLY // model.k_att].sum(-1).mean()
        scores["recent_share"] = answering[..., (time - RECENT) // model.k_att :].sum(-1).mean()
    return scores
