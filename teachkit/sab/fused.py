"""Hands SAB's loop over time to a kernel, as one node of the autograd graph."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from teachkit import backends
from teachkit.sab.run import Run, State, stack_reads
from teachkit.sab.weights import normalise
from teachkit_kernels.tape import Budgets, Tape, Weights

if TYPE_CHECKING:
    from teachkit.sab.model import SAB

ALGORITHM = ("step", "unroll", "key", "score", "weigh", "cuts_before", "sealed")  # the methods that a kernel replaces
TRITON_WIDTH, TRITON_MEMORIES = 1024, 8192  # a state and a step's scores have to fit one program's registers


def choose(model: SAB, x: Tensor, state: State) -> ModuleType | None:
    """The kernels for this call, or None for the readable path."""
    package = backends.choose(model.backend, x, lambda backend: obstacle(backend, model, x, state))
    return import_module(f"teachkit_kernels.{package}.sab") if package else None


def obstacle(backend: str, model: SAB, x: Tensor, state: State) -> str | None:
    for method in ALGORITHM:
        if getattr(getattr(model, method), "__module__", None) != "teachkit.sab.model":
            return f"{type(model).__name__} has its own `{method}`, and the kernels implement Algorithm 1"
    if torch.is_autocast_enabled(x.device.type):
        return "it does not run under autocast"
    if x.dtype not in (torch.float32, torch.float64):
        return f"it takes float32 or float64, got {x.dtype}"
    if backend == "cpu":
        return None
    if (width := max(model.score_query.weight.shape)) > TRITON_WIDTH:
        return f"hidden_size and score_size may be {TRITON_WIDTH} at most, got {width}"
    if (memories := memories_after(x.shape[1], model, state)) > TRITON_MEMORIES:
        return f"it holds {TRITON_MEMORIES} memories at most, got {memories}"
    return None


def memories_after(steps: int, model: SAB, state: State) -> int:
    return state.memory.shape[1] + (state.steps + steps) // model.k_att - state.steps // model.k_att


class Recurrence(torch.autograd.Function):
    """x [time, batch, input] -> features [time, batch, 2 * hidden]. The kernel fills the tape it is given."""

    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, budgets: Budgets, tape: Tape, x: Tensor, *weights: Tensor) -> Tensor:
        kernels.forward(Weights(*weights), budgets, tape)
        ctx.kernels, ctx.budgets = kernels, budgets
        ctx.save_for_backward(*weights, *tape)
        return tape.features[1:]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor | None, ...]:
        saved, wants_x = ctx.saved_tensors, ctx.needs_input_grad[3]
        weights, tape = Weights(*saved[:4]), Tape(*saved[4:])
        d_x = torch.zeros_like(tape.x if wants_x else tape.x[:0])
        d_weights = ctx.kernels.backward(weights, ctx.budgets, tape, d_features.contiguous(), d_x)
        return None, None, None, d_x if wants_x else None, *d_weights


def run(kernels: ModuleType, model: SAB, x: Tensor, state: State) -> Run:
    cell, x = model.cell, x.transpose(0, 1).contiguous()
    weights = Weights(
        torch.cat([cell.weight_ih.T, cell.weight_hh.T, (cell.bias_ih + cell.bias_hh)[None]]),
        model.score_memory.weight.T.contiguous(),
        model.score_query.weight.T.contiguous(),
        model.score_out.weight[0].clone(),
    )
    stored, memories, steps = state.memory.shape[1], memories_after(len(x), model, state), state.steps + len(x)
    k_top = 0 if model.k_top is None else int(min(model.k_top, max(memories, 1)))
    k_att, k_trunc = (int(min(k or steps, steps + 1)) for k in (model.k_att, model.k_trunc))
    budgets = Budgets(k_top, k_att, k_trunc, int(bool(model.mental_updates)), state.steps, stored)
    training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *weights))
    tape = new_tape(kernels, x.detach(), state, memories, k_top, training)
    tape.gradient_floor.fill_(model.gradient_floor if k_top else 0)
    features = Recurrence.apply(kernels, budgets, tape, x, *weights)

    h, c = tape.features[-1, :, : cell.hidden_size].clone(), tape.cells[len(x) % len(tape.cells)].clone()
    chosen, excess, keys, queries = tape.chosen, tape.excess, tape.keys, None if k_top else tape.queries

    def attention() -> Tensor:
        if queries is None:  # place 0 of `out` takes the zeros of unused places, also when there is no memory
            out = excess.new_zeros(len(h), len(excess), max(memories, 1))
            return out.scatter_add_(2, chosen.long().transpose(0, 1), normalise(excess).transpose(0, 1))[..., :memories]
        counts = [stored + t // budgets.k_att - state.steps // budgets.k_att for t in range(state.steps, steps)]
        scores = (
            torch.tanh(keys[:, :n] + query[:, None]) @ weights.out for n, query in zip(counts, queries, strict=True)
        )
        return stack_reads((each.softmax(-1) for each in scores), memories)

    outputs = model.readout(features).transpose(0, 1).contiguous()
    return Run(outputs, State(h, c, tape.memory, keys, steps), attention)


def new_tape(kernels: ModuleType, x: Tensor, state: State, memories: int, k_top: int, training: bool) -> Tape:
    (time, batch, _), (_, stored, hidden), score = x.shape, state.memory.shape, state.keys.shape[2]
    kept = time if training else 1
    tape = Tape(
        x,
        gates=kernels.empty((kept, batch, 4 * hidden), x),
        cells=kernels.empty((1 + kept, batch, hidden), x),
        features=kernels.empty((1 + time, batch, 2 * hidden), x),
        queries=kernels.empty((kept if k_top else time, batch, score), x),
        memory=kernels.empty((batch, memories, hidden), x),
        keys=kernels.empty((batch, memories, score), x),
        chosen=x.new_zeros(time, batch, k_top + 1, dtype=torch.int32),
        excess=x.new_zeros(time, batch, k_top + 1),
        gradient_floor=x.new_zeros(1),
    )
    tape.features[0, :, :hidden], tape.cells[0] = state.h, state.c
    tape.memory[:, :stored], tape.keys[:, :stored] = state.memory, state.keys
    return tape
