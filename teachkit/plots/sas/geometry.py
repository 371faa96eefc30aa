"""Attention as geometry: values are points, the output is their centre of mass, and the loss is an arrow.

One query has four blocks of one token in its history. The weights and gradients are the package's own.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from teachkit import sas
from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.drawing import Point
from teachkit.plots.sab.tape import percent
from teachkit.sas.baselines import distillation_loss

Gate = str | Callable[[Tensor, int], Tensor]  # "hard", "distillation", one of sas.GATES, or a gate function

NAMES = ("block 1", "block 2", "block 3", "block 4", "own block")
SCORES = (2.0, 1.5, 1.0, 0.0)
LEVELS = [half / 2 for half in range(7)]  # of a score that is dragged
LOGITS = (1.0, 2.0, 1.0, 0.0, 0.0)  # block 2 draws the most attention. The last is the own block's.
VALUES = ((0.7, 2.4), (1.7, 0.45), (4.8, 2.95), (6.1, 0.7), (2.2, 2.95))
USELESS = (0.3, 1.1)  # another value for block 4
WANTED = torch.tensor([0.96, 0.28], dtype=torch.float64)  # the loss falls by 1 for each unit that the output moves so
GATE_NAMES = {"hard": "hard Top-K", "softmax": "SAS's gates, which multiply the weights"}
DISCS = "Each block's value, as a point. A disc's area is its attention weight."
MADE_UP = "made-up values and logits. Block 2 has the largest logit, so it draws the most attention."
SCALE = 68  # pixels for a unit
WIDTH, HEIGHT = 525, 300


class Outcome(NamedTuple):
    weights: Tensor  # on each block, and then on the query's own
    output: Tensor
    pull: Tensor  # minus the loss's gradient: how training moves each score


def one_query(
    scores: Sequence[float], gate: Gate, scope: str, top_k: int, logits: Sequence[float], values: Tensor, wanted: Tensor
) -> Outcome:
    """With one-hot keys the query's entries are the logits, and with one-hot values the output is the weights."""
    time = len(scores) + 1
    leaves = torch.tensor([*scores, 0], dtype=torch.float64, requires_grad=True)
    one_hot = torch.eye(time, dtype=torch.float64)[None, None]  # [batch, heads, time, dim]
    q = torch.tensor(logits, dtype=torch.float64).view(1, 1, 1, time) * time**0.5
    as_scores = leaves.view(1, 1, 1, time)
    arguments = (q, one_hot, one_hot, as_scores, 1, time if gate == "distillation" else top_k, "reference")
    if gate in ("hard", "distillation"):
        weights = sas.sparse_attention(*arguments).flatten()
    else:
        weights = sas.ablated_attention(*arguments, gate=gate, scope=scope).flatten()
    output = weights @ values
    loss = -output @ wanted + 0 * leaves.sum()  # "0 *" gives a gradient of 0 where there is no path
    if gate == "distillation":
        loss = distillation_loss(as_scores, q, one_hot, block_size=1, backend="reference").sum()
    (pull,) = torch.autograd.grad(-loss, leaves)
    return Outcome(weights.detach(), output.detach(), pull[:-1].round(decimals=12) + 0)


def values_with(is_useful: bool) -> Tensor:
    values = torch.tensor(VALUES, dtype=torch.float64)
    if not is_useful:
        values[3] = torch.tensor(USELESS)
    return values


def example(scores: Sequence[float], gate: Gate, scope: str = "sparse", top_k: int = 3, useful: bool = True) -> Outcome:
    return one_query(scores, gate, scope, top_k, LOGITS, values_with(useful), WANTED)


def signed(pull: float) -> str:
    return f"{pull:+.2f}".replace("-", "−") if pull else "0"


def on_the_page(value: Tensor) -> Point:
    return 45 + SCALE * float(value[0]), HEIGHT - 45 - SCALE * float(value[1])


