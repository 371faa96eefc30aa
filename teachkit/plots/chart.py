"""A panel with two axes, and its two usual kinds: lines named at their ends, and bars labelled with their values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from teachkit.plots import theme
from teachkit.plots.theme import Part

Series = Mapping[Any, float | Sequence[float]]  # x -> y, or x -> one y for each seed
GROUP = 0.76  # the share of a place that its bars fill
LABEL_ROOM = 0.25  # beyond the longest bar, as a share of the bars' span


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


def lines(
    heading: str,
    series: Mapping[str, Series],
    colours: Mapping[str, str] | None = None,
    x: Part | None = None,
    y: Part | None = None,
    markers: bool = False,
    dashes: Mapping[str, str] | None = None,
    **options: Any,
) -> Chart:
    """A line goes through the mean of its seeds, which are dots. The other options are a Chart's."""
    values = [value for points in series.values() for seeds in points.values() for value in by_seed(seeds)]
    places = [place for points in series.values() for place in points if not isinstance(place, str)]
    across = spanning(x or {}, places, 0.02) if places else x or {}
    chart = Chart(heading, [], across, spanning(y or {}, values), **options)
    for name, points in series.items():
        colour = (colours or {}).get(name, theme.GREY)
        means = {place: fmean(by_seed(seeds)) for place, seeds in points.items()}
        chart.traces += seed_dots(name, points, colour)
        chart.traces.append(line(name, means, colour, (dashes or {}).get(name, "solid"), markers))
        name_the_end(chart, name, means, colour)
    return chart


def line(
    name: str, points: Mapping[Any, float], colour: str, dash: str = "solid", markers: bool = False, width: float = 2.4
) -> Part:
    return {
        "type": "scatter",
        "name": name,
        "x": list(points),
        "y": list(points.values()),
        "mode": "lines+markers" if markers or len(points) == 1 else "lines",
        "line": theme.stroke(colour, width, dash=dash),
        "hovertemplate": "%{fullData.name}<br>%{x}: %{y}<extra></extra>",
    }


def can_show(axis: Part, value: float) -> bool:
    return (0 if axis.get("type") == "log" else -math.inf) < value < math.inf


def spanning(axis: Part, values: list[float], spare: float = 0.06) -> Part:
    """The axis, with a range that holds these values unless it has one."""
    places = [along(axis, value) for value in values if can_show(axis, value)] or [0]
    if axis.get("rangemode") == "tozero":
        places.append(0)
    room = spare * (max(places) - min(places)) or 0.5
    return {"zeroline": False, "range": [min(places) - room, max(places) + room]} | axis


def name_the_end(chart: Chart, name: str, points: Mapping[Any, float], colour: str) -> None:
    shown = [(x, y) for x, y in points.items() if can_show(chart.y, y)]
    if name and shown:
        x, y = shown[-1]
        low, high = chart.y["range"]
        chart.ends.append(End(name, x, (along(chart.y, y) - low) / (high - low), colour))


def bars(
    heading: str,
    values: Series | Mapping[str, Series],
    colours: Mapping[str, str] | None = None,
    axis: Part | None = None,
    digits: str | None = ".3g",
    upright: bool = False,
    reported: bool = False,
    **options: Any,
) -> Chart:
    """A bar for each name. If a name has a value at several places, each place has a group of bars.

    A bar is the mean of its seeds, which are dots. The other options are a Chart's.
    A paper's bars are outlined, since hatching would turn into a bitmap in a PDF.
    """
    series = {name: each if isinstance(each, Mapping) else {name: each} for name, each in values.items()}
    is_grouped = any(isinstance(each, Mapping) for each in values.values())
    looks = {name: (colours or {}).get(name, theme.GREY) for name in series}
    places = list(dict.fromkeys(place for points in series.values() for place in points))
    in_a_group = len(series) if is_grouped else 1
    thickness = GROUP / in_a_group

    traces = []
    for number, (name, points) in enumerate(series.items()):
        offset = thickness * (number - (in_a_group - 1) / 2) if is_grouped else 0
        placed = {places.index(place) + offset: seeds for place, seeds in points.items()}
        colour = looks[name]
        marker = {"color": theme.tint(colour, 0.3), "line": theme.stroke(colour, 2)} if reported else {"color": colour}
        bar, *marks = bar_traces(str(name), placed, marker, digits, upright)
        traces += [bar | {"width": 0.92 * thickness}, *marks]

    ends = [-0.5, len(places) - 0.5]
    names = theme.BARE | theme.ticks(range(len(places)), places) | {"range": ends if upright else ends[::-1]}
    numbers = [value for points in series.values() for seeds in points.values() for value in by_seed(seeds)]
    lengths = with_label_room(axis or {}, numbers)
    options.setdefault("key", looks if in_a_group > 1 else {})
    if upright:
        return Chart(heading, traces, names, lengths, **options)
    options.setdefault("height", len(places) * max(32, 20 * in_a_group))
    return Chart(heading, traces, lengths, names, **options)


def bar_traces(name: str, placed: Series, marker: Part, digits: str | None, upright: bool) -> list[Part]:
    """One series' bars, its seeds, and its labels, which stand beyond both."""
    place, length = ("x", "y") if upright else ("y", "x")
    samples = [by_seed(seeds) for seeds in placed.values()]
    means = [fmean(seeds) for seeds in samples]
    dots = seed_dots(name, placed, theme.INK, place, length)
    bar: Part = {"type": "bar", "name": name, "orientation": "v" if upright else "h", "marker": marker}
    bar |= {place: list(placed), length: means, "hovertemplate": f"%{{fullData.name}}: %{{{length}}}<extra></extra>"}
    if digits is None:
        return [bar, *dots]
    before, beyond = ("bottom center", "top center") if upright else ("middle left", "middle right")
    labels = {
        "type": "scatter",
        "mode": "markers+text",  # the text stands clear of an unseen marker
        "marker": {"size": 7, "opacity": 0},
        place: list(placed),
        length: [min(seeds) if fmean(seeds) < 0 else max(seeds) for seeds in samples],
        "text": [format(mean, digits).replace("-", "−") for mean in means],
        "textposition": [before if mean < 0 else beyond for mean in means],
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    return [bar, *dots, labels]


def with_label_room(axis: Part, values: list[float]) -> Part:
    if axis.get("type") == "log":
        low, high = spanning(axis, values)["range"]
        return {"range": [low - 0.3, high + LABEL_ROOM * (high - low)]} | axis
    low = min([0, *values])
    high = max([0, *values])
    room = LABEL_ROOM * ((high - low) or 1)
    return {"range": [low - room if low < 0 else 0, high + room]} | axis
