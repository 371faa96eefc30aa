"""The explorer of the paths that one output's gradient takes."""

from functools import lru_cache
from types import MethodType
from typing import Any

import torch
from torch import Tensor

from teachkit import sab
from teachkit.explorers.explorer import Explorer, Presets, Stored, by_label, choice, hidden, registered, toggle
from teachkit.explorers.sab.subject import SHORT_DELAY, Subject, budget_slider, subject_of
from teachkit.plots import Picture, theme
from teachkit.plots.sab.paths import Hop, paths_picture
from teachkit.sab import credit

HOPS = {1: "the read", 2: "its first jump", 3: "its first jump and walk", 4: "its onward jumps"}


def without_jumps(model: sab.SAB) -> sab.SAB:
    """A copy with the same forward pass, whose memories are detached, so that its gradient can only walk."""

    def store(self: sab.SAB, h: Tensor, x: Tensor, state: sab.State) -> sab.State:
        return type(self).store(self, h.detach(), x, state)

    walker = credit.with_settings(model, mental_updates=True)
    vars(walker)["store"] = MethodType(store, walker)
    return walker


class Paths:
    """Draws the gradient paths of one subject. It keeps its traces, since most controls change only some of them."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.walker = without_jumps(subject.model)
        with torch.no_grad():
            outputs = subject.model(subject.x[None]).outputs[0]  # [time, output_size]
        self.answers = outputs.argmax(-1).tolist()  # the output that is followed at each step
        self.trace = lru_cache(64)(self.trace_anew)

    def trace_anew(self, model: sab.SAB, output_step: int, **settings: Any) -> credit.Trace:
        return credit.trace(model, self.subject.x, output_step, self.answers[output_step - 1], **settings)

    def figure(
        self,
        output_step: int,
        hops: int,
        k_top: int,
        k_att: int,
        k_trunc: int,
        mental_updates: bool,
        walks: bool = True,
    ) -> Picture:
        forward = {"k_top": self.subject.k_top(k_top), "k_att": k_att}
        cuts = k_trunc or None
        trace = self.trace(self.subject.model, output_step, **forward, k_trunc=cuts, mental_updates=mental_updates)
        walked = [self.trace(self.walker, output_step, **forward, k_trunc=each) for each in (None, cuts) if walks]
        how = f"{self.subject.name} with k_top {k_top or 'all'}, k_att {k_att} and k_trunc {k_trunc or 'never'}. "
        how += "Faint jumps are left out." if hops == Hop.ONWARD else f"The gradient is drawn only up to {HOPS[hops]}."
        needed = self.subject.needed_by(output_step)
        return paths_picture(trace, walked, self.subject.inputs, theme.measured(how), Hop(hops), needed)


def paths_of(subject: Subject) -> Picture:
    """The credit of the last step, with the model's own budgets."""
    model = subject.model
    budgets = (model.k_top or 0, model.k_att, model.k_trunc or 0)
    return Paths(subject).figure(len(subject.x), Hop.ONWARD, *budgets, model.mental_updates)


@registered
def gradient_paths(model: sab.SAB | None = None, x: Tensor | None = None) -> Explorer:
    """Where one output's credit goes, in any SAB. x is one sequence, [time, input_size], or [time] tokens."""
    subject = subject_of(model, x)
    time = len(subject.x)
    own = subject.model
    is_the_example = model is None and x is None
    controls = {
        "k_top": budget_slider("k_top", 1 if is_the_example else own.k_top),
        "k_att": budget_slider("k_att", own.k_att),
        "k_trunc": budget_slider("k_trunc", own.k_trunc),
        "mental_updates": toggle("mental updates", own.mental_updates),
        "output_step": hidden(SHORT_DELAY + 17 if is_the_example else time, stored=range(1, time + 1)[-10:]),
        "hops": choice("draw the gradient up to", by_label(HOPS), 3 if is_the_example else 4),
        "walks": toggle("compare with walking", True),
    }
    presets: Presets = {
        "Paper's diagram": {"k_top": 3, "k_att": 2, "k_trunc": 2},
        "Paper's copying run": {"k_top": 5, "k_att": 2, "k_trunc": 5},
        "Smallest budgets": {"k_top": 1, "k_trunc": 1},
    }
    few = [1, 2, 3, 5]
    stored = Stored(
        values={"k_top": few, "k_att": few, "k_trunc": [*few, 10]},
        groups=[("k_top", "k_att", "k_trunc", "mental_updates"), ("output_step", "hops")],
    )
    return Explorer(Paths(subject).figure, controls, presets, "Click a step to follow its output.", stored=stored)