def plane(outcome: Outcome, values: Tensor, is_outer: bool, with_loss: bool, heading: str = "") -> Drawing:
    drawing = Drawing(WIDTH, HEIGHT, heading)
    output = on_the_page(outcome.output)
    origin = on_the_page(0 * outcome.output)
    if with_loss:
        x, y = origin if is_outer else output  # an outer gate compares a value with nothing, and not with the output
        slant = float(WANTED[1] / WANTED[0])
        top, bottom = x - slant * y, x + slant * (HEIGHT - y)
        corner = [(top, 0.0)] if top >= 0 else [(0.0, -top / slant), (0.0, 0.0)]
        drawing.polygon(*corner, (WIDTH, 0), (WIDTH, HEIGHT), (bottom, HEIGHT), fill=theme.tint(theme.GRADIENT, 0.09))
        words = f"values in the green are better than {'zero' if is_outer else 'the output'}"
        drawing.text(words, (WIDTH - 8, HEIGHT - 12), theme.GRADIENT, 13, "right")
    masses = [(on_the_page(value), float(weight)) for value, weight in zip(values, outcome.weights, strict=True)]
    names = list(NAMES)
    if is_outer:
        masses.append((origin, 1 - float(outcome.weights.sum())))
        names.append("lost weight, with value 0:")
    for at, weight in masses:
        if weight > 0:
            drawing.line(at, output, colour=theme.LIGHT, width=1 + 5 * weight)
    for name, (at, weight) in zip(names, masses, strict=True):
        radius = max(4.0, 34 * weight**0.5) if weight else 10
        colour = theme.METHOD if name.startswith("block") and weight else theme.GREY
        drawing.disc(at, radius, fill=colour if weight else None, border=colour, dash="solid" if weight else "dot")
        side = -1 if at[1] < output[1] else 1  # the label stands away from the output
        label = f"<b>{name}</b> {percent(weight) if weight else 'is dropped'}"
        drawing.text(label, (min(max(at[0], 4 * len(name) + 20), WIDTH - 65), at[1] + side * (radius + 10)), colour)
    if with_loss:
        tip = on_the_page(outcome.output + 1.6 * WANTED)
        drawing.arrow(output, tip, colour=theme.GRADIENT, width=3.5)
        drawing.text("the loss wants this way", (tip[0] + 8, tip[1] + 2), theme.GRADIENT, 14, "left", bold=True)
    drawing.disc(output, 7, fill=theme.INK, border=theme.PAPER)
    drawing.text("output", (output[0] - 12, output[1] + (-14 if is_outer else 2)), anchor="right", bold=True)
    return drawing


def tracks(scores: Sequence[float], gate: Gate, outcome: Outcome, with_loss: bool) -> Drawing:
    """A slider for each score, with an arrow for what training does to it."""
    drawing = Drawing(290, HEIGHT)
    drawing.text("The selector's score for each block. Drag one.", (145, 10), theme.GREY)

    def height_of(score: float) -> float:
        return 222 - 50 * score

    gates = sas.softmax_gate(torch.tensor(scores).double(), len(scores))
    largest = max(0.25, float(outcome.pull.nan_to_num(0).abs().max()))
    for block, (score, pull) in enumerate(zip(scores, outcome.pull.tolist(), strict=True)):
        x, y = 46 + 66 * block, height_of(score)
        drawing.line((x, height_of(LEVELS[0])), (x, height_of(LEVELS[-1])), colour=theme.LIGHT, width=4)
        if with_loss and abs(pull) > 0:
            length = 18 + 32 * abs(pull) / largest
            drawing.arrow((x, y), (x, y - length if pull > 0 else y + length), colour=theme.GRADIENT, width=3)
        if outcome.weights[block] == 0:
            drawing.disc((x, y), 13, str(block + 1), fill=theme.PAPER, border=theme.GREY, ink=theme.GREY, bold=True)
        else:
            drawing.disc((x, y), 13, str(block + 1), fill=theme.METHOD, ink=theme.PAPER, bold=True)
        drawing.text(f"{score:g}", (x + 17, y), theme.GREY, 12, "left")
        if gate == "softmax":
            drawing.text(f"gate<br><b>{gates[block]:.2f}</b>", (x, 42), theme.METHOD, 13)
        if with_loss:
            drawing.text(signed(pull) if pull else "stays", (x, 272), theme.GRADIENT, bold=True)
        for level in LEVELS:
            drawing.target(Box(x, height_of(level), 60, 25), "", **{f"score_{block + 1}": level})
    if with_loss:
        drawing.text("how training moves each score", (145, 291), theme.GRADIENT, 13)
    return drawing


