"""Bar and line charts side by side, from plain dictionaries. Most figures are one call to `side_by_side`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from statistics import mean
from typing import Any

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.theme import Panel, Part

Series = Mapping[Any, float | Sequence[float]]  # x -> y, or x -> one y for each seed
DASHES = ("solid", "solid", "solid", "dash", "dash", "dot", "dot", "dashdot")  # so that colour is not the only cue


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


def by_seed(y: float | Sequence[float]) -> Sequence[float]:
    return y if isinstance(y, Sequence) else [y]


def series_trace(panel: Panel, chart: Chart, name: str, colour: str, dash: str) -> Part:
    """Several seeds show as their mean, with whiskers from the lowest to the highest."""
    seeds = [by_seed(each) for each in chart.series[name].values()]
    along, up = ("y", "x") if chart.kind == "row" else ("x", "y")
    middle, places = [mean(each) for each in seeds], list(chart.series[name])
    common: Part = {"name": name, "legendgroup": name, up: middle, "hovertemplate": f"%{{{along}}}: %{{{up}:.4g}}"}
    if spread := any(len(each) > 1 for each in seeds):
        above, below = ([abs(end(each) - m) for each, m in zip(seeds, middle, strict=True)] for end in (max, min))
        common[f"error_{up}"] = {"array": above, "arrayminus": below, "thickness": 1.2, "width": 3}
        common[f"error_{up}"]["color"] = theme.GREY if chart.kind in ("bar", "row") else colour
    if chart.kind in ("line", "curve"):
        mode = "lines+markers" if chart.kind == "line" else "lines"
        return panel.trace("scatter", x=places, mode=mode, line=theme.stroke(colour, 2.2, dash=dash), **common)
    marker = theme.outlined(colour) if chart.reported else {"color": colour}
    common |= {along: [str(place) for place in places], "marker": marker}
    if chart.digits and not spread:
        common |= {"texttemplate": f"%{{{up}:{chart.digits}}}", "constraintext": "none", **theme.OUTSIDE}
    return panel.trace("bar", orientation="h" if chart.kind == "row" else "v", **common)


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
    gap = 0.04 if charts[0].kind == "row" else 0.11 if len(charts) < 3 else 0.085
    unit, left = (1 - gap * (len(charts) - 1)) / sum(chart.width for chart in charts), 0.0
    traces: list[Part] = []
    notes = layout.pop("annotations", [])
    for number, chart in enumerate(charts, 1):
        panel = Panel(number, (left, min(1, left + unit * chart.width)), (0, 1))
        left += unit * chart.width + gap
        for name in chart.series:
            first = len(names) > 1 and all(trace["name"] != name for trace in traces) and bool(name)
            traces.append(series_trace(panel, chart, name, *looks[name]) | {"showlegend": first})
        layout |= panel.axes(*axes_of(chart, charts, number))
        notes.append(panel.heading(chart.heading))
    return theme.figure(traces, title, stamp, height, annotations=notes, **layout)


def axes_of(chart: Chart, charts: Sequence[Chart], number: int) -> tuple[Part, Part]:
    if chart.kind in ("line", "curve"):
        return {"zeroline": False, **chart.x}, {"zeroline": False, **chart.y}
    values = [y for series in chart.series.values() for each in series.values() for y in by_seed(each)]
    low, high = min([0, *values]), max([0, *values])
    room = 0.22 * ((high - low) or 1)  # for the labels
    scale = chart.x if chart.kind == "row" else chart.y
    scale = scale if scale.get("type") == "log" else {"range": [low - room * (low < 0), high + room]} | scale
    if chart.kind == "bar":
        return {"type": "category", **chart.x}, scale
    rows = list(dict.fromkeys(str(row) for each in charts for series in each.series.values() for row in series))
    order = {"type": "category", "categoryorder": "array", "categoryarray": rows, "range": [len(rows) - 0.5, -0.5]}
    return scale, order | {"showticklabels": number == 1, "ticksuffix": " "} | chart.y
