"""The explorer of the paths that one output's gradient takes."""

from functools import lru_cache
from typing import Any

import plotly.graph_objects as go
import torch
from torch import Tensor

from teachkit import sab
from teachkit.explorers.explorer import Explorer, Presets, Values, choice, registered, slider, toggle
from teachkit.explorers.picture import Click
from teachkit.explorers.sab.subject import SHORT_DELAY, Subject, budget_slider, subject_of
from teachkit.plots import theme
from teachkit.plots.sab.paths import Hop, Traces, paths_figure
from teachkit.sab import credit

HOPS = {
    "1. the read": Hop.READ,
    "2. the jump": Hop.JUMP,
    "3. the local steps": Hop.LOCAL,
    "4. the onward reads": Hop.ONWARD,
}


def input_labels(x: Tensor) -> list[str]:
    """A label for each step of a one-hot sequence, and none for any other."""
    is_one_hot = x.shape[1] > 1 and ((x == 0) | (x == 1)).all() and (x.sum(1) == 1).all()
    if not is_one_hot:
        return []
    symbols = x.argmax(1).tolist()
    marker_at = len(x) - sab.Copying.SYMBOLS - 1
    is_copying = marker_at > 0 and symbols[marker_at:] == [sab.Copying.MARKER] + [0] * sab.Copying.SYMBOLS
    names = {0: "·", sab.Copying.MARKER: "go"} if is_copying else {}
    return [names.get(symbol, str(symbol)) for symbol in symbols]


class Paths:
    """Draws the gradient paths of one subject. It keeps its traces, since most controls change only some of them."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        with torch.no_grad():
            outputs = subject.model(subject.x[None]).outputs[0]  # [time, output_size]
        self.answers = outputs.argmax(-1).tolist()  # the output that is followed at each step
        self.trace = lru_cache(64)(self.trace_anew)

    def trace_anew(self, output_step: int, **settings: Any) -> credit.Trace:
        answer = self.answers[output_step - 1]
        return credit.trace(self.subject.model, self.subject.x, output_step, answer, **settings)

    def figure(
        self, output_step: int, hops: int, k_top: int, k_att: int, k_trunc: int, mental_updates: bool
    ) -> go.Figure:
        cuts = k_trunc or None
        never = len(self.subject.x) + 1  # a k_att at which nothing is stored, which leaves a plain LSTM
        traces = Traces(
            sab=self.trace(output_step, k_top=k_top or None, k_att=k_att, k_trunc=cuts, mental_updates=mental_updates),
            truncated=self.trace(output_step, k_att=never, k_trunc=cuts),
            full=self.trace(output_step, k_att=never, k_trunc=None),
        )
        stamp = theme.measured(
            f"{self.subject.name}. Credit is the size of the answer's gradient with respect to a step's input. "
            "BPTT uses the same cell with no memory."
        )
        return paths_figure(traces, input_labels(self.subject.x), stamp, Hop(hops))


@registered
def gradient_paths(model: sab.SAB | None = None, x: Tensor | None = None) -> Explorer:
    """Where one output's credit goes, in any SAB. x is one sequence, [time, input_size]."""
    subject = subject_of(model, x)
    time = len(subject.x)
    own = subject.model

    def on_click(click: Click) -> Values:
        return {} if click.trace == "edges" else {"output_step": min(max(round(click.x), 1), time)}

    is_the_example = model is None and x is None
    controls = {
        "k_top": budget_slider("k_top", 3 if model is None else own.k_top),
        "k_att": budget_slider("k_att", own.k_att),
        "k_trunc": budget_slider("k_trunc", 3 if model is None else own.k_trunc),
        "mental_updates": toggle("mental updates", own.mental_updates),
        "output_step": slider("output step", range(1, time + 1), SHORT_DELAY + 17 if is_the_example else time, 412),
        "hops": choice("show up to", [(name, int(hop)) for name, hop in HOPS.items()], int(Hop.ONWARD)),
    }
    presets: Presets = {
        "Start from the read": {"hops": int(Hop.READ)},
        "Paper's diagram": {"k_top": 3, "k_att": 2, "k_trunc": 2},
        "Paper's copying run": {"k_top": 5, "k_att": 2, "k_trunc": 5},
        "Smallest budgets": {"k_top": 1, "k_trunc": 1},
    }
    return Explorer(Paths(subject).figure, controls, presets, "Click a step to follow it.", on_click=on_click)
