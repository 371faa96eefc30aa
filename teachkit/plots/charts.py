"""Bar and line charts side by side, from plain dictionaries. Most figures are one call to `side_by_side`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from statistics import mean
from typing import Any

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.sources import Source, from_source, stamp_of  # noqa: F401
from teachkit.plots.theme import Panel, Part

Series = Mapping[Any, float | Sequence[float]]  # x -> y, or x -> one y for each seed
REPORTED = "reported"  # the `meta` of a trace that shows a paper's numbers
DASHES = ("solid", "solid", "solid", "dash", "dash", "dot", "dot", "dashdot")  # so that colour is not the only cue
LABEL_ROOM = 0.22  # beyond the longest bar, as a share of the bars' span


@dataclass
class Chart:
    heading: str
    series: Mapping[str, Series]
    kind: str = "bar"  # or "row" for horizontal bars, "line", or "curve" for a line without markers
    x: Part = field(default_factory=dict)
    y: Part = field(default_factory=dict)
    digits: str | None = ".3g"  # None leaves the bars unlabelled
    reported: bool = False  # outlined
    width: float = 1

    @property
    def has_bars(self) -> bool:
        return self.kind in ("bar", "row")


def by_seed(y: float | Sequence[float]) -> Sequence[float]:
    return y if isinstance(y, Sequence) else [y]


def whiskers(points: list[Sequence[float]], colour: str) -> Part:
    """From each point's lowest seed to its highest."""
    above = [abs(max(seeds) - mean(seeds)) for seeds in points]
    below = [abs(mean(seeds) - min(seeds)) for seeds in points]
    return {"array": above, "arrayminus": below, "thickness": 1.2, "width": 3, "color": colour}


def series_trace(panel: Panel, chart: Chart, name: str, colour: str, dash: str) -> Part:
    """One series. Several seeds show as their mean, with whiskers."""
    places = list(chart.series[name])
    points = [by_seed(y) for y in chart.series[name].values()]
    has_seeds = any(len(seeds) > 1 for seeds in points)
    place_axis = "y" if chart.kind == "row" else "x"
    value_axis = "x" if chart.kind == "row" else "y"
    trace: Part = {
        "name": name,
        "legendgroup": name,
        value_axis: [mean(seeds) for seeds in points],
        "hovertemplate": f"%{{{place_axis}}}: %{{{value_axis}:.4g}}",
        "hoverlabel": {"namelength": -1},
    }
    if chart.reported:
        trace["meta"] = REPORTED
    if has_seeds:
        trace[f"error_{value_axis}"] = whiskers(points, theme.GREY if chart.has_bars else colour)
    if not chart.has_bars:
        mode = "lines+markers" if chart.kind == "line" else "lines"
        return panel.trace("scatter", x=places, mode=mode, line=theme.stroke(colour, 2.2, dash=dash), **trace)

    trace[place_axis] = [str(place) for place in places]
    trace["marker"] = theme.outlined(colour) if chart.reported else {"color": colour}
    if chart.digits and not has_seeds:
        trace |= {"texttemplate": f"%{{{value_axis}:{chart.digits}}}", **theme.OUTSIDE}
        trace["constraintext"] = "outside"  # a label that is wider than its bar shrinks, and so never overprints
    return panel.trace("bar", orientation="h" if chart.kind == "row" else "v", **trace)


def panels_of(charts: Sequence[Chart]) -> list[Panel]:
    gap = 0.11 if len(charts) < 3 else 0.085
    if charts[0].kind == "row":  # only the first has labels at its side
        gap = 0.04
    unit = (1 - gap * (len(charts) - 1)) / sum(chart.width for chart in charts)
    panels = []
    left = 0.0
    for number, chart in enumerate(charts, 1):
        right = min(1, left + unit * chart.width)
        panels.append(Panel(number, (left, right)))
        left = right + gap
    return panels


def side_by_side(
    charts: Sequence[Chart],
    title: str,
    stamp: str,
    height: int = 420,
    colours: Mapping[str, str] | None = None,
    **layout: Any,
) -> go.Figure:
    """A series has one colour in every chart, and one entry in the legend. Charts of rows share the first's labels."""
    names = list(dict.fromkeys(name for chart in charts for name in chart.series))
    looks = dict(zip(names, cycle(zip(theme.PALETTE, DASHES, strict=True)), strict=False))
    looks |= {name: (colour, "solid") for name, colour in (colours or {}).items()}
    awaiting_legend = set(names) - {""} if len(names) > 1 else set()
    traces = []
    notes = layout.pop("annotations", [])
    for chart, panel in zip(charts, panels_of(charts), strict=True):
        for name in chart.series:
            traces.append(series_trace(panel, chart, name, *looks[name]) | {"showlegend": name in awaiting_legend})
            awaiting_legend.discard(name)
        layout |= panel.axes(*axes_of(chart, charts))
        notes.append(panel.heading(chart.heading))
    return theme.figure(traces, title, stamp, height, annotations=notes, **layout)


def axes_of(chart: Chart, charts: Sequence[Chart]) -> tuple[Part, Part]:
    if not chart.has_bars:
        return {"zeroline": False, **chart.x}, {"zeroline": False, **chart.y}
    if chart.kind == "bar":
        return {"type": "category", **chart.x}, value_axis_of(chart, chart.y)
    rows = list(dict.fromkeys(str(row) for each in charts for series in each.series.values() for row in series))
    order = {"type": "category", "categoryorder": "array", "categoryarray": rows, "range": [len(rows) - 0.5, -0.5]}
    labels = {"showticklabels": chart is charts[0], "ticksuffix": " "}
    return value_axis_of(chart, chart.x), order | labels | chart.y


def value_axis_of(chart: Chart, given: Part) -> Part:
    """The axis along which bars grow, with room for their labels."""
    if given.get("type") == "log":
        return given
    values = [y for series in chart.series.values() for point in series.values() for y in by_seed(point)]
    low = min([0, *values])
    high = max([0, *values])
    room = LABEL_ROOM * ((high - low) or 1)
    return {"range": [low - room if low < 0 else 0, high + room]} | given
