"""What a block's summary should hold, and how AttnGate makes a score of it. The numbers are made up."""

import math

import torch
from torch import Tensor

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.drawing import Point

KEYS = {
    "A": torch.tensor([[1.1, 0.9], [1.5, 1.3], [0.9, 1.7], [0.5, 1.3]]),
    "B": torch.tensor([[-2.0, -1.5], [-1.5, 0.5], [4.0, -1.0], [-2.5, -1.0]]),
}
COLOURS = {"A": theme.GREY, "B": theme.INK}


def on_the_page(key: Tensor) -> Point:
    return 175 + 58 * float(key[0]), 128 - 58 * float(key[1])


def summaries_picture(angle: int) -> Picture:
    """Two blocks' keys in a plane, and how well each kind of summary guesses a block's best logit."""
    query = torch.tensor([math.cos(math.radians(angle)), math.sin(math.radians(angle))])
    plane = Drawing(450, 260)
    for block, keys in KEYS.items():
        (left, bottom), (right, top) = on_the_page(keys.amin(0)), on_the_page(keys.amax(0))
        extent = Box((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
        plane.box(extent, fill=theme.tint(theme.GREY, 0.08), border=theme.LIGHT, radius=0)
        for key in keys:
            plane.disc(on_the_page(key), 10, block, fill=COLOURS[block], ink=theme.PAPER, size=12, bold=True)
        plane.text("×", on_the_page(keys.mean(0)), COLOURS[block], 20)
    mean = on_the_page(KEYS["B"].mean(0))
    plane.text("B's mean", (mean[0], mean[1] + 16), size=13)
    plane.text("B's maximum and minimum make this box", (right, bottom + 14), theme.GREY, 13, "right")
    x, y = on_the_page(KEYS["A"].mean(0))
    plane.text("× is A's mean", (x + 45, y), size=13, anchor="left")
    x, y = on_the_page(0 * query)
    plane.disc((x, y), 3, fill=theme.DENSE)
    plane.text("(0, 0)", (x - 8, y), theme.DENSE, 12, "right")
    plane.arrow((x, y), on_the_page(1.5 * query), colour=theme.DENSE, width=3)
    plane.text("query", on_the_page(2 * query), theme.DENSE, bold=True)

    logits = {
        "the block's best key": {block: (keys @ query).max() for block, keys in KEYS.items()},
        "the block's mean": {block: keys.mean(0) @ query for block, keys in KEYS.items()},
        "the best corner of its box": {block: (keys * query).amax(0).sum() for block, keys in KEYS.items()},
    }
    winners = [max(each, key=lambda block: each[block]) for each in logits.values()]
    table = Drawing(400, plane.height)
    table.text("The query's dot product with", (0, 50), anchor="left", bold=True)
    for x, block in zip((260, 345), KEYS, strict=True):
        table.text(f"block {block}", (x, 50), COLOURS[block], bold=True)
        for y, (name, each), winner in zip((90, 130, 170), logits.items(), winners, strict=True):
            wins = block == winner
            ink = theme.WRONG if wins and winner != winners[0] else theme.INK
            cell = f"{each[block]:.1f}".replace("-", "−")
            table.box(Box(x, y, 60, 30), cell, fill=None, border=ink if wins else None, ink=ink, bold=wins)
            table.text(name if block == "A" else "", (0, y), anchor="left")
    truth, by_mean, by_box = winners
    title = f"The best key is in block {truth}. The mean says {by_mean}, and the box says {by_box}"
    subtitle = "Each disc is a key. The further it lies in the query's direction, the larger its logit."
    return Picture(title, [plane, table], theme.schematic("two blocks of four keys, each of two numbers."), subtitle)


BLOCK = torch.tensor([[1.0, 0.0], [3.0, -2.0], [2.0, 5.0]])
QUERIES = torch.tensor([[1.0, 0.0], [1.0, 2.0]])
KEY_WEIGHT = torch.tensor([[0.5, 0], [0, 0.5], [0.5, 0], [0, 0.5], [0.5, 0], [0, 0.5]])
QUERY_WEIGHT = torch.tensor([[0.5, 0], [0, 0.5], [0.5, 0], [0, 0.5]])


def grid(drawing: Drawing, numbers: Tensor, x: float, y: float, name: str, colour: str = theme.GREY) -> Box:
    """A matrix, centred on (x, y), under its name."""
    rows, columns = numbers.shape
    whole = drawing.box(Box(x, y, 30 * columns + 4, 19 * rows + 6), fill=theme.tint(colour, 0.16), radius=3)
    for down, line in enumerate(numbers.tolist()):
        for across, number in enumerate(line):
            at = (x + 30 * (across - (columns - 1) / 2), y + 19 * (down - (rows - 1) / 2))
            drawing.text(f"{number:.2g}".replace("-", "−"), at)
    drawing.text(name, (x, whole.top()[1] - 11), theme.INK if colour == theme.GREY else colour, 13, bold=True)
    return whole


def projection(drawing: Drawing, y: float, verb: str, matrices: dict[str, Tensor]) -> Box:
    """One row of AttnGate. `matrices` names its input, what the verb makes of that, the weight and the product."""
    colours = (theme.GREY, theme.GREY, theme.METHOD, theme.GREY)
    start, middle, _, end = (
        grid(drawing, numbers, x, y, name, colour)
        for (name, numbers), x, colour in zip(matrices.items(), (60, 280, 480, 620), colours, strict=True)
    )
    drawing.arrow(start.right(), middle.left())
    drawing.text(verb, ((start.right()[0] + middle.left()[0]) / 2, y - 12), theme.GREY, 13)
    drawing.text("×", (410, y), size=18)
    drawing.text("=", (547, y), size=18)
    return end


def attn_gate_picture() -> Picture:
    """AttnGate's score for one block and one head group."""
    pooled = torch.cat([BLOCK.amax(0), BLOCK.amin(0), BLOCK.mean(0)])[None]
    joined = QUERIES.view(1, -1)
    summary = pooled @ KEY_WEIGHT
    gate_query = joined @ QUERY_WEIGHT
    score = summary @ gate_query.T / summary.shape[1] ** 0.5

    keys = {"a block's keys": BLOCK, "max       min       mean": pooled}
    keys |= {"W<sub>k</sub>, learned": KEY_WEIGHT, "summary": summary}
    queries = {"a group's queries": QUERIES, "head 0    head 1": joined}
    queries |= {"W<sub>q</sub>, learned": QUERY_WEIGHT, "gate query": gate_query}
    drawing = Drawing(900, 275)
    ends = [projection(drawing, 85, "pool", keys), projection(drawing, 228, "join", queries)]
    result = grid(drawing, score, 850, 156, "score", theme.METHOD)
    product = drawing.box(Box(745, 156, 96, 44), "dot product<br>÷ √dim", fill=None, border=theme.LIGHT, size=13)
    drawing.arrow(ends[0].right(), (product.x, ends[0].y), product.top())
    drawing.arrow(ends[1].right(), (product.x, ends[1].y), product.bottom())
    drawing.arrow(product.right(), result.left())
    title = f"Three keys become one summary, and the block's score is {score.item():.1f}"
    return Picture(title, [drawing], theme.schematic("AttnGate with dim 2, without its normalization and rotation."))
