"""The task of a run: one of ours with its data, or a user's subclass of Task, or a user's Dataset."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor
from torch.utils.data import Dataset

from teachkit import checks
from teachkit.data import drawing_from, generator
from teachkit.experiments.sab.recipes import OWN_TASK, Recipe
from teachkit.experiments.settings import as_stored
from teachkit.sab.tasks import Adding, Batch, Copying, Task, images, text
from teachkit.sab.tasks.examples import Examples, fingerprint

TaskLike = Task | Dataset | Mapping[str, Dataset]


def make_task(
    name: str, length: int, data: str | Path | None = None, alphabet: str | None = None, column: str | None = None
) -> Task:
    """One of our tasks, by its name in a recipe."""
    path = None if data is None else Path(data).expanduser()
    if name == OWN_TASK:
        raise ValueError("this run is on a task of your own, whose code is not stored: in Python, pass it as task=")
    if column is not None and (path is None or name not in ("text", *text.HUB)):
        raise ValueError(f"column is for a text task's data, got column {column!r} with task {name!r} and data {data}")
    if name in ("copying", "adding"):
        if path:
            raise ValueError(f"the {name} task makes its own sequences, got data {str(path)!r}")
        return Copying(length) if name == "copying" else Adding(length)
    if name in images.HUB:
        train = images.load_images(name, path, "train")
        test = images.load_images(name, path, "test")
        return images.Pixels(train, test, length, permute=name != "cifar10")
    return text.Characters(text.load_text(name, data, column), length, alphabet)


def given_task(task: TaskLike, vocabulary: int = 0, **unused: object) -> Task:
    """The task that was passed as an object. `unused` are the arguments that it takes the place of."""
    for name, value in unused.items():
        if value is not None:
            raise ValueError(f"{name} must be None when a task is given, got {value!r}")
    if not isinstance(task, Task):
        return Examples(task, vocabulary)
    return task if type(task) in (Copying, Adding) else OwnTask(task)


def recipe_for(recipe: Recipe, task: Task) -> Recipe:
    """The recipe with the name and the length of a task from `given_task`."""
    if isinstance(task, Copying):
        return replace(recipe, task="copying", length=task.delay)
    length = max(task.lengths) if isinstance(task, Examples) else task.example().x.shape[1]
    return replace(recipe, task="adding" if isinstance(task, Adding) else OWN_TASK, length=length)


class OwnTask(Task):
    """A user's task, made fit to train on: its batches are checked and repeatable, and it has a fingerprint."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.input_size = getattr(task, "input_size", 0)
        self.output_size = getattr(task, "output_size", 0)
        checks.at_least(1, input_size=self.input_size, output_size=self.output_size)
        self.metric = task.metric
        self.test_size = task.test_size
        x, target = self.example()
        outputs = torch.zeros(1, x.shape[1], self.output_size)
        checks.shape("task.loss(outputs, target)", self.loss(outputs, target))
        checks.one_of(["loss", *self.metrics(outputs, target)], metric=self.metric)

    def checked(self, batch: tuple[Tensor, Tensor], size: int | None = None) -> Batch:
        x, target = batch
        checks.shape("the task's x", x, batch=size, time=None, input_size=self.input_size)
        return Batch(x.float(), target)

    def batch(self, size: int, random: Generator) -> Batch:
        with drawing_from(random):  # so that a task that ignores `random` is repeatable too
            return self.checked(self.task.batch(size, torch.default_generator), size)

    def held_out(self, split: str, size: int) -> Iterator[Batch]:
        with drawing_from(generator(1, split)):
            yield from map(self.checked, self.task.held_out(split, size))

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return self.task.loss(outputs, target)

    def metrics(self, outputs: Tensor, target: Tensor) -> dict[str, Tensor]:
        return self.task.metrics(outputs, target)

    def describe(self) -> dict[str, Any]:
        return as_stored({"class": type(self.task).__name__, **fingerprint(self), **self.task.describe()})
