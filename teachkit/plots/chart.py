"""A panel with two axes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teachkit.plots import theme
from teachkit.plots.theme import Part

Series = Mapping[Any, float | Sequence[float]]  # x -> y, or x -> one y for each seed


class End(NamedTuple):
    """A line's name, and the point at which the line ends."""

    name: str
    x: float
    level: float  # from 0 at the foot of the chart to 1 at its top
    colour: str


@dataclass
class Chart:
    """Its traces, axes, notes and shapes are plotly's dictionaries, written as if this were the only chart."""

    heading: str = ""
    traces: list[Part] = field(default_factory=list)
    x: Part = field(default_factory=dict)
    y: Part = field(default_factory=dict)
    width: float = 1  # its share of the row
    height: float = 240  # pixels, between the axes
    notes: list[Part] = field(default_factory=list)
    shapes: list[Part] = field(default_factory=list)
    key: Mapping[str, str] = field(default_factory=dict)  # name -> colour, for what cannot be labelled where it stands
    clicks: Mapping[str, str] = field(default_factory=dict)  # control -> "x" or "y", from which a click sets it
    ends: list[End] = field(default_factory=list)

    def label(
        self, words: str, x: Any, y: Any, colour: str = theme.INK, anchor: str = "center", **options: Any
    ) -> None:
        place = {"x": along(self.x, x), "y": along(self.y, y), "xanchor": anchor, "align": anchor}
        self.notes.append(theme.note(words, colour, **place | options))

    def rule(self, x: float | None = None, y: float | None = None, words: str = "", colour: str = theme.GREY) -> None:
        """A dotted line across the chart, at this x or this y."""
        if x is not None:
            ends = {"x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "y domain"}
            place = {"x": along(self.x, x), "y": 1, "yref": "y domain", "xanchor": "left", "yanchor": "top"}
        else:
            ends = {"x0": 0, "x1": 1, "y0": y, "y1": y, "xref": "x domain"}
            place = {"x": 1, "y": along(self.y, y), "xref": "x domain", "xanchor": "right", "yanchor": "bottom"}
        self.shapes.append({"type": "line", "line": theme.stroke(colour, 1.2, dash="dot"), **ends})
        if words:
            self.notes.append(theme.note(words, colour, **place))

    def band(self, left: float, right: float, words: str = "", colour: str = theme.GREY) -> None:
        """Shades a stretch of the x axis."""
        corners = {"x0": left, "x1": right, "y0": 0, "y1": 1, "yref": "y domain"}
        look = {"fillcolor": theme.tint(colour, 0.12), "line": {"width": 0}, "layer": "below"}
        self.shapes.append({"type": "rect", **corners, **look})
        if words:
            corner = {"x": along(self.x, left), "y": 1, "yref": "y domain", "xanchor": "left", "yanchor": "top"}
            self.notes.append(theme.note(words, colour, **corner))


def along(axis: Part, value: Any) -> Any:
    """A value as plotly wants it for a note or a range, which on a logarithmic axis is its logarithm."""
    return math.log10(value) if axis.get("type") == "log" else value


def by_seed(y: float | Sequence[float]) -> Sequence[float]:
    return y if isinstance(y, Sequence) else [y]


def seed_dots(name: str, series: Series, colour: str, across: str = "x", up: str = "y") -> list[Part]:
    """A trace with a dot for each seed, where there are several."""
    dots = [(x, y) for x, seeds in series.items() for y in by_seed(seeds) if len(by_seed(seeds)) > 1]
    marker = {"color": theme.tint(colour, 0.6), "size": 6, "line": theme.stroke(theme.PAPER, 0.7)}
    trace = {"type": "scatter", "mode": "markers", "name": f"{name}: seeds", "marker": marker, "cliponaxis": False}
    trace |= {across: [x for x, _ in dots], up: [y for _, y in dots]}
    return [trace | {"hovertemplate": f"one seed: %{{{up}}}<extra></extra>"}] if dots else []
