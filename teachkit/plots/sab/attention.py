"""Which memories each step of a sequence reads, for any model and task."""

from collections.abc import Sequence
from typing import NamedTuple

import plotly.graph_objects as go
from torch import Tensor

from teachkit.plots import theme
from teachkit.plots.theme import FRAME, Panel, Part, axis, stroke


class Reads(NamedTuple):
    weights: Tensor  # [time, memories]
    stored_at: Sequence[int]  # the step that stored each memory


def weights_map(panel: Panel, name: str, reads: Reads, first_step: int = 1, **options: object) -> Part:
    """A row for each step that reads, from `first_step` on, and a column for each memory."""
    signed = bool((reads.weights < 0).any())  # a reader's own rule may give any weights
    limit = max([1.0, *reads.weights.abs().amax(0).tolist()])
    return panel.trace(
        "heatmap",
        name=name,
        x=list(reads.stored_at),
        y0=first_step,
        dy=1,
        z=reads.weights.float().numpy(),
        colorscale=theme.SIGNED if signed else theme.SHADES,
        zmin=-limit if signed else 0,
        zmax=limit,
        showscale=False,
        hovertemplate="step %{y} gives weight %{z:.2f}<br>to the memory of step %{x}<extra></extra>",
        **options,
    )


def map_axes(panel: Panel, time: int) -> dict[str, Part]:
    across = axis("step that was stored", range=[0, time + 1], **FRAME)
    return panel.axes(across, axis("step that reads", range=[time + 0.5, 0.5], **FRAME))


def attention_figure(reads: Reads, step: int, stamp: str) -> go.Figure:
    """Every step's weights, and those of one step as bars."""
    time = len(reads.weights)
    weights = reads.weights[step - 1]
    whole = Panel(1, (0, 0.5))
    one = Panel(2, (0.6, 1))
    bars = {"marker": {"color": theme.TEAL}, "showlegend": False}
    hover = "the memory of step %{x}: weight %{y:.3f}<extra></extra>"
    traces = [
        weights_map(whole, "attention", reads),
        one.trace("bar", name="weights", x=list(reads.stored_at), y=weights.tolist(), hovertemplate=hover, **bars),
    ]
    title = f"Step {step} reads nothing"
    if weights.any():
        read = theme.count(int(weights.count_nonzero()), "memory", "memories")
        best = int(weights.argmax())
        title = f"Step {step} reads {read}. The largest weight, {weights[best]:.2f}, is on step {reads.stored_at[best]}"
    return theme.figure(
        traces,
        title,
        stamp,
        height=420,
        margin={"t": 66, "b": 70},
        shapes=[theme.shape("rect", (0, time + 1), (step - 0.5, step + 0.5), stroke(theme.ORANGE, 1.5))],
        annotations=[whole.heading("Every step: more colour is more weight"), one.heading(f"Step {step} alone")],
        **map_axes(whole, time),
        **one.axes(axis("step that was stored", range=[0, time + 1]), axis("weight", rangemode="tozero")),
    )