def what_training_does(pull: Tensor, with_lowest: bool = False) -> str:
    if not pull.isfinite().all():
        return "The gradient is not a number, so training would ruin the selector"
    if not pull.any():
        return "Every score's gradient is zero, so the selector learns nothing"
    raised = f"block {int(pull.argmax()) + 1}'s score the most" if pull.max() > 0 else "no score"
    if with_lowest and pull.min() < 0:
        return f"Training raises {raised}, and lowers block {int(pull.argmin()) + 1}'s the most"
    return f"Training raises {raised}"


def outer_picture(scope: str, top_k: int, scores: Sequence[float], useful: bool) -> Picture:
    """The inner gate beside the outer one. A block is marked if only the outer gate raises its score."""
    inner, outer = (example(scores, gate, scope, top_k, useful) for gate in ("softmax", "outer"))
    values = values_with(useful)
    planes = [
        plane(inner, values, False, True, "Inner gate, inside the softmax: weights still sum to 1"),
        plane(outer, values, True, True, "Outer gate, after the softmax: weight is lost"),
    ]
    title = "The outer gate pulls the output towards zero"
    hurts = ((values - inner.output) @ WANTED < 0) & (inner.weights > 0)
    for block in (hurts[:-1] & (inner.pull < 0) & (outer.pull > 0)).nonzero()[:1, 0].tolist():
        title = f"Block {block + 1} has a poor value. The inner gate lowers its score, but the outer gate raises it"
        x, y = on_the_page(values[block])
        for drawing, outcome, verb in zip(planes, (inner, outer), ("▼ falls", "▲ rises"), strict=True):
            words = f"its score {verb} {signed(float(outcome.pull[block]))}"
            drawing.text(words, (x + 30, y + 6), theme.GRADIENT, 15, "left", bold=True)
    subtitle = f"Here {reads(outer, top_k)}. The outer gate loses weight, and even a poor value beats none."
    return Picture(title, planes, theme.schematic(MADE_UP), subtitle)


def reads(outcome: Outcome, top_k: int) -> str:
    return "every block is read" if outcome.weights.all() else f"the top {top_k} blocks are read"


def geometry_picture(
    gate: Gate = "softmax",
    scope: str = "sparse",
    top_k: int = 3,
    scores: Sequence[float] = SCORES,
    useful: bool = True,
    with_loss: bool = True,
) -> Picture:
    """`useful` says whether block 4's value lies where the loss wants the output."""
    if gate == "outer":
        return outer_picture(scope, top_k, scores, useful)
    outcome = example(scores, gate, scope, top_k, useful)
    finding = what_training_does(outcome.pull, with_lowest=callable(gate) and useful)
    title = finding if with_loss else "A gate changes a block's weight"
    name = "your gate" if callable(gate) else GATE_NAMES.get(gate, f"the {gate} gate")
    subtitle = f"With {name}. Here {reads(outcome, top_k)}. The output is the values' centre of mass."
    if gate == "distillation":
        favourite = values_with(useful)[outcome.pull.argmax()]
        title = title.replace("Training", "Distillation")
        title += ", although its value hurts" if (favourite - outcome.output) @ WANTED < 0 else ""
        subtitle = "Distillation pulls the scores towards dense attention's weights, shown here. It sees no values."
    elif gate == "hard" and not outcome.pull.any():
        title = "Scores only pick blocks. A nudge changes no weight, so every gradient is zero"
    elif not useful and outcome.pull.any():
        now, before = (signed(float(each.pull[3])) for each in (outcome, example(scores, gate, scope, top_k)))
        change = "unchanged, since it is never read:" if now == before else f"no longer {before}, but"
        title = f"Block 4's value is now useless. The push on it is {change} {now}"
    points = plane(outcome, values_with(useful), False, with_loss, DISCS)
    points.text("" if useful else "× block 4 was here", on_the_page(values_with(True)[3]), theme.GREY)
    return Picture(title, [points, tracks(scores, gate, outcome, with_loss)], theme.schematic(MADE_UP), subtitle)
