"""The learning curves of the runs that a reader has trained."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from teachkit.plots import Chart, Picture, theme
from teachkit.plots.chart import line, name_the_end, spanning
from teachkit.plots.theme import Part

Curves = dict[str, dict[int, float]]  # the heading of a chart -> training step -> value


@dataclass(frozen=True)
class Line:
    """One run. Runs with the same label differ only in their seed."""

    label: str
    colour: str
    curves: Curves
    number: int | None = None  # a recorded run has none
    picked: bool = False
    dash: str = "solid"


def log_ticks(low: float, high: float) -> Part:
    """Labels such as 0.5, 1, 2 and 5, where plotly would write lone digits between the powers of ten."""
    decades = range(math.floor(low), math.ceil(high) + 1)
    digits = (1, 2, 5) if len(decades) <= 4 else (1,)
    places = [digit * 10.0**decade for decade in decades[:: 1 + len(decades) // 10] for digit in digits]
    return theme.ticks(places, [f"{place:g}" for place in places])


def live_picture(runs: Sequence[Line], axes: Mapping[str, Part], steps: int, title: str, stamp: str) -> Picture:
    """A chart for each heading in `axes`, which gives its y axis. The first names the runs; others number them."""
    charts: list[Chart] = []
    for heading, y_axis in axes.items():
        drawn = [run for run in runs if heading in run.curves]
        y = spanning(y_axis, [value for run in drawn for value in run.curves[heading].values()])
        y |= log_ticks(*y["range"]) if y.get("type") == "log" else {}
        x = theme.axis("updates", range=[-0.01 * steps, 1.01 * steps], zeroline=False, nticks=12 // len(axes))
        is_first = not charts or not any(charts[0].heading in run.curves for run in drawn)
        chart = Chart(theme.plain(heading), [], x, y, width=1.5 if is_first else 1, height=210)
        for run in drawn:
            label = theme.plain(run.label)
            curve = run.curves[heading]
            chart.traces.append(line(label, curve, run.colour, run.dash, width=3.2 if run.picked else 1.5))
            seeds = [each for each in drawn if each.label == run.label]
            if run is max(reversed(seeds), key=lambda each: len(each.curves[heading])):  # the longest carries the name
                numbers = ", ".join(str(each.number) for each in seeds if each.number)
                in_full = f"{numbers}: {label}" if numbers else label
                name_the_end(chart, in_full if is_first else numbers, curve, run.colour)
        charts.append(chart)
    return Picture(theme.plain(title), charts, stamp)
