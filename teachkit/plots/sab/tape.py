"""The parts that SAB's drawings share: a row of digits, a row of memories and a row of answers."""

from collections.abc import Container, Sequence
from itertools import zip_longest

from teachkit.plots import Box, Drawing, theme
from teachkit.plots.drawing import row
from teachkit.plots.sab.answering import Answering

PITCH = 32  # pixels from one digit to the next
ROW = 10 * PITCH
PILE = 130  # the width of the pile of later memories


def percent(share: float) -> str:
    """Never rounds a weight that is there to 0%, nor one that is shared to 100%."""
    if 0 < share < 0.005:
        return "&lt;1%"
    return "&gt;99%" if 0.995 <= share < 1 else f"{share:.0%}"


def shade(weight: float, colour: str = theme.METHOD) -> tuple[str, str]:
    """The fill of a box that has this weight, and an ink that shows on it."""
    if weight <= 0:
        return theme.PALE, theme.GREY
    return (colour, theme.PAPER) if weight > 0.6 else (theme.tint(colour, 0.16 + 0.65 * weight), theme.INK)


def digit_boxes(left: float, y: float) -> list[Box]:
    return row(10, left=left, y=y, width=PITCH - 4, height=34, gap=4)


def draw_digits(drawing: Drawing, digits: Sequence[int], left: float, y: float, marked: Container[int] = ()) -> None:
    for place, (digit, box) in enumerate(zip_longest(digits, digit_boxes(left, y))):
        border, width = (theme.METHOD, 2.6) if place in marked else (theme.INK, 1.1)
        drawing.box(box, str(digit or ""), fill=None, border=border, width=width, size=19, bold=True)


def draw_answers(
    drawing: Drawing, name: str, said: Sequence[int], digits: Sequence[int], left: float, y: float, chosen: int = 0
) -> list[Box]:
    """Wrong answers are struck out in red. `name` and the score stand under the row."""
    boxes = digit_boxes(left, y)
    for answer, (box, given, wanted) in enumerate(zip(boxes, said, digits, strict=True), 1):
        fill, ink = (theme.PALE, theme.INK) if given == wanted else (theme.tint(theme.WRONG, 0.14), theme.WRONG)
        if answer == chosen:
            fill, ink = (theme.METHOD if given == wanted else theme.WRONG), theme.PAPER
        drawing.box(box, str(given or "·"), fill=fill, ink=ink, size=19, bold=True)
        if given not in (wanted, 0):
            drawing.line((box.x - 10, y + 13), (box.x + 10, y - 13), colour=ink, width=1.1)
    right = sum(given == wanted for given, wanted in zip(said, digits, strict=True))
    drawing.text(name, (left, y + 28), anchor="left")
    drawing.text(f"{right} of 10 right", (left + ROW - 4, y + 28), colour=theme.GREY, anchor="right")
    return boxes


def draw_memories(
    drawing: Drawing, run: Answering, weights: Sequence[float], left: float, y: float, colour: str = theme.METHOD
) -> list[Box]:
    """A box for each memory of digits, shaded by its weight, and labelled with those digits."""
    pitch = ROW / run.holders
    boxes = row(run.holders, left=left + 2, y=y, width=pitch - 8, height=30, gap=8)
    for memory, (box, weight) in enumerate(zip(boxes, weights, strict=False)):
        fill, ink = shade(weight, colour)
        drawing.box(box, run.name(memory), fill=fill, ink=ink, size=16, bold=True)
    return boxes


def draw_pile(drawing: Drawing, pile: Box, colour: str = theme.LIGHT) -> Box:
    """The many memories that are stored after the digits."""
    for sliver in row(int(pile.width // 8), left=pile.left()[0], y=pile.y, width=4, height=24, gap=4):
        drawing.box(sliver, fill=colour, radius=2)
    return pile
