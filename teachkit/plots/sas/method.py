"""Where a selector's training signal comes from: the four blocks of geometry.py, with their numbers at each stage."""

from itertools import pairwise

import torch

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.sas import geometry

PLACES = (150, 330, 510, 690, 845)  # of the columns
TOP = 40


def column(drawing: Drawing, place: int, name: str, cells: list[str], colour: str = theme.GREY) -> Box:
    """A stage, with a line for each block."""
    head = drawing.box(Box(PLACES[place], TOP, 124 if cells else 90, 46), name, theme.tint(colour, 0.16), size=13)
    for line, cell in enumerate(cells):
        drawing.text(cell, (head.x, 88 + 24 * line), theme.INK if colour == theme.GREY else colour)
    return head


def method_picture() -> Picture:
    outcome = geometry.example(geometry.SCORES, "softmax")
    weights = outcome.weights.tolist()
    gates = [f"{gate:.2g}" for gate in [*torch.tensor(geometry.SCORES).softmax(0).tolist(), 1]]
    sums = [f"{logit:g} + log {gate}" for logit, gate in zip(geometry.LOGITS, gates, strict=True)]
    kept = [each if weight else "dropped" for each, weight in zip(sums, weights, strict=True)]
    drawing = Drawing(900, 200)
    stages = [
        column(drawing, 0, "the selector's<br><b>scores</b>", [f"{score:g}" for score in geometry.SCORES]),
        column(drawing, 1, "<b>gates:</b> softmax<br>of the scores", gates, theme.METHOD),
        column(drawing, 2, "<b>logit + log gate</b>,<br>for the best three", kept),
        column(drawing, 3, "<b>attention</b><br>weights", [f"{weight:.0%}" for weight in weights]),
        column(drawing, 4, "the model's<br><b>loss</b>", []),
    ]
    for before, after in pairwise(stages):
        drawing.arrow(before.right(-9), after.left(-9))
        drawing.arrow(after.left(9), before.right(9), colour=theme.GRADIENT, width=3)
    for line, name in enumerate(geometry.NAMES):
        drawing.text(name, (0, 88 + 24 * line), theme.GREY, anchor="left")
    for line, pull in enumerate(outcome.pull.tolist()):
        drawing.text(geometry.signed(pull), (PLACES[0] + 24, 88 + 24 * line), theme.GRADIENT, anchor="left", bold=True)
    key = f"{theme.coloured('Green', theme.GRADIENT)} arrows are the gradient. The green numbers move the scores."
    stamp = theme.schematic("four blocks of one token each, after Fig. 1 of the SAS paper.")
    return Picture("In SAS, the model's own loss reaches the scores through the gates", [drawing], stamp, key)
