"""From scores to gates, and from gates to attention."""

from collections.abc import Sequence

import plotly.graph_objects as go
import torch

from teachkit import sas
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.sas.gradients import Blocks, by_block, one_query
from teachkit.plots.theme import axis

SOFTMAX = "softmax gates (SAS in training)"
RAW = "raw scores added to the logits"
UNGATED = "no gates (SAS after training)"
GATES = {SOFTMAX: "softmax", RAW: "raw", UNGATED: None}
COLOURS = {SOFTMAX: theme.TEAL, RAW: theme.GOLD, UNGATED: theme.GREY, "scores": theme.BLUE, "gates": theme.BLUE}
ROOMY = 4  # the most blocks for which every bar has room for its number


def gate_figure(scores: Sequence[float], top_k: int) -> go.Figure:
    """One query's attention, when each block is one token and every q·k is the same."""
    zeros = [0.0] * len(scores)
    attention = {name: one_query(Blocks(scores, zeros, zeros), top_k, gate).weights for name, gate in GATES.items()}
    gates = sas.softmax_gate(torch.tensor(scores, dtype=torch.float64), top_k)
    weights = {name: by_block(each, with_own=True) for name, each in attention.items()}
    across = axis("block")
    blocks = across | {"type": "category", "range": [-0.5, len(scores) - 0.5], "showgrid": False}
    levels = {"range": [min(-1, *scores) - 0.5, max(3, *scores) + 1]}
    share = {"range": [0, 1.12]}
    percent = share | {"tickformat": ".0%"}
    charts = [
        Chart("Scores (blue: chosen)", {"scores": by_block(scores)}, "line", x=blocks, y=levels),
        Chart("Gates = softmax(scores)", {"gates": by_block(gates)}, x=across, y=share, digits=".2~f"),
        Chart("Attention", weights, x=across, y=percent, digits=".0%" if len(scores) <= ROOMY else None, width=2.6),
    ]
    own = {name: f"{float(each[-1]):.0%}" for name, each in attention.items()}
    figure = side_by_side(
        charts,
        f"The query's own block gets {own[SOFTMAX]} of the attention with gates, and {own[RAW]} with raw scores",
        theme.schematic("the scores that you chose. Each block is one token, and every q·k is the same."),
        colours=COLOURS,
        margin={"l": 44, "t": 92, "b": 70},
        bargap=0.1,
    )
    shades = [theme.BLUE if weight else theme.LIGHT for weight in attention[UNGATED][:-1]]
    for trace in figure.data[:2]:
        trace.update(marker_color=shades, showlegend=False)
    figure.data[0].update(mode="markers+text", marker_size=13, texttemplate="%{y:.1~f}", textposition="top center")
    return figure
