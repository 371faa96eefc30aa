"""SAB's whole recurrence on the CPU. Each thread takes some rows of the batch through all of time."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from teachkit_kernels.cpu import threads
from teachkit_kernels.cpu.maths import Array
from teachkit_kernels.cpu.sab_backward import backward_rows
from teachkit_kernels.cpu.sab_forward import forward_rows
from teachkit_kernels.tape import Budgets, StateCredit, Tape, Upstream, Weights

T = TypeVar("T")


def over_rows(work: Callable[..., T], weights: Weights, budgets: Budgets, tape: Tape, *more: Any) -> list[T]:
    arguments = (Weights(*arrays(weights)), budgets, Tape(*arrays(tape)), *more)
    return threads.split(lambda lo, hi: work(lo, hi, *arguments), tape.x.shape[1])


def arrays(tensors: tuple[Any, ...]) -> list[Array]:
    return [tensor.numpy() for tensor in tensors]


def forward(weights: Weights, budgets: Budgets, tape: Tape) -> None:
    over_rows(forward_rows, weights, budgets, tape)


def backward(
    weights: Weights, budgets: Budgets, tape: Tape, upstream: Upstream, d_x: Tensor
) -> tuple[Weights, StateCredit]:
    parts = over_rows(backward_rows, weights, budgets, tape, Upstream(*arrays(upstream)), d_x.numpy())
    shares = zip(*(share for share, _ in parts), strict=True)
    d_weights = Weights(*(torch.from_numpy(sum(others, first)) for first, *others in shares))
    old = slice(budgets.stored)
    by_rows = zip(*((h, c, memory[:, old], keys[:, old]) for _, (h, c, memory, keys) in parts), strict=True)
    return d_weights, StateCredit(*(torch.from_numpy(np.concatenate(each)) for each in by_rows))
