"""Where a selector's training signal comes from: the four blocks of geometry.py, with their numbers at each stage."""

from itertools import pairwise

import torch
from torch import Tensor

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.sas import geometry

HARD = "hard Top-K alone"
TRAINING = "SAS in training"
INFERENCE = "SAS at inference"
VIEWS = {
    HARD: "With hard Top-K alone, the gradient stops before it reaches the scores",
    "distillation": "Distillation pulls the scores towards dense attention, and never sees a value",
    TRAINING: "In SAS, the model's own loss reaches the scores through the gates",
    INFERENCE: "At inference the gates are gone, and only the order of the scores is used",
}
PLACES = (150, 330, 510, 690, 845)  # of the columns
TOP = 40


def column(drawing: Drawing, place: int, name: str, cells: list[str], colour: str = theme.GREY) -> Box:
    """A stage, with a line for each block."""
    head = drawing.box(Box(PLACES[place], TOP, 124 if cells else 90, 46), name, theme.tint(colour, 0.16), size=13)
    for line, cell in enumerate(cells):
        drawing.text(cell, (head.x, 88 + 24 * line), theme.INK if colour == theme.GREY else colour)
    return head


def percents(values: Tensor) -> list[str]:
    return [f"{value:.0%}" if value else "0" for value in values.tolist()]


def distilling(drawing: Drawing, gates: Tensor) -> tuple[list[Box], Tensor]:
    """Draws the stages that follow the scores. Returns them, and how training moves each score."""
    target = torch.tensor(geometry.LOGITS[:-1], dtype=torch.float64).softmax(0)
    guess = column(drawing, 1, "softmax of<br>the scores", percents(gates))
    loss = column(drawing, 2, "<b>loss:</b> their<br>mismatch", [])
    teacher = column(drawing, 3, "<b>dense attention</b><br>on the history", percents(target), theme.RIVAL)
    drawing.arrow(teacher.left(), loss.right())
    return [guess, loss], target - gates


def attending(drawing: Drawing, gates: Tensor, view: str) -> tuple[list[Box], Tensor]:
    """The same, for the views that go through attention."""
    outcome = geometry.example(geometry.SCORES, "softmax" if view == TRAINING else "hard")
    drawing.text("own block", (0, 88 + 24 * len(gates)), theme.GREY, anchor="left")
    stages = []
    name = "<b>Top-K</b><br>keeps three"
    cells = ["read"] * len(outcome.weights)
    if view == TRAINING:
        shown = [f"{gate:.2g}" for gate in [*gates.tolist(), 1]]
        stages.append(column(drawing, 1, "<b>gates:</b> softmax<br>of the scores", shown, theme.METHOD))
        name = "<b>logit + log gate</b>,<br>for the best three"
        cells = [f"{logit:g} + log {gate}" for logit, gate in zip(geometry.LOGITS, shown, strict=True)]
    cells = [cell if weight else "dropped" for cell, weight in zip(cells, outcome.weights, strict=True)]
    stages.append(column(drawing, 2, name, cells))
    stages.append(column(drawing, 3, "<b>attention</b><br>weights", percents(outcome.weights)))
    stages.append(column(drawing, 4, "next<br>token" if view == INFERENCE else "the model's<br><b>loss</b>", []))
    return stages, outcome.pull


def method_picture(view: str = TRAINING) -> Picture:
    gates = torch.tensor(geometry.SCORES, dtype=torch.float64).softmax(0)
    drawing = Drawing(900, 200)
    scores = column(drawing, 0, "the selector's<br><b>scores</b>", [f"{score:g}" for score in geometry.SCORES])
    stages, pulls = distilling(drawing, gates) if view == "distillation" else attending(drawing, gates, view)
    learns = view != INFERENCE
    for before, after in pairwise([scores, *stages]):
        drawing.arrow(before.right(-9), after.left(-9))
        if view == HARD and before is scores:
            drawing.text("✕  no gradient", (after.left()[0] - 8, TOP + 10), theme.WRONG, anchor="right", bold=True)
        elif learns:
            drawing.arrow(after.left(9), before.right(9), colour=theme.GRADIENT, width=3)
    for block, pull in enumerate(pulls.tolist()):
        y = 88 + 24 * block
        drawing.text(f"block {block + 1}", (0, y), theme.GREY, anchor="left")
        if learns:
            drawing.text(geometry.signed(pull), (scores.x + 24, y), theme.GRADIENT, anchor="left", bold=True)
    key = f"{theme.coloured('Green', theme.GRADIENT)} arrows are the gradient. The green numbers move the scores."
    stamp = theme.schematic("the same four blocks, after Fig. 1 of the SAS paper.")
    return Picture(VIEWS[view], [drawing], stamp, key if learns else "")
