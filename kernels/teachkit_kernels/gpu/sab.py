"""Launches SAB's Triton kernels. The weights' gradients are sums over all steps, so they are left to cuBLAS.

A program serves one sequence, and reading the cell's weights is what takes a wide model's time. So there cuBLAS
multiplies the whole batch by them at once, between launches of one step each. Nothing waits for the card.
"""

import torch
from torch import Tensor
from torch.nn.functional import linear

from teachkit_kernels.gpu import sab_kernels
from teachkit_kernels.gpu.card import all_registers, padded
from teachkit_kernels.gpu.sab_tiles import TILE, Credit, Plan, Sizes
from teachkit_kernels.tape import Budgets, StateCredit, Tape, Upstream, Weights

WIDE_CELL = 2**20  # weights, as with 512 units: a program then takes longer to read them than the host to launch it


def prepare(weights: Weights, budgets: Budgets, tape: Tape) -> tuple[Sizes, Plan, dict[str, int]]:
    """The sizes, what to compile for, and the compiler's options."""
    time, batch, size = tape.x.shape
    _, memories, hidden = tape.memory.shape
    score = tape.keys.shape[2]
    sizes = Sizes(time, batch, size, hidden, score, memories, len(tape.gates), len(tape.queries))
    plan = Plan(
        hidden=padded(hidden),
        score=padded(score),
        memories=padded(memories),
        slots=padded(budgets.k_top + 1),
        rows=min(16, TILE.value // padded(max(hidden, score))),
        softmax=budgets.k_top == 0,
        mental_updates=bool(budgets.mental_updates),
        wide=weights.cell.numel() >= WIDE_CELL,
    )
    return sizes, plan, {"num_warps": 8, "num_stages": 1, **all_registers(tape.x)}


def forward(weights: Weights, budgets: Budgets, tape: Tape) -> None:
    sizes, plan, options = prepare(weights, budgets, tape)
    x = tape.x
    scratch = x.new_empty(sizes.batch, sizes.hidden + sizes.memories)

    def launch(first: int, end: int, logits: Tensor) -> None:
        sab_kernels.forward[(sizes.batch,)](first, end, weights, budgets, tape, sizes, logits, scratch, plan, **options)

    with torch.cuda.device_of(x):
        if plan.wide:
            from_x = linear(x, weights.cell[: sizes.input].T, weights.cell[-1])  # [time, batch, 4 * hidden]
            recurrent = weights.cell[sizes.input : -1]
            states = tape.features[:-1, :, : sizes.hidden]  # each step's h, which the launch before it writes
            for t, (logits, h) in enumerate(zip(from_x, states, strict=True)):
                launch(t, t + 1, logits.addmm_(h, recurrent))
        else:
            launch(0, sizes.time, x.new_empty(sizes.batch, 4 * sizes.hidden))


def backward(
    weights: Weights, budgets: Budgets, tape: Tape, upstream: Upstream, d_x: Tensor
) -> tuple[Weights, StateCredit]:
    sizes, plan, options = prepare(weights, budgets, tape)
    x = tape.x
    passes = 1 if budgets.mental_updates else 2
    each_pass = [x.new_zeros(passes, *like.shape) for like in (tape.gates, tape.queries, tape.memory, tape.keys)]
    carried = [x.new_zeros(sizes.batch, width) for width in (sizes.hidden, sizes.hidden, sizes.score)]
    credit = Credit(*each_pass, *carried)
    credit.memory[0] = upstream.memory
    to_x = weights.cell[: sizes.input].T
    to_h = weights.cell[sizes.input : -1].T
    transposed = Weights(to_h.contiguous(), weights.memory.T.contiguous(), weights.query.T.contiguous(), weights.out)
    scratch = x.new_empty(sizes.batch, sizes.memories)
    arguments = (transposed, budgets, tape, sizes, credit, upstream, scratch, plan)
    with torch.cuda.device_of(x):
        if plan.wide:
            for t, d_step_logits in reversed(list(enumerate(credit.logits[0]))):
                sab_kernels.backward[(sizes.batch,)](t, t + 1, *arguments, **options)
                if (budgets.elapsed + t) % budgets.k_trunc:
                    torch.mm(d_step_logits, transposed.cell, out=credit.h)
        else:
            sab_kernels.backward[(sizes.batch,)](0, sizes.time, *arguments, **options)

    d_logits = credit.logits.sum(0)
    d_queries = credit.queries.sum(0)
    d_keys = credit.keys.sum(0)
    if len(d_x):
        d_x += d_logits @ to_x
    inputs = torch.cat([x, tape.features[:-1, :, : sizes.hidden], torch.ones_like(x[..., :1])], -1)
    provisional = tape.gates[..., 3 * sizes.hidden :] * tape.cells[1:].tanh()
    d_weights = Weights(
        cell=summed_outer(inputs, d_logits),
        memory=summed_outer(tape.memory, d_keys),
        query=summed_outer(provisional, d_queries),
        out=credit.w3.sum(0),
    )
    d_h = credit.h if budgets.elapsed else credit.logits[0, 0] @ to_h  # there is no cut before the first step
    old = slice(budgets.stored)
    return d_weights, StateCredit(d_h, credit.c, credit.memory[0, :, old], credit.keys[0, :, old])


def summed_outer(inputs: Tensor, d_outputs: Tensor) -> Tensor:
    """A matrix's gradient: the outer products of its inputs and its outputs' gradients, summed over two axes."""
    return inputs.flatten(0, 1).T @ d_outputs.flatten(0, 1)
