"""The learning curves of the runs that a reader has trained."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.charts import Chart, panels_of
from teachkit.plots.theme import Part, axis, stroke

Curves = dict[str, dict[int, float]]  # the heading of a panel -> training step -> value
COLOURS = (theme.TEAL, theme.ORANGE, theme.BLUE, theme.GOLD, theme.SKY, theme.PINK, theme.RED)
LEGEND_CHARACTERS = 30  # on a line


@dataclass(frozen=True)
class Line:
    """One run. Runs with the same label differ only in their seed, and share a colour."""

    label: str
    seed: int | None
    curves: Curves
    picked: bool = False
    recorded: bool = False


def log_ticks(values: Sequence[float]) -> Part:
    """Labels such as 0.5, 1, 2 and 5, where plotly would write lone digits between the powers of ten."""
    exponents = [math.log10(value) for value in values if 0 < value < math.inf] or [0]
    decades = range(math.floor(min(exponents)), math.ceil(max(exponents)) + 1)
    digits = (1, 2, 5) if len(decades) <= 4 else (1,)
    places = [digit * 10.0**decade for decade in decades[:: 1 + len(decades) // 10] for digit in digits]
    return theme.ticks(places, [f"{place:g}" for place in places])


def live_figure(lines: Sequence[Line], axes: Mapping[str, Part], steps: int, title: str, stamp: str) -> go.Figure:
    """A panel for each heading in `axes`, which gives its y axis. The legend is at the side, so that it can grow."""
    labels = dict.fromkeys(line.label for line in lines if not line.recorded)
    looks = dict(zip(labels, cycle(product(("solid", "dot"), COLOURS)), strict=False))
    panels = panels_of([Chart(heading, {}) for heading in axes])
    traces = []
    in_legend = set()
    for line in lines:
        dash, colour = ("dash", theme.GREY) if line.recorded else looks[line.label]
        seeds = sum(other.label == line.label for other in lines)
        name = theme.plain(line.label if seeds == 1 else f"{line.label} ({seeds} seeds)")
        for heading, panel in zip(axes, panels, strict=True):
            if heading not in line.curves:
                continue
            curve = line.curves[heading]
            trace = panel.trace(
                "scatter",
                name=theme.wrap(name, LEGEND_CHARACTERS),
                legendgroup=line.label,
                showlegend=line.label not in in_legend,
                mode="lines" if len(curve) > 1 else "markers",
                x=list(curve),
                y=list(curve.values()),
                line=stroke(colour, 3 if line.picked else 1.6, dash=dash),
                hovertemplate=f"{theme.plain(line.label)}, seed {line.seed}<br>step %{{x}}: %{{y}}<extra></extra>",
            )
            traces.append(trace)
            in_legend.add(line.label)

    layout: dict[str, Part] = {}
    for (heading, y_axis), panel in zip(axes.items(), panels, strict=True):
        if y_axis.get("type") == "log":
            y_axis = y_axis | log_ticks([value for line in lines for value in line.curves.get(heading, {}).values()])
        across = axis("training step", range=[-0.01 * steps, 1.02 * steps], zeroline=False, nticks=12 // len(axes))
        layout |= panel.axes(across, {"zeroline": False} | y_axis)
    return theme.figure(
        traces,
        theme.plain(title),
        stamp,
        height=400,
        margin={"t": 66, "b": 70, "r": 230},
        showlegend=True,
        legend={"x": 1.02, "y": 1, "font": {"size": 12}, "tracegroupgap": 2},
        annotations=[panel.heading(theme.plain(heading)) for heading, panel in zip(axes, panels, strict=True)],
        **layout,
    )


def message_figure(title: str) -> go.Figure:
    """A picture that only says why there is nothing to draw."""
    return theme.figure([], title, "", height=400, xaxis=theme.HIDDEN, yaxis=theme.HIDDEN)
