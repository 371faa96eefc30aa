"""Who gets gradient: one query with a token in each block, through the package's functions and autograd."""

from collections.abc import Sequence
from functools import partial

import plotly.graph_objects as go
import torch
from torch import Tensor

from teachkit import sab, sas
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import axis

VALUES = (1.0, 0.25, -1.0, 2.0, 0.5, -0.5)  # of the history blocks; the query's own block holds 0
HARD = "none (hard Top-K)"


def one_query(
    scores: Sequence[float], logits: Sequence[float], top_k: int, gate: str, scope: str
) -> tuple[Tensor, Tensor]:
    """The weight on each block and then on the own block; and ∂o/∂s for the output o = Σ weight × value."""
    time = len(scores) + 1
    s = torch.tensor([*scores, 0], dtype=torch.float64, requires_grad=True)
    v = torch.eye(time, dtype=torch.float64)[None, None]  # so that the output is the attention itself
    q = torch.tensor([*logits, 0], dtype=torch.float64).view(1, 1, 1, time) * time**0.5
    arguments = (q, v, v, s.view(1, 1, 1, time), 1, top_k, "reference")
    attention = sas.sparse_attention if gate == HARD else partial(sas.ablated_attention, gate=gate, scope=scope)
    weights = attention(*arguments)[0, 0, 0]
    output = weights @ torch.tensor([*VALUES[: time - 1], 0], dtype=torch.float64) + 0 * s.sum()
    return weights.detach(), torch.autograd.grad(output, s)[0][:-1].round(decimals=12) + 0


def by_block(values: Tensor) -> dict[str, float]:
    return {str(block): value for block, value in enumerate(values.tolist(), 1)}


def gradient_figure(gate: str, scope: str, top_k: int, logit: float) -> go.Figure:
    """Block 4 has the lowest score and the highest value. `logit` is its q·k."""
    scores = (1.5, 1.0, 0.5, 0.0)
    weights, gradient = one_query(scores, (0, 0, 0, logit), top_k, gate, scope)
    attention = by_block(weights[:-1]) | {"own": float(weights[-1])}
    finding = f"Block 4 holds the best value, and its score's gradient is {gradient[3]:+.3g}"
    given = {"score s": by_block(torch.tensor(scores)), "value v": by_block(torch.tensor(VALUES[:4]))}
    chart = partial(Chart, x=axis("block"))
    charts = [
        chart("Given", given, digits=".2~f"),
        chart("Forward: the weight on each value", {"weight": attention}, y={"range": [0, 1]}, digits=".2f"),
        chart("Backward: ∂o/∂s", {"gradient": by_block(gradient)}, digits=".2g"),
    ]
    title = finding if gradient.any() else "No score gets any gradient, so the selector cannot learn"
    how = "one token in each block; q·k is 0 but for block 4. The aim is a larger output o. By autograd."
    return side_by_side(charts, title, theme.schematic(how))


def both_papers_figure(scores: Sequence[float], k: int) -> go.Figure:
    s = torch.tensor(scores, dtype=torch.float64, requires_grad=True)
    alpha = sab.threshold_weights(s, k)
    d_sab = torch.autograd.grad(alpha @ torch.tensor(VALUES[: len(s)]).double(), s)[0].round(decimals=12) + 0
    weights, d_sas = one_query(scores, [0] * len(s), k, "softmax", "sparse")
    counts = [
        f"{int(w.count_nonzero())} and trains {int(d.count_nonzero())}"
        for w, d in ((alpha, d_sab), (weights[:-1], d_sas))
    ]
    read = {"SAB": by_block(alpha), "SAS": by_block(weights[:-1]) | {"own": float(weights[-1])}}
    trained = {"SAB": by_block(d_sab), "SAS": by_block(d_sas)}
    charts = [
        Chart("What is read", read, x=axis("memory or block"), y=axis("weight", range=[0, 1.1]), digits=".2~f"),
        Chart("Who gets gradient", trained, x=axis("score"), y=axis("∂o/∂score"), digits=".2~g"),
    ]
    how = f"scores that you chose; values {', '.join(map(str, VALUES[: len(s)]))}; equal logits. By autograd."
    title = f"Of {len(s)} scores, SAB reads {counts[0]}; SAS reads {counts[1]}"
    return side_by_side(charts, title, theme.schematic(how))
