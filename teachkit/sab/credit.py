"""Where one output's gradient goes, read off autograd."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from teachkit import checks
from teachkit.sab.model import SAB
from teachkit.sab.weights import threshold


class Edge(NamedTuple):
    """A link from a step to an earlier step's memory."""

    step: int
    source: int
    weight: float  # α; 0 for the memory that sets the threshold
    gradient: float  # α ‖∂y/∂s‖ through a read; |∂y/∂score| through the threshold


@dataclass(frozen=True)
class Trace:
    """Steps count from 1."""

    output_step: int
    credit: list[float]  # ‖∂y/∂x‖ at each step: not zero exactly where y trains that step's computation
    reads: list[Edge]  # of every step up to the output
    thresholds: list[Edge]
    stored: list[int]  # the steps that became memories
    cuts: list[int]  # the steps before which h and c are detached

    @property
    def reached(self) -> list[int]:
        return [step for step, credit in enumerate(self.credit, 1) if credit > 0]


@torch.enable_grad()
def trace(model: SAB, x: Tensor, output_step: int, output: int, **settings: Any) -> Trace:
    """Follow y = outputs[output_step, output] back through one sequence x [time, input_size], in float64.

    `settings` such as k_top=3 apply to a copy of the model.
    """
    checks.shape("x", x, time=None, input_size=model.cell.input_size)
    checks.between(1, len(x), output_step=output_step)
    checks.between(0, model.readout.out_features - 1, output=output)
    model = copy.deepcopy(model).double()
    for name, value in settings.items():
        checks.one_of(("k_top", "k_att", "k_trunc", "mental_updates"), setting=name)
        setattr(model, name, value)
    model.check_settings()
    scored = output_step**2 // model.k_att // 2
    checks.memory(8 * scored * model.score_memory.out_features, x.device, f"tracing {output_step:,} steps")

    x = x.detach().double().requires_grad_()
    steps = [step for step, _ in model.unroll(x[None, :output_step], model.initial_state(1))]
    for step in steps:
        if step.weights.count_nonzero() == 1:  # a lone weight is the constant 1; autograd would leave rounding error
            step.weights.register_hook(torch.zeros_like)
    y = model.readout(torch.cat([steps[-1].h, steps[-1].s], -1))[0, output]
    wanted = [x, *(step.s for step in steps), *(step.scores for step in steps)]
    d_x, *rest = torch.autograd.grad(y, wanted, materialize_grads=True)

    reads, thresholds = [], []
    for t, (step, d_s, d_scores) in enumerate(zip(steps, rest[: len(steps)], rest[len(steps) :], strict=True), 1):
        weights, arriving = step.weights[0].tolist(), float(d_s.norm())
        reads += [Edge(t, (m + 1) * model.k_att, alpha, alpha * arriving) for m, alpha in enumerate(weights) if alpha]
        if model.k_top is not None and any(weights):
            m = int(threshold(step.scores, model.k_top).indices)
            thresholds.append(Edge(t, (m + 1) * model.k_att, 0, abs(float(d_scores[0, m]))))
    times = range(1, len(x) + 1)
    stored, cuts = [t for t in times if t % model.k_att == 0], [t for t in times[1:] if model.cuts_before(t)]
    return Trace(output_step, d_x.norm(dim=-1).tolist(), reads, thresholds, stored, cuts)


def trace_bptt(model: SAB, x: Tensor, output_step: int, output: int, k_trunc: int | None) -> Trace:
    """The same cell with no memory, which is a plain LSTM: full BPTT if k_trunc is None, or truncated."""
    return trace(model, x, output_step, output, k_att=len(x) + 1, k_trunc=k_trunc)
