"""Where a selector's training signal comes from: the four blocks of geometry.py, with their numbers at each stage."""

from itertools import pairwise

import torch
from torch import Tensor

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.sas import geometry

VIEWS = {
    "hard Top-K alone": "With hard Top-K alone, the gradient stops before it reaches the scores",
    "distillation": "Distillation pulls the scores towards dense attention, and never sees a value",
    "SAS in training": "In SAS, the model's own loss reaches the scores through the gates",
    "SAS at inference": "At inference the gates are gone, and only the order of the scores is used",
}
PLACES = (150, 330, 510, 690, 845)  # of the columns
TOP = 40


def column(drawing: Drawing, place: int, name: str, cells: list[str], colour: str = theme.GREY) -> Box:
    """A stage, with a line for each block."""
    head = drawing.box(Box(PLACES[place], TOP, 124 if cells else 90, 46), name, theme.tint(colour, 0.16), size=13)
    for line, cell in enumerate(cells):
        drawing.text(cell, (head.x, 88 + 24 * line), theme.INK if colour == theme.GREY else colour)
    return head


def numbers(values: Tensor, spec: str) -> list[str]:
    return [f"{value:{spec}}".replace("-", "−") if value else "0" for value in values.tolist()]


def method_picture(view: str = "SAS in training") -> Picture:
    scores = torch.tensor(geometry.SCORES, dtype=torch.float64)
    gates = scores.softmax(0)
    outcome = geometry.example(geometry.SCORES, "softmax" if view == "SAS in training" else "hard")
    read = ["read" if weight else "dropped" for weight in outcome.weights.tolist()]
    pull = outcome.pull

    drawing = Drawing(900, 200)
    for line, name in enumerate(
        ["block 1", "block 2", "block 3", "block 4", "" if view == "distillation" else "own block"]
    ):
        drawing.text(name, (0, 88 + 24 * line), theme.GREY, anchor="left")
    stages = [column(drawing, 0, "the selector's<br><b>scores</b>", [f"{score:g}" for score in geometry.SCORES])]
    if view == "distillation":
        target = torch.tensor(geometry.LOGITS[:-1], dtype=torch.float64).softmax(0)
        pull = target - gates
        stages.append(column(drawing, 1, "softmax of<br>the scores", numbers(gates, ".0%")))
        stages.append(column(drawing, 2, "<b>loss:</b> their<br>mismatch", []))
        teacher = column(drawing, 3, "<b>dense attention</b><br>on the history", numbers(target, ".0%"), theme.RIVAL)
        drawing.arrow(teacher.left(), stages[-1].right())
    else:
        if view == "SAS in training":
            stages.append(
                column(
                    drawing, 1, "<b>gates:</b> softmax<br>of the scores", [*numbers(gates, ".2g"), "1"], theme.METHOD
                )
            )
            sums = [
                f"{logit:g} + log {gate:.2g}" for logit, gate in zip(geometry.LOGITS, [*gates.tolist(), 1], strict=True)
            ]
            kept = [total if each == "read" else each for total, each in zip(sums, read, strict=True)]
            stages.append(column(drawing, 2, "<b>logit + log gate</b>,<br>for the best three", kept))
        else:
            stages.append(column(drawing, 2, "<b>Top-K</b><br>keeps three", read))
        stages.append(column(drawing, 3, "<b>attention</b><br>weights", numbers(outcome.weights, ".0%")))
        stages.append(
            column(drawing, 4, "next<br>token" if view == "SAS at inference" else "the model's<br><b>loss</b>", [])
        )

    for number, (before, after) in enumerate(pairwise(stages)):
        drawing.arrow(before.right(-9), after.left(-9))
        if view == "hard Top-K alone" and number == 0:
            drawing.text("✕  no gradient", (after.left()[0] - 8, TOP + 10), theme.WRONG, anchor="right", bold=True)
        elif view != "SAS at inference":
            drawing.arrow(after.left(9), before.right(9), colour=theme.GRADIENT, width=3)
    if view != "SAS at inference":
        for line, cell in enumerate(numbers(pull, "+.2f")):
            drawing.text(cell, (PLACES[0] + 24, 88 + 24 * line), theme.GRADIENT, anchor="left", bold=True)
    subtitle = (
        ""
        if view == "SAS at inference"
        else f"{theme.coloured('Green', theme.GRADIENT)} is the way back, and how training then moves each score."
    )
    return Picture(
        VIEWS[view], [drawing], theme.schematic("the same four blocks, after Fig. 1 of the SAS paper."), subtitle
    )
