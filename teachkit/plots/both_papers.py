"""The same five scores through SAB's threshold and through SAS's gates."""

from collections.abc import Sequence

import torch

from teachkit import sab
from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.sas.geometry import Outcome, one_query

VALUES = torch.tensor([1.0, 0.25, 2.0, -1.0, 0.5, 0.0], dtype=torch.float64)  # the last is SAS's own block's
SOURCE = "the output's gradients, when the pieces' values are 1, 0.25, 2, −1 and 0.5, and the own block's is 0."


def with_sab(scores: Sequence[float], k: int) -> Outcome:
    leaves = torch.tensor(scores, dtype=torch.float64, requires_grad=True)
    weights = sab.threshold_weights(leaves, k)
    output = weights @ VALUES[:-1]
    (gradient,) = torch.autograd.grad(output, leaves)
    return Outcome(weights.detach(), output.detach(), gradient.round(decimals=12) + 0)


def with_sas(scores: Sequence[float], k: int) -> Outcome:
    return one_query(scores, "softmax", "sparse", k, [0] * len(VALUES), VALUES[:, None], torch.ones(1).double())


def columns(heading: str, scores: Sequence[float], outcome: Outcome, threshold: float | None) -> Drawing:
    """A bar for each score. What decides its weight is coloured: all of it, or its part above the threshold."""
    drawing = Drawing(450, 225, heading)
    foot, scale = 155, 38
    drawing.text("score", (0, 130), theme.GREY, anchor="left")
    drawing.text("weight", (0, 178), theme.METHOD, anchor="left")
    drawing.text("gradient", (0, 205), theme.GRADIENT, anchor="left")
    for piece, score in enumerate(scores):
        x = 105 + 62 * piece
        weight, gradient = float(outcome.weights[piece]), float(outcome.pull[piece])
        bar = drawing.box(Box(x, foot - scale * score / 2, 36, scale * score), fill=theme.LIGHT, radius=0)
        if weight:
            height = scale * (score - (threshold or 0))
            drawing.box(Box(x, bar.top()[1] + height / 2, 36, height), fill=theme.METHOD, radius=0)
        drawing.text(f"{score:g}", (x, foot - 11), theme.PAPER if weight and threshold is None else theme.INK)
        drawing.text(f"{weight:.0%}" if weight else "–", (x, 178), theme.METHOD, bold=True)
        drawing.text(f"{gradient:+.2f}".replace("-", "−") if gradient else "–", (x, 205), theme.GRADIENT, bold=True)
    if threshold is None:
        drawing.text(f"own block<br>takes the<br>other {outcome.weights[-1]:.0%}", (385, 160), theme.GREY, 13, "left")
    else:
        drawing.line((80, foot - scale * threshold), (380, foot - scale * threshold), colour=theme.INK, dash="dot")
        drawing.text("threshold", (385, foot - scale * threshold), anchor="left", size=13)
    return drawing


def both_papers_picture(score_3: float, k: int) -> Picture:
    """`k` is SAB's k_top and SAS's top_k."""
    scores = [3, 2.5, score_3, 1.5, 1]
    outcomes = {"SAB": with_sab(scores, k), "SAS": with_sas(scores, k)}
    panels = [
        columns("<b>SAB</b> measures a score against the best loser", scores, outcomes["SAB"], sorted(scores)[-k - 1]),
        columns("<b>SAS</b> measures it against all the scores", scores, outcomes["SAS"], None),
    ]
    under_sab, under_sas = (int(each.pull.count_nonzero()) for each in outcomes.values())
    title = f"Of five scores, {under_sab} get a gradient under SAB, and {under_sas} under SAS"
    return Picture(title, panels, theme.schematic(SOURCE), "A score has a gradient if nudging it changes any weight.")
