"""Where one output's gradient goes, read off autograd."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from teachkit import checks
from teachkit.sab.model import SAB

SETTINGS = ("k_top", "k_att", "k_trunc", "mental_updates")


class Edge(NamedTuple):
    """A link from a step to an earlier step's memory."""

    step: int
    source: int
    weight: float  # α; 0 for the memory that sets the threshold
    gradient: float  # |α| ‖∂y/∂s‖ through a read; |∂y/∂score| through the threshold


@dataclass(frozen=True)
class Trace:
    """The paths that the gradient of one output y takes. Steps count from 1."""

    output_step: int
    credit: list[float]  # ‖∂y/∂x‖ at each step: not zero exactly where y trains that step's computation
    reads: list[Edge]  # of every step up to the output
    thresholds: list[Edge]
    stored: list[int]  # the steps that became memories
    cuts: list[int]  # the steps before which h and c are detached
    mental_updates: bool

    @property
    def reached(self) -> list[int]:
        return [step for step, credit in enumerate(self.credit, 1) if credit > 0]

    def local_steps(self, step: int) -> range:
        """This step and those before it, back to the nearest cut."""
        first = max((cut for cut in self.cuts if cut <= step), default=1)
        return range(first, step + 1)


def memory_steps(model: SAB, time: int) -> list[int]:
    """The step that stored each memory. A memory that the model starts with counts as step 0."""
    given = model.initial_state(1).memory.shape[1]
    return [0] * given + list(range(model.k_att, time + 1, model.k_att))


def with_settings(model: SAB, **settings: Any) -> SAB:
    """A copy of the model to look inside: in float64 on the CPU, without dropout, and with these budgets."""
    model = copy.deepcopy(model).to("cpu", torch.float64).eval()
    model.backend = "reference"
    for name, value in settings.items():
        checks.one_of(SETTINGS, setting=name)
        setattr(model, name, value)
    model.check_settings()
    return model


@torch.enable_grad()
def trace(model: SAB, x: Tensor, output_step: int, output: int, **settings: Any) -> Trace:
    """Follows y = outputs[output_step, output] back through one sequence x [time, input_size].

    `settings` such as k_top=3 apply to a copy of the model.
    """
    checks.shape("x", x, time=None, input_size=model.input_size)
    checks.between(1, len(x), output_step=output_step)
    checks.between(0, model.output_size - 1, output=output)
    model = with_settings(model, **settings)
    scored = output_step**2 // model.k_att // 2
    checks.memory(8 * scored * model.score_size, "cpu", f"tracing {output_step:,} steps")

    x = x.detach().to("cpu", torch.float64).requires_grad_()
    steps = [step for step, _ in model.unroll(x[None, :output_step], model.initial_state(1))]
    for step in steps:
        is_lone_one = step.weights.count_nonzero() == 1 and step.weights.sum() == 1
        if is_lone_one and step.weights.requires_grad:  # it is a constant, and autograd would leave rounding error
            step.weights.register_hook(torch.zeros_like)
    y = model.readout(torch.cat([steps[-1].h, steps[-1].s], -1))[0, output]
    d_x, *d_steps = gradients(y, [x, *(step.s for step in steps), *(step.scores for step in steps)])
    d_reads = d_steps[: len(steps)]
    d_scores = d_steps[len(steps) :]

    sources = memory_steps(model, len(x))
    reads = []
    thresholds = []
    for t, (step, d_read, d_score) in enumerate(zip(steps, d_reads, d_scores, strict=True), 1):
        arriving = float(d_read.norm())
        for memory, weight in enumerate(step.weights[0].tolist()):
            if weight:
                reads.append(Edge(t, sources[memory], weight, abs(weight) * arriving))
        runner_up = threshold_memory(step.scores[0], step.weights[0], d_score[0])
        if runner_up is not None:
            thresholds.append(Edge(t, sources[runner_up], 0, abs(float(d_score[0, runner_up]))))
    cuts = [t for t in range(2, len(x) + 1) if model.cuts_before(t)]
    stored = [source for source in sources if source]
    return Trace(output_step, d_x.norm(dim=-1).tolist(), reads, thresholds, stored, cuts, model.mental_updates)


def gradients(y: Tensor, tensors: list[Tensor]) -> list[Tensor]:
    """∂y/∂tensor for each tensor, and zeros for those that y does not depend on."""
    attached = [tensor for tensor in tensors if tensor.requires_grad]
    found = iter(torch.autograd.grad(y, attached, materialize_grads=True))
    return [next(found) if tensor.requires_grad else torch.zeros_like(tensor) for tensor in tensors]


def threshold_memory(scores: Tensor, weights: Tensor, d_scores: Tensor) -> int | None:
    """The best memory that was not read; of several that tie, the one that gets gradient. Each input is [memories]."""
    unread = weights == 0
    if unread.all() or not unread.any():
        return None
    best = unread & (scores == scores[unread].max())
    return int(torch.where(best, d_scores.abs(), -1).argmax())
