"""SAB's kernels as PyTorch operators, which torch.compile keeps whole. An operator takes lists, not named tuples."""

from collections.abc import Callable

import torch
from torch import Tensor

from teachkit import backends
from teachkit.sab.run import State
from teachkit_kernels.tape import Budgets, SABKernels, Tape, Weights

Allocator = Callable[[tuple[int, ...], Tensor], Tensor]  # (shape, like) -> an uninitialised tensor


def forward(
    package: str, x: Tensor, weights: Weights, budgets: Budgets, start: State, gradient_floor: float, training: bool
) -> Tape:
    """The tape of a run on x [time, batch, input]. It has no gradient."""
    x = x.detach()
    detached = [weight.detach() for weight in weights]
    state = [start.h, start.c, start.memory, start.keys]
    return Tape(x, *torch.ops.teachkit.sab_forward(package, x, detached, [*budgets], state, gradient_floor, training))


def backward(
    package: str, weights: Weights, budgets: Budgets, tape: Tape, d_features: Tensor, wants_x: bool
) -> list[Tensor]:
    """The gradient of x, which is empty unless it is wanted, and then those of the weights."""
    return torch.ops.teachkit.sab_backward(package, [*weights], [*budgets], [*tape], d_features, wants_x)


def kernels_of(package: str) -> SABKernels:
    """Numba and Triton take seconds to import, so the kernels are imported when they are first used."""
    if package == "cpu":
        from teachkit_kernels.cpu import sab as cpu_kernels

        return cpu_kernels
    from teachkit_kernels.gpu import sab as gpu_kernels

    return gpu_kernels


def new_tape(
    empty: Allocator, x: Tensor, budgets: Budgets, start: State, gradient_floor: float, training: bool
) -> Tape:
    """An empty tape for x [time, batch, input], holding the state that the call starts from."""
    time, batch, _ = x.shape
    _, stored, hidden = start.memory.shape
    score = start.keys.shape[2]
    k_top = budgets.k_top
    memories = start.memories_after(time, budgets.k_att)
    kept = time if training else 1
    tape = Tape(
        x,
        gates=empty((kept, batch, 4 * hidden), x),
        cells=empty((1 + kept, batch, hidden), x),
        features=empty((1 + time, batch, 2 * hidden), x),
        queries=empty((kept if k_top else time, batch, score), x),
        memory=empty((batch, memories, hidden), x),
        keys=empty((batch, memories, score), x),
        chosen=x.new_zeros(time, batch, k_top + 1, dtype=torch.int32),
        excess=x.new_zeros(time, batch, k_top + 1),
        gradient_floor=x.new_full((1,), gradient_floor if k_top else 0),
    )
    tape.features[0, :, :hidden] = start.h
    tape.cells[0] = start.c
    tape.memory[:, :stored] = start.memory
    tape.keys[:, :stored] = start.keys
    return tape


def unpack(budgets: list[int], state: list[Tensor]) -> tuple[Budgets, State]:
    named = Budgets(*budgets)
    h, c, memory, keys = state
    return named, State(h, c, memory, keys, named.elapsed)


def forward_kernel(
    package: str,
    x: Tensor,
    weights: list[Tensor],
    budgets: list[int],
    state: list[Tensor],
    gradient_floor: float,
    training: bool,
) -> list[Tensor]:
    """The tape without x, since an operator may not return its own input."""
    kernels = kernels_of(package)
    tape = new_tape(kernels.empty, x, *unpack(budgets, state), gradient_floor, training)
    kernels.forward(Weights(*weights), Budgets(*budgets), tape)
    return list(tape[1:])


def forward_fake(
    package: str,
    x: Tensor,
    weights: list[Tensor],
    budgets: list[int],
    state: list[Tensor],
    gradient_floor: float,
    training: bool,
) -> list[Tensor]:
    tape = new_tape(lambda shape, like: like.new_empty(shape), x, *unpack(budgets, state), gradient_floor, training)
    return list(tape[1:])


def backward_kernel(
    package: str, weights: list[Tensor], budgets: list[int], tape: list[Tensor], d_features: Tensor, wants_x: bool
) -> list[Tensor]:
    d_x = new_d_x(Tape(*tape), wants_x)
    kernels = kernels_of(package)
    d_weights = kernels.backward(Weights(*weights), Budgets(*budgets), Tape(*tape), d_features.contiguous(), d_x)
    return [d_x, *(each.contiguous() for each in d_weights)]


def backward_fake(
    package: str, weights: list[Tensor], budgets: list[int], tape: list[Tensor], d_features: Tensor, wants_x: bool
) -> list[Tensor]:
    return [new_d_x(Tape(*tape), wants_x), *(weight.new_empty(weight.shape) for weight in weights)]


def new_d_x(tape: Tape, wants_x: bool) -> Tensor:
    time, batch, size = tape.x.shape
    return tape.x.new_zeros(time if wants_x else 0, batch, size)


backends.register("sab_forward", forward_kernel, forward_fake)
backends.register("sab_backward", backward_kernel, backward_fake)
