"""A chart of lines, each with its name at its end."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from teachkit.plots import theme
from teachkit.plots.chart import Chart, End, Series, along, by_seed, seed_dots
from teachkit.plots.theme import Part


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
    chart = Chart(
        heading, [], spanning(x or {}, places, 0.02) if places else x or {}, spanning(y or {}, values), **options
    )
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
