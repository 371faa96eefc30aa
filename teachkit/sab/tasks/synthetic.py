"""The paper's two tasks that need no data: copying and adding."""

import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy, one_hot

from teachkit import checks
from teachkit.sab.tasks.task import Batch, Task


class Copying(Task):
    """Ten symbols from 1..8, delay - 1 blanks (0), the marker (9), then ten blanks during which to repeat them."""

    SYMBOLS = 10
    MARKER = 9
    EARLY = 12  # the steps whose states count as holding the symbols

    input_size = 10
    output_size = 10
    metric = "accuracy"

    def __init__(self, delay: int) -> None:
        checks.at_least(1, delay=delay)
        self.delay = delay

    def batch(self, size: int, random: Generator) -> Batch:
        return self.sequences(torch.randint(1, self.MARKER, (size, self.SYMBOLS), generator=random))

    def sequences(self, symbols: Tensor) -> Batch:
        """The examples that ask for these symbols, [batch, 10]."""
        shown = torch.zeros(len(symbols), self.delay + 2 * self.SYMBOLS, dtype=torch.long)  # [batch, time]
        shown[:, : self.SYMBOLS] = symbols
        shown[:, -self.SYMBOLS - 1] = self.MARKER
        target = torch.zeros_like(shown)
        target[:, -self.SYMBOLS :] = symbols
        return Batch(one_hot(shown, self.input_size).float(), target)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy over all the steps, the blanks included."""
        return cross_entropy(outputs.transpose(1, 2), target)

    def metrics(self, outputs: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Accuracy on the ten answers alone."""
        right = outputs.argmax(-1) == target  # [batch, time]
        return {"accuracy": right[:, -self.SYMBOLS :].float().mean()}


class Adding(Task):
    """Uniform values and a mask with one mark in each half. After the last step, give the sum of the marked values.

    The loss is the mean squared error. The paper's table calls its loss "CE", and gives no probability model.
    """

    input_size = 2
    output_size = 1
    metric = "mse"

    def __init__(self, length: int) -> None:
        checks.at_least(2, length=length)
        self.length = length

    def batch(self, size: int, random: Generator) -> Batch:
        half = self.length // 2
        values = torch.rand(size, self.length, generator=random)
        first = torch.randint(0, half, (size,), generator=random)
        second = torch.randint(half, self.length, (size,), generator=random)
        mask = one_hot(first, self.length) + one_hot(second, self.length)  # [batch, time]
        return Batch(torch.stack([values, mask.float()], -1), (values * mask).sum(1))
