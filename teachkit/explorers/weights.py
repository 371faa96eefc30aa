"""Explorers of how scores become weights."""

from typing import Any

import ipywidgets as widgets
import plotly.graph_objects as go

from teachkit.explorers.explorer import Explorer, Presets, choice, registered, slider
from teachkit.plots.gradients import HARD, both_papers_figure, gradient_figure
from teachkit.plots.weights import gate_figure, threshold_figure
from teachkit.sas.ablations import GATES

MOST = 6


def setting(*scores: float) -> dict[str, float]:
    return {"count": len(scores)} | {f"score_{i}": score for i, score in enumerate(scores, 1)}


def score_controls(things: str, *scores: float) -> dict[str, widgets.ValueWidget]:
    """How many scores there are, and a slider for each. Those beyond the count are greyed out."""
    count, values = slider(things, range(1, MOST + 1), len(scores)), [*scores, *[-1] * MOST]
    levels = [(f"{half / 2:g}", half / 2) for half in range(-6, 13)]
    sliders = {f"score_{i}": slider(f"score {i}", levels, values[i - 1]) for i in range(1, MOST + 1)}
    for i, control in enumerate(sliders.values()):
        widgets.dlink((count, "value"), (control, "disabled"), lambda shown, i=i: i >= shown)
    return sliders | {"count": count}


def chosen(count: int, **sliders: float) -> list[float]:
    return list(sliders.values())[:count]


@registered
def threshold() -> Explorer:
    def plot(k_top: int, **scores: Any) -> go.Figure:
        return threshold_figure(chosen(**scores), k_top)

    presets: Presets = {
        "k_top = 1": {"k_top": 1},
        "Tie at the threshold": setting(4, 3, 1, 1) | {"k_top": 3},
        "All tied": setting(2, 2, 2, 2),
        "Too few memories": setting(4, 3, 1) | {"k_top": 5},
        "Nearly tied": setting(1.5, 1.5, 1, 0),
    }
    return Explorer(
        plot, score_controls("memories", 4, 3, 1, 0) | {"k_top": slider("k_top", range(1, MOST + 1), 2)}, presets
    )


@registered
def gates() -> Explorer:
    def plot(top_k: int, shift: int, **scores: Any) -> go.Figure:
        return gate_figure([score + shift for score in chosen(**scores)], top_k)

    controls = {"top_k": slider("top_k", range(1, MOST + 1), 2), "shift": slider("add to all", range(-4, 5), 0)}
    presets: Presets = {"SAB's example": setting(4, 3, 1, 0), "Raise every score": {"shift": 3}}
    return Explorer(plot, score_controls("blocks", 0, 0) | controls, presets)


@registered
def gate_gradients() -> Explorer:
    controls = {
        "gate": choice("gate", [HARD, *GATES], HARD),
        "scope": choice("scope", ["sparse", "full"], "sparse"),
        "top_k": slider("top_k", range(1, 5), 2),
        "logit": slider("block 4's q·k", range(-4, 13), 0),
    }
    presets: Presets = {
        "SAS": {"gate": "softmax"},
        "Full scope": {"gate": "softmax", "scope": "full"},
        "Outer gate": {"gate": "outer", "scope": "full"},
        "Straight-through blows up": {"gate": "straight-through", "scope": "full", "logit": 10},
    }
    return Explorer(gradient_figure, controls, presets)


@registered
def both_papers() -> Explorer:
    def plot(k: int, **scores: Any) -> go.Figure:
        return both_papers_figure(chosen(**scores), k)

    controls = score_controls("scores", 3, 2.5, 2, 1.5, 1) | {"k": slider("k", range(1, MOST + 1), 2)}
    return Explorer(plot, controls, {"k = 1": {"k": 1}, "All tied": setting(2, 2, 2, 2, 2)})
