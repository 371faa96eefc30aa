"""A user's own task: a subclass of Task, or a torch Dataset of (x, target) pairs."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import torch
from torch import Generator, Tensor
from torch.utils.data import Dataset, IterableDataset, Subset

from teachkit import checks
from teachkit.data import drawing_from, generator
from teachkit.sab.tasks.task import BATCH, IGNORED, Batch, Task

SPLITS = ("train", "validation", "test")
TaskLike = Task | Dataset | Mapping[str, Dataset]


def as_task(task: TaskLike) -> Task:
    """The task that a user's argument stands for."""
    if isinstance(task, Task):
        return task
    if isinstance(task, Mapping):
        return Examples(task)
    require_examples("task", task, fewest=len(SPLITS))
    return Examples(split_up(task))


def require_examples(name: str, dataset: object, fewest: int) -> None:
    listed = isinstance(dataset, Dataset | Sequence) and not isinstance(dataset, IterableDataset | str)
    if not listed or not isinstance(dataset, Sized):
        raise ValueError(
            f"{name} must be an instance of sab.Task, or a Dataset of (x, target) pairs with a length, got {dataset!r}"
        )
    if len(dataset) < fewest:
        raise ValueError(f"{name} must have at least {fewest} examples, got {len(dataset)}")


def split_up(dataset: Any) -> dict[str, Dataset]:
    """A tenth for validation, a tenth for the test, and the rest for training. The shuffle is always the same."""
    order = torch.randperm(len(dataset), generator=generator(0, "test")).tolist()
    tenth = max(1, len(dataset) // 10)
    return {
        "train": Subset(dataset, order[2 * tenth :]),
        "validation": Subset(dataset, order[:tenth]),
        "test": Subset(dataset, order[tenth : 2 * tenth]),
    }


class Examples(Task):
    """Datasets for training, validation and the test. Every example is read once at the start, to check it."""

    test_size = None

    def __init__(self, splits: Mapping[str, Any]) -> None:
        if set(splits) != set(SPLITS):
            raise ValueError(f"a dict of Datasets must have the keys {', '.join(SPLITS)}, got {list(splits)}")
        for split, dataset in splits.items():
            require_examples(f"task[{split!r}]", dataset, fewest=1)
        self.splits = splits
        with drawing_from(generator(0, "test")):
            self.first = as_tensors(splits["train"][0])
        time, self.input_size = self.first.x.shape
        self.checksum = 0
        largest = max(self.read_through(split) for split in SPLITS)
        target = self.first.target
        if target.is_floating_point():
            self.metric = "mse"
            self.output_size = 1 if target.shape in [(), (time,)] else target.shape[-1]
        else:
            self.metric = "accuracy"
            self.output_size = max(int(largest) + 1, 2)

    def read_through(self, split: str) -> float:
        """Adds every example to the checksum, and returns the largest target."""
        targets = []
        for batch in self.held_out(split, len(self.splits[split])):
            self.checksum = crc32(batch, self.checksum)
            targets.append(batch.target)
        if all((target == IGNORED).all() for target in targets):
            raise ValueError(f"the {split} examples must have a target that counts, got only {IGNORED}")
        return max(float(target.max()) for target in targets)

    def stack(self, split: str, rows: Tensor, random: Generator) -> Batch:
        """These examples as one batch. If the Dataset draws torch's random numbers, they follow from `random`."""
        with drawing_from(random):
            pairs = [as_tensors(self.splits[split][row]) for row in rows.tolist()]
        for pair in pairs:
            if layout(pair) != layout(self.first):
                raise ValueError(
                    f"every example must be like the first, which has {layout(self.first)}, got {layout(pair)}: "
                    f"pad them to one length, with the class {IGNORED} at the padded steps"
                )
        return Batch(torch.stack([x for x, _ in pairs]), torch.stack([target for _, target in pairs]))

    def batch(self, size: int, random: Generator) -> Batch:
        return self.stack("train", torch.randint(len(self.splits["train"]), (size,), generator=random), random)

    def held_out(self, split: str, size: int) -> Iterator[Batch]:
        for number, rows in enumerate(torch.arange(len(self.splits[split]))[:size].split(BATCH)):
            yield self.stack(split, rows, generator(0, split, number))

    def describe(self) -> dict[str, Any]:
        return {"sizes": {split: len(dataset) for split, dataset in self.splits.items()}, "crc32": self.checksum}


def as_tensors(pair: Any) -> Batch:
    """One example of a Dataset, with a float32 x and a float32 or int64 target."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"a Dataset's example must be a pair (x, target), got {type(pair).__name__}")
    x = torch.as_tensor(pair[0]).detach().float()
    target = torch.as_tensor(pair[1]).detach()
    checks.shape("an example's x", x, time=None, input_size=None)
    if not x.isfinite().all() or not target.isfinite().all():
        raise ValueError("an example's x and target must be finite, got NaN or infinity")
    return Batch(x, target.float() if target.is_floating_point() else target.long())


def layout(pair: Batch) -> str:
    return f"x {list(pair.x.shape)} and a {pair.target.dtype} target {list(pair.target.shape)}"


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
        self.length = x.shape[1]
        outputs = torch.zeros(1, self.length, self.output_size)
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

    def describe(self) -> dict[str, Any]:
        """A task that draws from NumPy's or Python's random numbers has no checksum that would come again."""
        checksum, again = (crc32(self.batch(BATCH, generator(0, "train"))) for _ in range(2))
        description = {"class": type(self.task).__name__, "crc32": checksum, **self.task.describe()}
        if again != checksum:
            del description["crc32"]
        return json.loads(json.dumps(description))  # as it comes back from a file


def crc32(batch: Batch, so_far: int = 0) -> int:
    numbers = torch.cat([batch.x.flatten(), batch.target.flatten().float()])
    return zlib.crc32(numbers.cpu().numpy().tobytes(), so_far)
