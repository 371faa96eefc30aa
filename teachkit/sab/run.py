"""What a call to a model returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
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


@dataclass
class Run:
    outputs: Tensor  # [batch, time, output_size]
    state: State
    build_attention: Callable[[], Tensor]

    @cached_property
    def attention(self) -> Tensor:
        """The read weights, [batch, time, memories], without gradient. Quadratic in length, so built on first use."""
        with torch.no_grad():
            return self.build_attention()


def stack_reads(reads: Iterable[Tensor], memories: int) -> Tensor:
    """Each step's [batch, memories so far] -> [batch, time, memories]."""
    return torch.stack([pad(weights, (0, memories - weights.shape[1])) for weights in reads], 1)
