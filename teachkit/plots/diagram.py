"""Boxes, arrows and words on a page that is 100 units wide and 40 high."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.theme import Part

Point = tuple[float, float]
GREEN = "#1b8a3a"  # a gradient on its way back
ON_AXES: Part = {"xref": "x", "yref": "y"}


class Look(NamedTuple):
    fill: str
    border: str
    ink: str


PLAIN = Look(theme.PALE, theme.BLUE, theme.INK)
ACTIVE = Look("#ffe9b8", theme.GOLD, theme.INK)  # what the title is about
CHOSEN = Look("#bfe2e0", theme.TEAL, theme.INK)
TRAINED = Look("#d5efda", GREEN, theme.INK)
FADED = Look("#ffffff", theme.LIGHT, theme.GREY)


class Box(NamedTuple):
    """A rectangle around the centre (x, y). Its methods give points on its edges, `along` them from the middle."""

    x: float
    y: float
    width: float
    height: float

    def left(self, along: float = 0) -> Point:
        return self.x - self.width / 2, self.y + along

    def right(self, along: float = 0) -> Point:
        return self.x + self.width / 2, self.y + along

    def top(self, along: float = 0) -> Point:
        return self.x + along, self.y + self.height / 2

    def bottom(self, along: float = 0) -> Point:
        return self.x + along, self.y - self.height / 2


@dataclass
class Diagram:
    shapes: list[Part] = field(default_factory=list)
    annotations: list[Part] = field(default_factory=list)

    def text(self, words: str, at: Point, colour: str = theme.INK, anchor: str = "center", size: int = 14) -> None:
        self.annotations.append(theme.label(words, *at, size, colour, xanchor=anchor, align=anchor, **ON_AXES))

    def box(self, words: str, box: Box, look: Look = PLAIN, size: int = 14) -> Box:
        across = box.left()[0], box.right()[0]
        up = box.bottom()[1], box.top()[1]
        self.shapes.append(theme.shape("rect", across, up, theme.stroke(look.border, 1.3), look.fill))
        if words:
            self.text(words, (box.x, box.y), look.ink, size=size)
        return box

    def line(self, *points: Point, colour: str = theme.BLUE, width: float = 1.5) -> None:
        path = "M " + " L ".join(f"{x:.2f},{y:.2f}" for x, y in points)
        self.shapes.append({"type": "path", "path": path, "line": theme.stroke(colour, width), **ON_AXES})

    def arrow(self, *points: Point, colour: str = theme.BLUE, width: float = 1.5) -> None:
        """A line through the points, with a head at the last."""
        if len(points) > 2:
            self.line(*points[:-1], colour=colour, width=width)
        ends: Part = dict(zip(("ax", "ay", "x", "y"), (*points[-2], *points[-1]), strict=True))
        look: Part = {"text": "", "arrowhead": 2, "arrowwidth": width, "arrowcolor": colour}
        self.annotations.append(ends | look | ON_AXES | {"axref": "x", "ayref": "y"})

    def arc(self, start: Point, end: Point, rise: float, colour: str = theme.BLUE, width: float = 1.5) -> None:
        """An arrow that arches between two points of the same height."""
        shares = [n / 24 for n in (*range(23), 24)]  # the last piece is longer, to hold the head
        points = [(start[0] + (end[0] - start[0]) * t, start[1] + rise * math.sin(math.pi * t)) for t in shares]
        self.arrow(*points, colour=colour, width=width)

    def bracket(self, words: str, first: Box, last: Box, colour: str = theme.GREY) -> None:
        """Names the boxes of a row from `first` to `last`, below them."""
        left = first.left()[0]
        right = last.right()[0]
        y = first.bottom()[1] - 0.8
        self.line((left, y), (left, y - 0.9), (right, y - 0.9), (right, y), colour=colour, width=1.2)
        self.text(words, ((left + right) / 2, y - 2.7 - 1.1 * words.count("<br>")), colour)

    def figure(self, title: str, source: str, height: int = 400) -> go.Figure:
        return theme.figure(
            [],
            title,
            theme.schematic(source),
            height,
            annotations=self.annotations,
            shapes=self.shapes,
            xaxis=theme.HIDDEN | {"range": [-0.3, 100.3]},
            yaxis=theme.HIDDEN | {"range": [0, 40]},
            margin={"l": 12, "r": 12, "t": 48, "b": 30},
            meta=theme.on_a_phone(theme.Strip(least_width=680, scale=0.8)),
        )


def row(count: int, left: float, right: float, y: float, height: float, gap: float = 0.3) -> list[Box]:
    """Equal boxes side by side, from `left` to `right`."""
    pitch = (right - left + gap) / count
    width = pitch - gap
    return [Box(left + n * pitch + width / 2, y, width, height) for n in range(count)]
