"""What a call to a model returns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad


class State(NamedTuple):
    """All that SAB knows after some steps. Pass it to the next call to go on; no gradient crosses between calls."""

    h: Tensor  # [batch, hidden]
    c: Tensor  # [batch, hidden]
    memory: Tensor  # [batch, memories, hidden]
    keys: Tensor  # [batch, memories, score]: W1 m, computed once for each memory
    steps: int = 0

    def detach(self) -> "State":
        return State(self.h.detach(), self.c.detach(), self.memory.detach(), self.keys.detach(), self.steps)

    def memories_after(self, time: int, k_att: int) -> int:
        """How many memories there will be after `time` more steps."""
        return self.memory.shape[1] + (self.steps + time) // k_att - self.steps // k_att


@dataclass
class Run:
    """The outputs of one call, and the state after its last step."""

    outputs: Tensor  # [batch, time, output_size]
    state: State
    build_attention: Callable[[], Tensor]

    @cached_property
    def attention(self) -> Tensor:
        """The read weights, [batch, time, memories], without gradient. Quadratic in length, so built on first use."""
        with torch.no_grad():
            return self.build_attention()


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """No gradient and no dropout. Afterwards each layer is in the mode that it was in."""
    modes = {layer: layer.training for layer in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode


def stack_reads(reads: Iterable[Tensor], memories: int) -> Tensor:
    """Each step's [batch, memories so far] -> [batch, time, memories]."""
    return torch.stack([pad(weights, (0, memories - weights.shape[1])) for weights in reads], 1)
