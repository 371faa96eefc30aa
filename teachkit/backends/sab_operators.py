"""SAB's kernels as PyTorch operators, which torch.compile keeps whole. An operator takes lists, not named tuples."""

from typing import Any, Protocol

import torch
from torch import Tensor

from teachkit import backends
from teachkit_kernels.tape import Budgets, StateCredit, Tape, Upstream, Weights


class SABKernels(Protocol):
    def forward(self, weights: Weights, budgets: Budgets, tape: Tape) -> None:
        """Fills the tape."""

    def backward(
        self, weights: Weights, budgets: Budgets, tape: Tape, upstream: Upstream, d_x: Tensor
    ) -> tuple[Weights, StateCredit]:
        """The gradients of the weights and the starting state. It adds the input's to `d_x`, unless that is empty."""


def new_tape(x: Tensor, budgets: Budgets, state: list[Tensor], gradient_floor: float, every_step: bool) -> Tape:
    """An empty tape for x [time, batch, input], holding the h, c, memories and keys that the call starts from."""
    h, c, memory, keys = state
    time, batch, _ = x.shape
    _, stored, hidden = memory.shape
    score = keys.shape[2]
    k_top = budgets.k_top
    memories = memories_after(time, budgets)
    kept = time if every_step else 1
    tape = Tape(
        x,
        gates=x.new_empty(kept, batch, 4 * hidden),
        cells=x.new_empty(1 + kept, batch, hidden),
        features=x.new_empty(1 + time, batch, 2 * hidden),
        queries=x.new_empty(kept if k_top else time, batch, score),
        memory=x.new_empty(batch, memories, hidden),
        keys=x.new_empty(batch, memories, score),
        chosen=x.new_zeros(time, batch, k_top + 1, dtype=torch.int32),
        excess=x.new_zeros(time, batch, k_top + 1),
        gradient_floor=x.new_full((1,), gradient_floor if k_top else 0),
    )
    tape.features[0, :, :hidden] = h
    tape.cells[0] = c
    tape.memory[:, :stored] = memory
    tape.keys[:, :stored] = keys
    return tape


def memories_after(time: int, budgets: Budgets) -> int:
    return budgets.stored + (budgets.elapsed + time) // budgets.k_att - budgets.elapsed // budgets.k_att


def forward_kernel(
    package: str,
    x: Tensor,
    weights: list[Tensor],
    budgets: list[int],
    state: list[Tensor],
    gradient_floor: float,
    every_step: bool,
) -> list[Tensor]:
    """The tape without x, since an operator may not return its own input."""
    kernels: SABKernels = backends.kernels(package, "sab")
    tape = new_tape(x, Budgets(*budgets), state, gradient_floor, every_step)
    kernels.forward(Weights(*weights), Budgets(*budgets), tape)
    return list(tape[1:])


def forward_fake(package: str, x: Tensor, weights: list[Tensor], budgets: list[int], *rest: Any) -> list[Tensor]:
    return list(new_tape(x, Budgets(*budgets), *rest)[1:])


def backward_kernel(
    package: str, weights: list[Tensor], budgets: list[int], tape: list[Tensor], upstream: list[Tensor], wants_x: bool
) -> list[Tensor]:
    """The gradients of x, which is empty unless it is wanted, of the starting h, c and memories, and of the weights."""
    kernels: SABKernels = backends.kernels(package, "sab")
    d_x = new_d_x(tape[0], wants_x)
    given = (Weights(*weights), Budgets(*budgets), Tape(*tape), Upstream(*(each.contiguous() for each in upstream)))
    d_weights, credit = kernels.backward(*given, d_x)
    d_memory = credit.memory + credit.keys @ Weights(*weights).memory.T
    return [each.contiguous() for each in (d_x, credit.h, credit.c, d_memory, *d_weights)]


def backward_fake(
    package: str, weights: list[Tensor], budgets: list[int], tape: list[Tensor], upstream: list[Tensor], wants_x: bool
) -> list[Tensor]:
    _, c, memory, _ = upstream
    shaped_alike = (c, c, memory[:, : Budgets(*budgets).stored], *weights)
    return [new_d_x(tape[0], wants_x), *(each.new_empty(each.shape) for each in shaped_alike)]


def new_d_x(x: Tensor, wants_x: bool) -> Tensor:
    return x.new_zeros(len(x) if wants_x else 0, *x.shape[1:])


backends.register("sab_forward", forward_kernel, forward_fake)
backends.register("sab_backward", backward_kernel, backward_fake)
