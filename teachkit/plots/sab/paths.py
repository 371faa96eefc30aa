"""Gradient paths: a timeline of reads, cuts and the credit that reaches each step."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.theme import BARE, Part, axis, stroke
from teachkit.sab.credit import Edge, Trace

DECADES = 4  # of credit, on the colour scale
CREDIT = [[0, "#e3f1ef"], [0.4, "#9ad4cf"], [0.8, theme.TEAL], [1, "#0d2235"]]
COLOUR_BAR = {"title": {"text": "credit", "font": {"size": 13}}, "thickness": 10, "len": 0.33, "outlinewidth": 0}
COLOUR_BAR |= {"x": 1, "y": 1, "yanchor": "top", **theme.ticks([0, -2, -4], ["most", "10⁻²", "≤ 10⁻⁴"])}
LANES = (0, -3.3, -4.9)  # SAB, truncated BPTT, full BPTT
SYMBOLS_AT, ABOVE, BELOW = -6.1, 4.6, -2.2
ANGLES = np.linspace(0, np.pi, 25)


def arc(edge: Edge, reach: float, time: int) -> tuple[np.ndarray, np.ndarray]:
    """Half an ellipse from the reading step to its source. Longer jumps stand further from the lane."""
    radius = (edge.step - edge.source) / 2
    return edge.source + radius * (1 + np.cos(ANGLES)), reach * (2 * radius / time) ** 0.8 * np.sin(ANGLES)


def arcs(name: str, edges: Sequence[Edge], line: Part, reach: float, time: int, **options: object) -> Part:
    points = np.full((2, len(edges), len(ANGLES) + 1), np.nan, np.float32)  # a gap after each arc
    for i, edge in enumerate(edges):
        points[:, i, :-1] = arc(edge, reach, time)
    x, y = points.reshape(2, -1) if edges else ([None], [None])  # an empty trace would drop out of the legend
    return scatter(x, y, "lines", name=name, line=line, hoverinfo="skip", **options)


def scatter(x: object, y: object, mode: str = "markers", **options: object) -> Part:
    return {"type": "scatter", "mode": mode, "x": x, "y": y, **options}


def along(x: Sequence[float | None], y: float, mode: str = "markers", **options: object) -> Part:
    """Points on one level, which stay out of the legend unless told otherwise."""
    return scatter(list(x), [y] * len(x), mode, **{"showlegend": False} | options)


def edge_traces(trace: Trace) -> list[Part]:
    time = len(trace.credit)
    own = [edge for edge in trace.reads if edge.step == trace.output_step]
    onward = [edge for edge in trace.reads if edge.gradient and edge.step != trace.output_step]
    notable = max((edge.gradient for edge in trace.reads), default=0) / 30
    strong, faint = [e for e in onward if e.gradient >= notable], [e for e in onward if e.gradient < notable]
    idle = [edge for edge in trace.reads if not edge.gradient]
    thresholds = [edge for edge in trace.thresholds if edge.gradient]
    own_threshold = [edge for edge in thresholds if edge.step == trace.output_step]
    above, below = partial(arcs, reach=ABOVE, time=time), partial(arcs, reach=BELOW, time=time)
    dashed = partial(stroke, theme.ORANGE, dash="dash")
    traces = [
        above("read without credit", idle, stroke("#e6eaee", 0.7), legendrank=3),
        above("faint read", faint, stroke("rgba(0,150,150,0.25)", 0.9), showlegend=False),
        above("read that passes credit on", strong, stroke("rgba(0,135,140,0.8)", 1.7), legendrank=2),
        below("threshold", thresholds, dashed(1), opacity=0.45, showlegend=False),
        below("threshold: gradient without a read", own_threshold, dashed(2.2), legendrank=4),
    ]
    for i, edge in enumerate(own):
        line = stroke(theme.BLUE, 1.5 + 7 * edge.weight)
        traces.append(above("the output's read", [edge], line, showlegend=i == 0, legendrank=1))

    handles = [(edge, ABOVE, f"weight {edge.weight:.2f}") for edge in onward + own]
    handles += [(edge, BELOW, "the threshold, not read") for edge in thresholds]
    tops = [[float(each[len(ANGLES) // 2]) for each in arc(edge, reach, time)] for edge, reach, _ in handles]
    text = [f"step {e.step} → memory of step {e.source}<br>{what}, gradient {e.gradient:.2g}" for e, _, what in handles]
    hover: Part = {"name": "edges", "text": text, "marker": {"opacity": 0}, "hoverinfo": "text", "showlegend": False}
    return [*traces, scatter([x for x, _ in tops], [y for _, y in tops], **hover)]


def lane(name: str, trace: Trace, y: float, top: float) -> list[Part]:
    """The chain of steps, broken at the cuts. `top` is the credit that gets the darkest colour."""
    steps, reached, first = range(1, len(trace.credit) + 1), trace.reached, y == LANES[0]
    levels = [max(math.log10(trace.credit[step - 1] / top), -DECADES) for step in reached]
    chain = [x for step in steps for x in ([None, step] if step in trace.cuts else [step])]

    def shapes(chosen: Sequence[int]) -> list[str]:
        return ["square" if step in trace.stored else "circle" for step in chosen]

    hollow = {"size": 9, "color": "white", "symbol": shapes(steps), "line": stroke(theme.LIGHT, 1.5)}
    cut = {"symbol": "line-ns", "size": 15, "line": stroke("#c0485a", 1.8)}
    filled = {"size": [17 + 1.6 * level for level in levels], "color": levels, "symbol": shapes(reached), "opacity": 1}
    filled |= {"colorscale": CREDIT, "cmin": -DECADES, "cmax": 0, "showscale": first, "colorbar": COLOUR_BAR}
    filled["line"], credits = stroke(theme.TEAL, 1), [trace.credit[step - 1] for step in reached]
    hover = "step %{x}: credit %{customdata:.2g}"
    return [
        along(chain, y, "lines", line=stroke(theme.LIGHT, 2), hoverinfo="skip"),
        along(steps, y, marker=hollow, hovertemplate="step %{x}: no credit<extra></extra>"),
        along([step - 0.5 for step in trace.cuts], y, name="cut", marker=cut, hoverinfo="skip", showlegend=first),
        along(reached, y, name=name, customdata=credits, marker=filled, hovertemplate=hover),
    ]


def paths_figure(sab: Trace, truncated: Trace, full: Trace, symbols: Sequence[str], stamp: str) -> go.Figure:
    """One output's credit under SAB, and under the two kinds of BPTT. `symbols` labels the input at each step."""
    lanes = {"SAB": sab, "Truncated BPTT": truncated, "Full BPTT": full}
    time, output = len(sab.credit), sab.output_step
    top = max(max(trace.credit) for trace in lanes.values())
    traces, notes = edge_traces(sab), []
    for (name, trace), y in zip(lanes.items(), LANES, strict=True):
        traces += lane(name, trace, y, top)
        text = f"<b>{len(trace.reached)}</b> of {output}<br>reached"
        notes.append(theme.label(text, 1, y, yref="y", xanchor="left", xshift=4, align="left", name=name))
    square = {"symbol": "square", "size": 10, "color": "white", "line": stroke(theme.GREY, 1.5)}
    traces.append(scatter([None], [None], name="stored", marker=square))
    traces.append(along(range(1, time + 1), SYMBOLS_AT, "text", name="input", text=list(symbols), hoverinfo="skip"))
    notes.append(theme.ONLY.label("<b>output</b>", output, ABOVE, colour="#8a5f00", yanchor="bottom"))
    band = theme.shape("rect", (output - 0.5, output + 0.5), (SYMBOLS_AT - 0.4, ABOVE), {"width": 0}, "#fdf3d9")
    reads = theme.count(sum(edge.step == output for edge in sab.reads), "memory", "memories")
    reached = theme.count(len(sab.reached), "step", "steps")
    earliest = min(sab.reached, default=output)
    plain = BARE | {"fixedrange": True}
    names = theme.ticks([*LANES, SYMBOLS_AT], ["<b>SAB</b>", "Truncated<br>BPTT", "Full<br>BPTT", "input"])
    return theme.figure(
        traces,
        f"Step {output} reads {reads}, and its credit reaches {reached}, back to step {earliest}",
        stamp,
        height=560,
        margin={"l": 85, "r": 85, "t": 80, "b": 75},
        xaxis=axis("step", range=[0.3, time + 0.7], **plain, **theme.ticks([1, *range(5, time + 1, 5)])),
        yaxis=plain | names | {"range": [SYMBOLS_AT - 0.5, ABOVE + 0.5]},
        shapes=[band],
        annotations=notes,
    )
