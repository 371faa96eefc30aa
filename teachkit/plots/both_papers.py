"""The same scores through SAB's threshold and through SAS's gates."""

from collections.abc import Sequence

import plotly.graph_objects as go
import torch

from teachkit import sab
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.sas.gradients import Blocks, Outcome, by_block, one_query
from teachkit.plots.theme import axis

VALUES = (1.0, 0.25, -1.0, 2.0, 0.5, -0.5)


def through_the_threshold(scores: Sequence[float], values: Sequence[float], k_top: int) -> Outcome:
    leaves = torch.tensor(scores, dtype=torch.float64, requires_grad=True)
    weights = sab.threshold_weights(leaves, k_top)
    (gradient,) = torch.autograd.grad(weights @ torch.tensor(values, dtype=torch.float64), leaves)
    return Outcome(weights.detach(), gradient.round(decimals=12) + 0)


def both_papers_figure(scores: Sequence[float], k: int) -> go.Figure:
    """`k` is SAB's k_top and SAS's top_k."""
    count = len(scores)
    values = VALUES[:count]
    with_sab = through_the_threshold(scores, values, k)
    with_sas = one_query(Blocks(scores, [0] * count, values), k, "softmax")

    def counts(outcome: Outcome) -> str:
        trained = theme.count(int(outcome.gradient.count_nonzero()), "score", "scores")
        return f"reads {int(outcome.weights[:count].count_nonzero())} and trains {trained}"

    weights = {"SAB": by_block(with_sab.weights), "SAS": by_block(with_sas.weights, with_own=True)}
    gradients = {"SAB": by_block(with_sab.gradient), "SAS": by_block(with_sas.gradient)}
    across = axis("memory or block")
    charts = [
        Chart("What is read", weights, x=across, y=axis("weight", range=[0, 1.1]), digits=".2~f"),
        Chart("Which scores get gradient", gradients, x=across, y=axis("∂output/∂score"), digits=".3~f"),
    ]
    listed = ", ".join(f"{value:g}" for value in values)
    how = f"the scores that you chose. The output is Σ weight × value, for the values {listed}. Every q·k is the same."
    title = f"Out of {count}, SAB {counts(with_sab)}. SAS {counts(with_sas)}"
    return side_by_side(charts, title, theme.schematic(how), margin={"t": 92, "b": 70}, bargap=0.1)
