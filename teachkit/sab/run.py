"""What a call to a model returns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from teachkit import checks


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


def pair(state: object) -> tuple[Tensor, Tensor]:
    if not isinstance(state, tuple | list) or len(state) != 2 or not all(isinstance(each, Tensor) for each in state):
        raise ValueError(f"state must be an earlier call's state, or two tensors (h0, c0), got {type(state).__name__}")
    return state[0], state[1]


def starting_from(given: State | tuple[Tensor, Tensor] | None, initial: State) -> State:
    """An earlier run's state without its history, or the initial state with the given (h0, c0)."""
    if given is None:
        return initial
    if isinstance(given, State):
        state = given.detach()
    else:
        h, c = (each.squeeze(0) if each.ndim == 3 else each for each in pair(given))  # nn.LSTM's have a layer axis
        state = initial._replace(h=h, c=c)
    batch, hidden = initial.h.shape
    checks.shape("state.h", state.h, batch=batch, hidden=hidden)
    checks.shape("state.c", state.c, batch=batch, hidden=hidden)
    checks.shape("state.memory", state.memory, batch=batch, memories=None, hidden=hidden)
    checks.shape("state.keys", state.keys, batch=batch, memories=state.memory.shape[1], score=initial.keys.shape[2])
    return state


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
