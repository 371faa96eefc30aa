"""What a task is: a source of sequences and targets, and a way to score a model's outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Generator, Tensor
from torch.nn.functional import cross_entropy, mse_loss

from teachkit.data import generator

BATCH = 64  # held-out examples at a time
IGNORED = -100  # a class target that does not count


class Batch(NamedTuple):
    x: Tensor  # [batch, time, input_size]
    target: Tensor


class Task(ABC):
    """A subclass gives `input_size`, `output_size` and `batch`. The rest has defaults.

    By default whole-number targets are classes and float targets are regressed. They are given for every step, or
    for the last step alone.
    """

    input_size: int
    output_size: int
    metric: str = "loss"  # what the progress bar shows: "loss", or an entry of `metrics`
    test_size: int | None = 1024  # None is all that `held_out` has

    @abstractmethod
    def batch(self, size: int, random: Generator) -> Batch:
        """`size` training examples, drawn with `random`."""

    def example(self, number: int = 0) -> Batch:
        """One sequence to look at, the same every time."""
        return self.batch(1, generator(number, "test"))

    def held_out(self, split: str, size: int) -> Iterator[Batch]:
        """`size` examples for "validation" or "test": the same every time, and drawn apart from the training ones."""
        for start in range(0, size, BATCH):
            yield self.batch(min(BATCH, size - start), generator(0, split, start))

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """The mean loss of outputs [batch, time, output_size]."""
        answers, wanted = answers_and_targets(outputs, target)
        if target.is_floating_point():
            return mse_loss(answers, wanted)
        return cross_entropy(answers, wanted, reduction="sum") / max(len(wanted), 1)

    def metrics(self, outputs: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Means that are reported beside the loss."""
        answers, wanted = answers_and_targets(outputs, target)
        if target.is_floating_point():
            return {"mse": mse_loss(answers, wanted)}
        return {"accuracy": (answers.argmax(-1) == wanted).sum() / max(len(wanted), 1)}

    def describe(self) -> dict[str, Any]:
        """What tells this task's data from any other."""
        return {}

    def training_checksums(self) -> set[int]:
        """What lets a later test on other data recognise the training examples. Freshly drawn ones need none."""
        return set()

    def leave_out(self, trained_on: set[int]) -> None:  # noqa: B027
        """Takes what a run was trained on out of the test, given that run's `training_checksums`."""


def answers_and_targets(outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs that have a target, [answers, output_size], and their targets: that shape, or [answers] classes."""
    _, time, size = outputs.shape
    each_step: list[tuple[int, ...]] = [(), (1,)]  # the shapes that one step's target may have
    if target.is_floating_point() and size > 1:
        each_step = [(size,)]
    if target.shape[1:] in [(time, *shape) for shape in each_step]:
        answers = outputs.flatten(0, 1)
    elif target.shape[1:] in [*each_step, (1, *each_step[-1])]:
        answers = outputs[:, -1]
    else:
        last = list(each_step[0])
        raise ValueError(
            f"a sequence's {target.dtype} target must have shape {[time, *last]} for every step, "
            f"or {last} for the last step, got {list(target.shape[1:])}"
        )
    if target.is_floating_point():
        return answers, target.reshape(answers.shape).to(answers.dtype)
    classes = target.flatten().long()
    counted = classes != IGNORED
    outside = classes[counted & ((classes < 0) | (classes >= size))]
    if len(outside):
        raise ValueError(f"a class must be from 0 to {size - 1}, or {IGNORED} to be ignored, got {int(outside[0])}")
    return answers[counted], classes[counted]


def count_targets(target: Tensor) -> int:
    """How much a batch counts in a mean over batches."""
    counted = ~target.isnan() if target.is_floating_point() else target != IGNORED
    return int(counted.sum())
