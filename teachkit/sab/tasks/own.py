"""A user's own task: a subclass of Task, or a torch Dataset of (x, target) pairs."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Generator, Tensor
from torch.utils.data import Dataset

from teachkit import checks
from teachkit.data import drawing_from, generator
from teachkit.sab.tasks.examples import SPLITS, Examples, crc32, require_examples, split_up
from teachkit.sab.tasks.task import BATCH, Batch, Task

TaskLike = Task | Dataset | Mapping[str, Dataset]


def as_task(task: TaskLike, vocabulary: int = 0) -> Task:
    """The task that a user's argument stands for."""
    if isinstance(task, Task):
        return task
    if isinstance(task, Mapping):
        return Examples(task, vocabulary)
    require_examples("task", task, fewest=len(SPLITS))
    return Examples(split_up(task), vocabulary)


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
        self.length = max(task.lengths) if isinstance(task, Examples) else x.shape[1]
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
            for batch in self.task.held_out(split, size):
                yield self.checked(batch)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return self.task.loss(outputs, target)

    def metrics(self, outputs: Tensor, target: Tensor) -> dict[str, Tensor]:
        return self.task.metrics(outputs, target)

    def training_checksums(self) -> set[int]:
        return self.task.training_checksums()

    def leave_out(self, trained_on: set[int]) -> None:
        self.task.leave_out(trained_on)

    def describe(self) -> dict[str, Any]:
        """A task that draws from NumPy's or Python's random numbers has no checksum that would come again."""
        checksum, again = (crc32(self.batch(BATCH, generator(0, "train"))) for _ in range(2))
        description = {"class": type(self.task).__name__, "crc32": checksum, **self.task.describe()}
        if again != checksum:
            del description["crc32"]
        return json.loads(json.dumps(description))  # as it comes back from a file
