"""What a task is, and the two that need no data: copying and adding."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy, mse_loss, one_hot

from teachkit import checks
from teachkit.data import generator

BATCH = 64  # held-out examples at a time


class Batch(NamedTuple):
    x: Tensor  # [batch, time, input_size]
    target: Tensor

    def to(self, device: torch.device | str) -> "Batch":
        return Batch(self.x.to(device), self.target.to(device))


class Task(ABC):
    input_size: int
    output_size: int
    metric: str  # the entry of `metrics` that the paper reports

    @abstractmethod
    def batch(self, size: int, random: Generator) -> Batch:
        """Training examples."""

    def example(self, number: int = 0) -> Batch:
        """One sequence to look at, the same every time."""
        return self.batch(1, generator(number, "test"))

    def held_out(self, split: str, size: int) -> Iterator[Batch]:
        """`size` examples that training never sees, the same every time, from "validation" or "test"."""
        for start in range(0, size, BATCH):
            yield self.batch(min(BATCH, size - start), generator(0, split, start))

    @abstractmethod
    def loss(self, outputs: Tensor, target: Tensor) -> Tensor: ...

    @abstractmethod
    def metrics(self, outputs: Tensor, target: Tensor) -> dict[str, Tensor]: ...

    def describe(self) -> dict[str, Any]:
        """What tells this task's data from any other."""
        return {}


class Copying(Task):
    """Ten symbols from 1..8, delay - 1 blanks (0), the marker (9), then ten blanks during which to repeat them."""

    input_size, output_size, metric = 10, 10, "accuracy"
    SYMBOLS, MARKER = 10, 9
    EARLY = 12  # the steps whose states count as holding the symbols

    def __init__(self, delay: int) -> None:
        checks.at_least(1, delay=delay)
        self.delay = delay

    def batch(self, size: int, random: Generator) -> Batch:
        symbols = torch.randint(1, self.MARKER, (size, self.SYMBOLS), generator=random)
        x, target = torch.zeros(2, size, self.delay + 2 * self.SYMBOLS, dtype=torch.long)
        x[:, : self.SYMBOLS], x[:, -self.SYMBOLS - 1] = symbols, self.MARKER
        target[:, -self.SYMBOLS :] = symbols
        return Batch(one_hot(x, self.input_size).float(), target)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return cross_entropy(outputs.transpose(1, 2), target)

    def metrics(self, outputs: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"accuracy": (outputs.argmax(-1) == target)[:, -self.SYMBOLS :].float().mean()}


class Adding(Task):
    """Uniform values and a mask with one mark in each half. After the last step, give the sum of the marked values."""

    input_size, output_size, metric = 2, 1, "mse"

    def __init__(self, length: int) -> None:
        checks.at_least(2, length=length)
        self.length = length

    def batch(self, size: int, random: Generator) -> Batch:
        values, half = torch.rand(size, self.length, generator=random), self.length // 2
        marks = [torch.randint(*span, (size,), generator=random) for span in ((0, half), (half, self.length))]
        mask = one_hot(torch.stack(marks), self.length).sum(0)
        return Batch(torch.stack([values, mask.float()], -1), (values * mask).sum(1))

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Mean squared error. The paper's table calls its loss "CE" and gives no probability model."""
        return mse_loss(outputs[:, -1, 0], target)

    def metrics(self, outputs: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"mse": self.loss(outputs, target)}
