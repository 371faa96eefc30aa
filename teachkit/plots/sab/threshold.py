"""From scores to read weights: scores stand on the threshold like posts in water, and what shows is the weight."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from teachkit import sab
from teachkit.plots import Box, Drawing, Picture, lines, theme
from teachkit.plots.sab.step import signed
from teachkit.plots.sab.tape import shade
from teachkit.sab.weights import threshold

RULES = {"SAB's threshold": (sab.threshold_weights, theme.METHOD), "top-k softmax": (sab.top_k_softmax, theme.INK)}
LEAP = 0.1  # a change of weight, between neighbouring points of a curve
KEY = "The dots are scores, and the hollow one sets the threshold."
MARGIN = 84  # pixels, for the names of the rows
TOP = 50  # where the highest score stands
BOTTOM = 170


class Scored(NamedTuple):
    names: Sequence[str]
    scores: Tensor  # [memories]
    weights: Tensor  # [memories]
    k_top: int
    slopes: Tensor | None = None  # [memories]: the gradient that each score gets


def scores_drawing(scored: Scored, width: int, span: tuple[float, float], digits: int) -> Drawing:
    """`span` has the scores at the bottom and at the top, and `digits` says how a score is rounded."""
    rows = ["memory", "excess", "weight"] + ["gradient"] * (scored.slopes is not None)
    ys = {name: 222 + 28 * number for number, name in enumerate(rows)}
    drawing = Drawing(width, ys[rows[-1]] + 14)
    low, high = span
    pitch = (width - MARGIN) / len(scored.scores)
    tau, setter = (each.item() for each in threshold(scored.scores, scored.k_top))

    def height(score: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (score - low) / (high - low)

    level = height(tau)
    drawing.box(Box((width + MARGIN) / 2, (level + 205) / 2, width - MARGIN, 205 - level), radius=0)
    drawing.line((MARGIN, level), (width, level), colour=theme.INK, dash="dash", width=1.2)
    drawing.text("threshold", (0, level), anchor="left", bold=True)
    for name in rows:
        drawing.text(name, (0, ys[name]), theme.GREY, anchor="left")
    for memory, (score, weight) in enumerate(zip(scored.scores.tolist(), scored.weights.tolist(), strict=True)):
        x = MARGIN + pitch * (memory + 0.5)
        y = height(score)
        if score > tau:
            drawing.box(Box(x, (y + level) / 2, 20, level - y), fill=theme.tint(theme.METHOD, 0.45), radius=0)
        fill = theme.METHOD if score > tau else theme.PAPER if memory == setter else theme.GREY
        drawing.disc((x, y), 6, fill=fill, border=theme.INK if memory == setter else None, width=2)
        fill, ink = shade(weight)
        drawing.text(scored.names[memory], (x, ys["memory"]), bold=True)
        drawing.text(signed(score - tau, digits) if score > tau else "0", (x, ys["excess"]), size=13)
        cell = Box(x, ys["weight"], min(pitch - 4, 60), 24)
        drawing.box(cell, f"{weight:.2f}" if weight else "0", fill=fill, ink=ink, size=13, bold=True)
        if scored.slopes is None:
            drawing.text(signed(score, digits), (x, y + (-17 if score >= tau else 17)), size=13)
        else:
            drawing.text(signed(score, digits), (x - 14, y - 10), size=13, anchor="right")
            draw_slope(drawing, scored.slopes, memory, (x + 20, y), ys["gradient"])
    return drawing


def draw_slope(drawing: Drawing, slopes: Tensor, memory: int, at: tuple[float, float], row: float) -> None:
    slope = float(slopes[memory])
    x, y = at
    colour = theme.GRADIENT if slope else theme.GREY
    drawing.text(f"{slope:+.2g}".replace("-", "−") if slope else "0", (x - 20, row), colour, 13, bold=bool(slope))
    if slope:
        length = 16 + 28 * abs(slope) / float(slopes.abs().max())
        drawing.arrow(at, (x, y - length if slope > 0 else y + length), colour=theme.GRADIENT, width=2.5)


def finding(scored: Scored) -> str:
    read = int(scored.weights.count_nonzero())
    if read == 0:
        return "No score stands above the threshold, so nothing is read"
    reads = f"{read} of {len(scored.scores)} memories {'is' if read == 1 else 'are'} read"
    if scored.slopes is None:
        return reads if read == len(scored.scores) else f"{reads}, and the rest have a weight of exactly 0"
    trained = int(scored.slopes.count_nonzero())
    return f"{reads}, and {f'{trained} scores get' if trained else 'no score gets'} a gradient"


def threshold_picture(scores: Sequence[float], k_top: int, with_gradient: bool) -> Picture:
    """Made-up scores. The gradient is that of the first memory's weight."""
    values = torch.tensor(scores, dtype=torch.float64, requires_grad=True)
    weights = sab.threshold_weights(values, k_top)
    slopes = torch.autograd.grad(weights[0], values)[0].round(decimals=9) if with_gradient else None
    names = [str(number) for number in range(1, len(scores) + 1)]
    scored = Scored(names, values.detach(), weights.detach(), k_top, slopes)
    wide, narrow = (scores_drawing(scored, width, (min(0, *scores), max(4, *scores)), 1) for width in (700, 360))
    subtitle = KEY
    if slopes is not None and slopes.any():
        subtitle = "Each arrow is a way to give memory 1 more weight. Moving the hollow dot moves the threshold."
    stamp = theme.schematic(f"made-up scores, with k_top {k_top}. Gradients are those of memory 1's weight.")
    return Picture(finding(scored), [wide], stamp, subtitle, narrow=[narrow])


def real_picture(scored: Scored, stamp: str) -> Picture:
    span = (float(scored.scores.min()), float(scored.scores.max()))
    width = min(924, MARGIN + 90 * len(scored.scores))
    return Picture(finding(scored), [scores_drawing(scored, width, span, digits=3)], stamp, KEY)


def overtaking_picture(scores: Sequence[float], k_top: int) -> Picture:
    """The weights under the two sparse rules, as the third score rises."""
    sweep = torch.linspace(0, 4, 201, dtype=torch.float64)
    values = torch.tensor(scores, dtype=torch.float64).repeat(len(sweep), 1)
    values[:, 2] = sweep + 1e-9  # [points, memories], with no exact ties
    charts = []
    jumps = []
    for rule, (weigh, colour) in RULES.items():
        weights = weigh(values, k_top)
        series = {f"memory {i + 1}": dict(zip(sweep.tolist(), weights[:, i].tolist(), strict=True)) for i in (1, 2)}
        colours = dict.fromkeys(series, colour)
        axes = theme.axis("score of memory 3"), theme.axis("weight", range=[-0.03, 0.6])
        charts.append(lines(rule, series, colours, *axes, dashes={"memory 3": "dot"}, height=190))
        jumps.append(float(weights.diff(dim=0).abs().max()))
    ours, theirs = ("leap" if jump > LEAP else "slide" for jump in jumps)
    title = f"When two memories change places, SAB's weights {ours}, and those of top-k softmax {theirs}"
    held = ", ".join(f"score {number} at {score:g}" for number, score in enumerate(scores, 1) if number != 3)
    subtitle = "Memory 3's score rises, and the others stay. A gradient can follow a slide, but it cannot see a leap."
    return Picture(title, charts, theme.schematic(f"k_top {k_top}, {held}."), subtitle)
