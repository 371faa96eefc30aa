"""Launches SAB's Triton kernels. The weights' gradients are sums over all steps, so they are left to cuBLAS."""

from typing import Any

import torch
import triton
from torch import Tensor

from teachkit_kernels.gpu import sab_kernels
from teachkit_kernels.gpu.sab_kernels import Credit, Sizes
from teachkit_kernels.tape import Budgets, Tape, Weights

LAUNCH = {"num_warps": 8, "num_stages": 1, "maxnreg": 255}  # left to itself, ptxas spills to fit two programs on an SM


def empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    return like.new_empty(shape)


def plan(budgets: Budgets, tape: Tape) -> tuple[Sizes, dict[str, Any]]:
    time, batch, size = tape.x.shape
    _, memories, hidden = tape.memory.shape
    score = tape.keys.shape[2]
    exact = {"HIDDEN": hidden, "SCORE": score, "MEMORIES": memories, "SLOTS": budgets.k_top + 1}
    tiles = {name: triton.next_power_of_2(max(value, 16)) for name, value in exact.items()}
    rows = min(16, sab_kernels.TILE.value // max(tiles["HIDDEN"], tiles["SCORE"]))
    options = {**tiles, "ROWS": rows, "SOFTMAX": budgets.k_top == 0, **LAUNCH}
    return Sizes(time, batch, size, hidden, score, memories, len(tape.gates), len(tape.queries)), options


def forward(weights: Weights, budgets: Budgets, tape: Tape) -> None:
    sizes, options = plan(budgets, tape)
    scratch = tape.x.new_empty(sizes.batch, 5 * sizes.hidden + sizes.memories)
    with torch.cuda.device_of(tape.x):
        sab_kernels.forward[(sizes.batch,)](weights, budgets, tape, sizes, scratch, **options)


def backward(weights: Weights, budgets: Budgets, tape: Tape, d_features: Tensor, d_x: Tensor) -> Weights:
    sizes, options = plan(budgets, tape)
    x = tape.x
    passes = 1 if budgets.mental_updates else 2
    credit = Credit(*(x.new_zeros(passes, *like.shape) for like in (tape.gates, tape.queries, tape.memory, tape.keys)))
    to_x = weights.cell[: sizes.input].T
    to_h = weights.cell[sizes.input : -1].T
    transposed = Weights(to_h.contiguous(), weights.memory.T.contiguous(), weights.query.T.contiguous(), weights.out)
    d_w3s = x.new_empty(sizes.batch, sizes.score)
    scratch = x.new_empty(sizes.batch, sizes.memories)
    with torch.cuda.device_of(x):
        sab_kernels.backward[(sizes.batch,)](
            transposed, budgets, tape, sizes, credit, d_features, d_w3s, scratch, budgets.mental_updates, **options
        )

    d_logits = credit.logits.sum(0)
    d_queries = credit.queries.sum(0)
    d_keys = credit.keys.sum(0)
    if len(d_x):
        d_x += d_logits @ to_x
    inputs = torch.cat([x, tape.features[:-1, :, : sizes.hidden], torch.ones_like(x[..., :1])], -1)
    provisional = tape.gates[..., 3 * sizes.hidden :] * tape.cells[1:].tanh()
    return Weights(
        cell=summed_outer(inputs, d_logits),
        memory=summed_outer(tape.memory, d_keys),
        query=summed_outer(provisional, d_queries),
        out=d_w3s.sum(0),
    )


def summed_outer(inputs: Tensor, d_outputs: Tensor) -> Tensor:
    """A matrix's gradient: the outer products of its inputs and its outputs' gradients, summed over two axes."""
    return inputs.flatten(0, 1).T @ d_outputs.flatten(0, 1)
