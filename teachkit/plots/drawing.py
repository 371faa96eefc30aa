"""A panel of boxes, arrows and words. Its units are pixels, y grows downwards, and a page scales it as a whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teachkit.plots import theme
from teachkit.plots.chart import Chart
from teachkit.plots.text import width_of
from teachkit.plots.theme import Part

Point = tuple[float, float]
BLEED = 6  # pixels around a drawing, so that a border at its edge is not cut
ROUND = 0.448  # how far from a corner a Bézier curve's handles lie, as a share of the radius, to make a quarter circle


class Box(NamedTuple):
    """A rectangle around the centre (x, y). Its methods give points on its edges, `along` them from the middle."""

    x: float
    y: float
    width: float
    height: float

    @property
    def centre(self) -> Point:
        return self.x, self.y

    def left(self, along: float = 0) -> Point:
        return self.x - self.width / 2, self.y + along

    def right(self, along: float = 0) -> Point:
        return self.x + self.width / 2, self.y + along

    def top(self, along: float = 0) -> Point:
        return self.x + along, self.y - self.height / 2

    def bottom(self, along: float = 0) -> Point:
        return self.x + along, self.y + self.height / 2


class Words(NamedTuple):
    text: str
    at: Point
    colour: str
    size: float
    anchor: str


class Target(NamedTuple):
    box: Box
    hover: str
    sets: dict[str, Any]  # control -> the value that a click gives it


@dataclass
class Drawing:
    """Shapes are painted in order, and all words on top of them."""

    width: float
    height: float
    heading: str = ""
    pointing: bool = False  # whether pointing at a target acts as a click
    shapes: list[Part] = field(default_factory=list)
    words: list[Words] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    def text(
        self,
        words: str,
        at: Point,
        colour: str = theme.INK,
        size: float = 14,
        anchor: str = "center",
        bold: bool = False,
    ) -> None:
        if words:
            self.words.append(Words(f"<b>{words}</b>" if bold else words, at, colour, size, anchor))

    def token(self, piece: str, box: Box, colour: str = theme.INK, size: float = 15) -> None:
        """A piece of running text, in the box that `flow` gave it."""
        self.text(theme.plain(visible(piece).strip()), box.right(), colour, size, "right")

    def path(self, path: str, fill: str | None, border: str | None, width: float = 0, dash: str = "solid") -> None:
        line = theme.stroke(border, width, dash=dash) if border else {"width": 0}
        self.shapes.append({"type": "path", "path": path, "fillcolor": fill or theme.CLEAR, "line": line})

    def box(
        self,
        box: Box,
        words: str = "",
        fill: str | None = theme.PALE,
        border: str | None = None,
        ink: str = theme.INK,
        size: float = 14,
        bold: bool = False,
        radius: float = 5,
        width: float = 1.3,
        dash: str = "solid",
    ) -> Box:
        if fill or border:
            self.path(outline(box, radius), fill, border, width, dash)
        self.text(words, box.centre, ink, size, bold=bold)
        return box

    def disc(self, at: Point, radius: float, words: str = "", **look: Any) -> Box:
        return self.box(Box(*at, 2 * radius, 2 * radius), words, radius=radius, **look)

    def polygon(self, *points: Point, fill: str = theme.PALE) -> None:
        self.path(f"{through(points)}Z", fill, None)

    def line(self, *points: Point, colour: str = theme.GREY, width: float = 1.5, dash: str = "solid") -> None:
        self.path(through(points), None, colour, width, dash)

    def arrow(self, *points: Point, colour: str = theme.GREY, width: float = 1.5, dash: str = "solid") -> None:
        """A line through the points, with a head whose tip is the last."""
        tip = complex(*points[-1])
        length = min(6 + 2.2 * width, max(math.dist(point, points[-1]) for point in points))
        if length < 1:
            return
        shaft = list(points)
        while math.dist(shaft[-1], points[-1]) < length:
            shaft.pop()
        back = complex(*shaft[-1]) - tip
        back *= length / abs(back)
        neck, *barbs = [(end.real, end.imag) for end in (tip + back * turn for turn in (0.9, 1 + 0.45j, 1 - 0.45j))]
        self.line(*shaft, neck, colour=colour, width=width, dash=dash)
        self.polygon(points[-1], *barbs, fill=colour)

    def arc(self, start: Point, end: Point, rise: float, head: bool = True, **look: Any) -> Point:
        """An arrow that bows upwards. Returns its middle."""
        points = []
        for step in range(41):
            t = step / 40
            share = 0.3 * t + 0.7 * t * t * (3 - 2 * t)  # slow at both ends, so that it leaves and lands steeply
            bow = 4 * rise * t * (1 - t)
            points.append((start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1]) - bow))
        (self.arrow if head else self.line)(*points, **look)
        return points[20]

    def target(self, box: Box, /, hover: str = "", **sets: Any) -> None:
        """An unseen box that shows `hover` under the pointer, and on a click gives the named controls these values."""
        self.targets.append(Target(box, hover, sets))

    def as_chart(self, scale: float) -> Chart:
        """The drawing and its bleed, as plotly draws it."""
        shapes: list[Part] = []
        for shape in self.shapes:
            shape = shape | {"layer": "below", "fillrule": "nonzero"}
            shape["line"] = shape["line"] | {"width": round(scale * shape["line"]["width"], 2)}
            if shapes and shapes[-1] | {"path": shape["path"]} == shape and not is_bordered_fill(shape):
                shapes[-1]["path"] += shape["path"]  # plotly takes as long over a long path as over a short one
            else:
                shapes.append(shape)
        x = theme.HIDDEN | {"range": [-BLEED, self.width + BLEED]}
        y = theme.HIDDEN | {"range": [self.height + BLEED, -BLEED]}
        return Chart(self.heading, [words_trace(self.words, scale), hover_trace(self.targets)], x, y, shapes=shapes)


def is_bordered_fill(shape: Part) -> bool:
    """Such shapes cannot share a path: the border of one would show through the next."""
    return shape["line"]["width"] > 0 and shape["fillcolor"] != theme.CLEAR


def words_trace(words: list[Words], scale: float) -> Part:
    sides = {"left": "middle right", "center": "middle center", "right": "middle left"}
    return {
        "type": "scatter",
        "name": "words",
        "mode": "text",
        "text": [each.text for each in words],
        "x": [round(each.at[0], 1) for each in words],
        "y": [round(each.at[1] + each.size * (0.1 - 0.15 * each.text.count("<br>")), 1) for each in words],  # centred
        "textposition": [sides[each.anchor] for each in words],
        "textfont": {"color": [each.colour for each in words], "size": [round(scale * each.size, 1) for each in words]},
        "cliponaxis": False,
        "hoverinfo": "skip",
    }


def hover_trace(targets: list[Target]) -> Part:
    told = [target for target in targets if target.hover]
    places = {"x": [target.box.x for target in told], "y": [target.box.y for target in told]}
    look = {"mode": "markers", "marker": {"opacity": 0, "color": theme.GREY}, "hoverinfo": "text"}
    return {"type": "scatter", "name": "targets", "hovertext": [target.hover for target in told], **places, **look}


def pair(x: float, y: float) -> str:
    return f"{x:.1f},{y:.1f}"


def through(points: Sequence[Point]) -> str:
    return "M" + "L".join(pair(*point) for point in points)


def outline(box: Box, radius: float) -> str:
    """The path around a box with round corners."""
    left, top, right, bottom = box.left()[0], box.top()[1], box.right()[0], box.bottom()[1]
    radius = min(radius, box.width / 2, box.height / 2)
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    if radius <= 0:
        return f"{through(corners)}Z"
    path = ""
    for (x, y), heading in zip(corners, (-1j, 1, 1j, -1), strict=True):  # the way that the path comes to each corner
        steps = (-heading, -ROUND * heading, ROUND * heading * 1j, heading * 1j)
        start, *curve = (pair(x + radius * step.real, y + radius * step.imag) for step in steps)
        path += f"L{start}C{' '.join(curve)}"
    return f"M{path[1:]}Z"


def row(count: int, left: float, y: float, width: float, height: float, gap: float = 4) -> list[Box]:
    """Equal boxes side by side."""
    return [Box(left + number * (width + gap) + width / 2, y, width, height) for number in range(count)]


def visible(piece: str) -> str:
    return piece.replace("\n", "↵").replace("\t", " ")


def flow(
    pieces: Sequence[str], left: float, top: float, width: float, size: float = 15, line_height: float = 24
) -> list[Box]:
    """Sets tokens as running text: a box for each, with its leading space. Lines break between words if they can."""
    widths = [width_of(theme.plain(visible(piece)), size) for piece in pieces]
    starts_a_word = [piece[:1].isspace() for piece in pieces]
    boxes = []
    x = 0.0
    y = top + line_height / 2
    for number, piece in enumerate(pieces):
        end = number + 1
        while starts_a_word[number] and end < len(pieces) and not starts_a_word[end]:
            end += 1
        if x > 0 and x + sum(widths[number:end]) > width:
            x = 0
            y += line_height
        own = widths[number] if x > 0 else width_of(theme.plain(visible(piece).lstrip()), size)
        boxes.append(Box(left + x + own / 2, y, own, line_height - 3))
        x += own
    return boxes
