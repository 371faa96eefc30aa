"""Hands SAB's loop over time to a kernel, as one node of the autograd graph.

`model` is a `sab.SAB`, and `state` is a `sab.State`. They have no types here, since `sab` imports this module.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from teachkit.backends.sab_choice import is_plain
from teachkit.backends.sab_operators import memories_after
from teachkit_kernels.tape import Budgets, Tape, Weights


def run(
    package: str, twin: Callable[[], nn.Module], model: Any, x: Tensor, state: Any, lengths: Tensor | None
) -> tuple[Tensor, Any, Callable[[], Tensor]]:
    """The parts of the Run that `Algorithm.forward` returns. `twin` builds an Algorithm with the model's settings."""
    x = x.transpose(0, 1).contiguous()  # [time, batch, input]
    weights = weights_of(model)
    budgets = budgets_of(model, len(x), state)
    inputs = (x, state.h, state.c[:], state.memory, *weights)  # h may be c, and torch.compile takes no tensor twice
    training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    arguments = ([*weights], [*budgets], [*state[:4]], float(model.gradient_floor), training or lengths is not None)
    with torch.no_grad():
        tape = Tape(x.detach(), *torch.ops.teachkit.sab_forward(package, x, *arguments))
    features, c, memory = Recurrence.apply(package, budgets, partial(by_reference, twin, state), tape, lengths, *inputs)
    h = at_last_step(features, len(x) - 1 if lengths is None else lengths - 1)[:, : model.hidden_size]
    end = state._replace(h=h, c=c, memory=memory, keys=tape.keys, steps=state.steps + len(x))
    if budgets.k_top:
        attention = partial(sparse_attention, tape.chosen, tape.excess, tape.memory.shape[1])
    else:
        attention = partial(dense_attention, budgets, tape.keys, tape.queries, weights.out)
    return read_out(model.readout, features), end, attention


def at_last_step(ring: Tensor, last: int | Tensor) -> Tensor:
    """[steps, batch, size] -> a copy of [batch, size]. One step for all rows is quicker to fetch than one for each."""
    if isinstance(last, Tensor):
        return ring[last, torch.arange(len(last), device=last.device)]
    return ring[last % len(ring)].clone()


def read_out(readout: nn.Module, features: Tensor) -> Tensor:
    """[time, batch, 2 * hidden] -> [batch, time, output_size], with as little copying as can be."""
    if is_plain(readout, nn.Identity):
        return features.transpose(0, 1)
    if is_plain(readout, nn.Linear):
        return readout(features).transpose(0, 1).contiguous()
    return readout(features.transpose(0, 1).contiguous())


def weights_of(model: Any) -> Weights:
    cell = model.cell
    bias = cell.bias_ih + cell.bias_hh
    return Weights(
        cell=torch.cat([cell.weight_ih.T, cell.weight_hh.T, bias[None]]),
        memory=model.score_memory.weight.T.contiguous(),
        query=model.score_query.weight.T.contiguous(),
        out=model.score_out.weight.flatten().clone(),
    )


def budgets_of(model: Any, time: int, state: Any) -> Budgets:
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
    """(x, h, c, memory, *weights) -> the features, the last c and the memory. A kernel has already filled the tape."""

    @staticmethod
    def forward(
        ctx: Any, package: str, budgets: Budgets, reference: Any, tape: Tape, lengths: Tensor | None, *inputs: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        ctx.call = (package, budgets, reference)
        ctx.save_for_backward(lengths, *inputs, *tape)
        c = at_last_step(tape.cells, len(tape.x) if lengths is None else lengths)
        return tape.features[1:], c, tape.memory[:]

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        package, budgets, reference = ctx.call
        lengths, *saved = ctx.saved_tensors
        inputs = saved[:8]
        wants_x = ctx.needs_input_grad[5]
        if torch.is_grad_enabled():  # create_graph=True, and a kernel's gradient cannot be differentiated again
            inputs = [each if each.requires_grad else each.detach().requires_grad_() for each in inputs]
            outputs = reference(lengths, *inputs)
            d_x, *others = torch.autograd.grad(outputs, inputs, d_outputs, create_graph=True, materialize_grads=True)
        else:
            time, batch, _ = inputs[0].shape
            lengths = torch.full([batch], time, device=inputs[0].device) if lengths is None else lengths
            arguments = (inputs[4:], [*budgets], saved[8:], [*d_outputs, lengths], wants_x)
            d_x, *others = torch.ops.teachkit.sab_backward(package, *arguments)
        return None, None, None, None, None, d_x if wants_x else None, *others


def by_reference(
    twin: Any, start: Any, lengths: Tensor | None, x: Tensor, h: Tensor, c: Tensor, memory: Tensor, *matrices: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """What `Recurrence` computes, by an algorithm that borrows these weights."""
    weights = Weights(*matrices)
    input_size = x.shape[2]
    with torch.device("meta"):
        algorithm = twin()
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
    start = start._replace(h=h, c=c, memory=memory)
    again = functional_call(algorithm, parameters, (x.transpose(0, 1), start, lengths))
    return again.outputs.transpose(0, 1), again.state.c, again.state.memory


def sparse_attention(chosen: Tensor, excess: Tensor, memories: int) -> Tensor:
    """The read weights [batch, time, memories], from each step's chosen memories."""
    time, batch, _ = excess.shape
    attention = excess.new_zeros(batch, time, max(memories, 1))  # unused places add 0 to memory 0, even if none exists
    total = excess.sum(-1, keepdim=True)
    weights = excess / total.where(total != 0, 1)
    attention.scatter_add_(2, chosen.long().transpose(0, 1), weights.transpose(0, 1))
    return attention[..., :memories]


def dense_attention(budgets: Budgets, keys: Tensor, queries: Tensor, w3: Tensor) -> Tensor:
    """The read weights [batch, time, memories] under softmax, which the kernels do not keep."""
    batch, memories, _ = keys.shape
    attention = keys.new_zeros(batch, len(queries), memories)
    for t, query in enumerate(queries):
        stored = memories_after(t, budgets)
        scores = torch.tanh(keys[:, :stored] + query[:, None]) @ w3  # [batch, stored]
        attention[:, t, :stored] = scores.softmax(-1)
    return attention
