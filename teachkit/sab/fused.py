"""Hands SAB's loop over time to a kernel, as one node of the autograd graph."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from teachkit.sab import operators
from teachkit.sab.algorithm import Algorithm
from teachkit.sab.backend import is_plain
from teachkit.sab.run import Run, State, stack_reads
from teachkit.sab.weights import normalise
from teachkit_kernels.tape import Budgets, Tape, Weights


@dataclass(frozen=True)
class Call:
    """All of one call that needs no gradient."""

    package: str
    budgets: Budgets
    gradient_floor: float
    start: State


def run(package: str, model: Algorithm, x: Tensor, state: State) -> Run:
    """What `Algorithm.forward` returns, computed by the kernels of this package."""
    x = x.transpose(0, 1).contiguous()  # [time, batch, input]
    weights = weights_of(model)
    call = Call(package, budgets_of(model, len(x), state), float(model.gradient_floor), state)
    training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *weights))
    tape = operators.forward(package, x, weights, call.budgets, state, call.gradient_floor, training)
    features = Recurrence.apply(call, tape, x, *weights)  # [time, batch, 2 * hidden]

    if is_plain(model.readout, nn.Linear):  # the outputs are then the cheaper of the two to transpose
        outputs = model.readout(features).transpose(0, 1).contiguous()
    else:
        outputs = model.readout(features.transpose(0, 1).contiguous())
    h = tape.features[-1, :, : model.hidden_size].clone()
    c = tape.cells[len(x) % len(tape.cells)].clone()
    end = State(h, c, tape.memory, tape.keys, state.steps + len(x))
    if call.budgets.k_top:
        return Run(outputs, end, partial(sparse_attention, tape.chosen, tape.excess, tape.memory.shape[1]))
    return Run(outputs, end, partial(dense_attention, call, tape.keys, tape.queries, weights.out))


def weights_of(model: Algorithm) -> Weights:
    cell = model.cell
    bias = cell.bias_ih + cell.bias_hh
    return Weights(
        cell=torch.cat([cell.weight_ih.T, cell.weight_hh.T, bias[None]]),
        memory=model.score_memory.weight.T.contiguous(),
        query=model.score_query.weight.T.contiguous(),
        out=model.score_out.weight[0].clone(),
    )


def budgets_of(model: Algorithm, time: int, state: State) -> Budgets:
    """The budgets as small whole numbers. Each is capped where a larger one would change nothing."""
    never = state.steps + time + 1
    most_read = max(state.memories_after(time, model.k_att), 1)
    return Budgets(
        k_top=0 if model.k_top is None else int(min(model.k_top, most_read)),
        k_att=int(min(model.k_att, never)),
        k_trunc=int(min(model.k_trunc or never, never)),
        mental_updates=int(bool(model.mental_updates)),
        elapsed=state.steps,
        stored=state.memory.shape[1],
    )


class Recurrence(torch.autograd.Function):
    """x [time, batch, input] -> features [time, batch, 2 * hidden]. The forward kernel has already filled the tape."""

    @staticmethod
    def forward(ctx: Any, call: Call, tape: Tape, x: Tensor, *weights: Tensor) -> Tensor:
        ctx.call = call
        ctx.save_for_backward(x, *weights, *tape)
        return tape.features[1:]

    @staticmethod
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor | None, ...]:
        x, *saved = ctx.saved_tensors
        weights = Weights(*saved[:4])
        tape = Tape(*saved[4:])
        if torch.is_grad_enabled():  # create_graph=True
            return None, None, *differentiable_backward(ctx.call, x, weights, d_features)
        wants_x = ctx.needs_input_grad[2]
        d_x, *d_weights = operators.backward(ctx.call.package, weights, ctx.call.budgets, tape, d_features, wants_x)
        return None, None, d_x if wants_x else None, *d_weights


def differentiable_backward(call: Call, x: Tensor, weights: Weights, d_features: Tensor) -> tuple[Tensor, ...]:
    """The gradients of x and the weights by the reference path, since a kernel's cannot be differentiated again."""
    inputs = [each if each.requires_grad else each.detach().requires_grad_() for each in (x, *weights)]
    features = reference_features(call, inputs[0], Weights(*inputs[1:]))
    return torch.autograd.grad(features, inputs, d_features, create_graph=True, materialize_grads=True)


def reference_features(call: Call, x: Tensor, weights: Weights) -> Tensor:
    """What `Recurrence` computes, by an Algorithm that borrows these weights."""
    input_size = x.shape[2]
    hidden_size, score_size = weights.query.shape
    budgets = call.budgets
    with torch.device("meta"):
        algorithm = Algorithm(
            input_size,
            hidden_size,
            output_size=1,
            k_top=budgets.k_top or None,
            k_att=budgets.k_att,
            k_trunc=budgets.k_trunc,
            score_size=score_size,
            mental_updates=bool(budgets.mental_updates),
            gradient_floor=call.gradient_floor,
        )
    algorithm.add_module("readout", nn.Identity())
    parameters = {
        "cell.weight_ih": weights.cell[:input_size].T,
        "cell.weight_hh": weights.cell[input_size:-1].T,
        "cell.bias_ih": weights.cell[-1],
        "cell.bias_hh": torch.zeros_like(weights.cell[-1]),
        "score_memory.weight": weights.memory.T,
        "score_query.weight": weights.query.T,
        "score_out.weight": weights.out[None],
    }
    return functional_call(algorithm, parameters, (x.transpose(0, 1), call.start)).outputs.transpose(0, 1)


def sparse_attention(chosen: Tensor, excess: Tensor, memories: int) -> Tensor:
    """The read weights [batch, time, memories], from each step's chosen memories."""
    time, batch, _ = excess.shape
    attention = excess.new_zeros(batch, time, max(memories, 1))  # unused places add 0 to memory 0, even if none exists
    attention.scatter_add_(2, chosen.long().transpose(0, 1), normalise(excess).transpose(0, 1))
    return attention[..., :memories]


def dense_attention(call: Call, keys: Tensor, queries: Tensor, w3: Tensor) -> Tensor:
    """The read weights [batch, time, memories] under softmax, which the kernels do not keep."""
    reads = []
    for t, query in enumerate(queries):
        stored = call.start.memories_after(t, call.budgets.k_att)
        scores = torch.tanh(keys[:, :stored] + query[:, None]) @ w3  # [batch, stored]
        reads.append(scores.softmax(-1))
    return stack_reads(reads, keys.shape[1])
