"""Gradient paths: a timeline of reads, cuts and the credit that reaches each step."""

import math
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.theme import Part
from teachkit.sab.credit import Edge, Trace

DECADES = 4  # of credit, on the colour scale
CREDIT = [[0, "#e3f1ef"], [0.4, "#9ad4cf"], [0.8, theme.TEAL], [1, "#0d2235"]]
LANES = (0, -3.3, -4.9)  # SAB, truncated BPTT, full BPTT
SYMBOLS_AT, ABOVE, BELOW = -6.1, 4.6, -2.2
ANGLES = np.linspace(0, np.pi, 25)


def arc(edge: Edge, reach: float, time: int) -> tuple[np.ndarray, np.ndarray]:
    """Half an ellipse from the reading step to its source. Longer jumps stand further from the lane."""
    radius = (edge.step - edge.source) / 2
    return edge.source + radius * (1 + np.cos(ANGLES)), reach * (2 * radius / time) ** 0.8 * np.sin(ANGLES)


def arcs(name: str, edges: Sequence[Edge], reach: float, time: int, line: Part, **options: object) -> Part:
    points = np.full((2, len(edges), len(ANGLES) + 1), np.nan, np.float32)  # a gap after each arc
    for i, edge in enumerate(edges):
        points[:, i, :-1] = arc(edge, reach, time)
    x, y = points.reshape(2, -1) if edges else ([None], [None])  # an empty trace would drop out of the legend
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": x,
        "y": y,
        "line": line,
        "hoverinfo": "skip",
        **options,
    }


def edge_traces(trace: Trace) -> list[Part]:
    time = len(trace.credit)
    own = [edge for edge in trace.reads if edge.step == trace.output_step]
    onward = [edge for edge in trace.reads if edge.gradient and edge.step != trace.output_step]
    notable = max((edge.gradient for edge in trace.reads), default=0) / 30
    strong, faint = [e for e in onward if e.gradient >= notable], [e for e in onward if e.gradient < notable]
    idle = [edge for edge in trace.reads if not edge.gradient]
    thresholds = [edge for edge in trace.thresholds if edge.gradient]
    own_threshold = [edge for edge in thresholds if edge.step == trace.output_step]
    dashed = {"color": theme.ORANGE, "dash": "dash"}
    traces = [
        arcs("read without credit", idle, ABOVE, time, {"color": "#e6eaee", "width": 0.7}, legendrank=3),
        arcs("faint read", faint, ABOVE, time, {"color": "rgba(0,150,150,0.25)", "width": 0.9}, showlegend=False),
        arcs(
            "read that passes credit on",
            strong,
            ABOVE,
            time,
            {"color": "rgba(0,135,140,0.8)", "width": 1.7},
            legendrank=2,
        ),
        arcs("threshold", thresholds, BELOW, time, dashed | {"width": 1}, opacity=0.45, showlegend=False),
        arcs("threshold: gradient without a read", own_threshold, BELOW, time, dashed | {"width": 2.2}, legendrank=4),
    ]
    for i, edge in enumerate(own):
        line = {"color": theme.BLUE, "width": 1.5 + 7 * edge.weight}
        traces.append(arcs("the output's read", [edge], ABOVE, time, line, showlegend=i == 0, legendrank=1))

    handles = [(edge, ABOVE, f"weight {edge.weight:.2f}") for edge in onward + own]
    handles += [(edge, BELOW, "the threshold, not read") for edge in thresholds]
    tops = [[float(axis[len(ANGLES) // 2]) for axis in arc(edge, reach, time)] for edge, reach, _ in handles]
    text = [f"step {e.step} → memory of step {e.source}<br>{what}, gradient {e.gradient:.2g}" for e, _, what in handles]
    hover = {"type": "scatter", "mode": "markers", "marker": {"opacity": 0}, "hoverinfo": "text", "showlegend": False}
    return [*traces, hover | {"name": "edges", "x": [x for x, _ in tops], "y": [y for _, y in tops], "text": text}]


def lane(name: str, trace: Trace, y: float, top: float) -> list[Part]:
    """The chain of steps, broken at the cuts. `top` is the credit that gets the darkest colour."""
    steps, reached, first = range(1, len(trace.credit) + 1), trace.reached, y == LANES[0]
    levels = [max(math.log10(trace.credit[step - 1] / top), -DECADES) for step in reached]
    chain = [x for step in steps for x in ([None, step] if step in trace.cuts else [step])]
    scale = {"colorscale": CREDIT, "cmin": -DECADES, "cmax": 0, "showscale": first}
    bar = {
        "title": {"text": "credit", "font": {"size": 13}},
        "thickness": 10,
        "len": 0.33,
        "y": 1,
        "yanchor": "top",
        "x": 1,
        "outlinewidth": 0,
    }
    scale["colorbar"] = bar | theme.ticks([0, -2, -4], ["most", "10⁻²", "≤ 10⁻⁴"])

    def points(x: Sequence[float | None], **options: object) -> Part:
        return {"type": "scatter", "mode": "markers", "x": list(x), "y": [y] * len(x), "showlegend": False, **options}

    def shapes(chosen: Sequence[int]) -> list[str]:
        return ["square" if step in trace.stored else "circle" for step in chosen]

    hollow = {"size": 9, "color": "white", "symbol": shapes(steps), "line": {"color": theme.LIGHT, "width": 1.5}}
    filled = {"size": [17 + 1.6 * level for level in levels], "color": levels, "symbol": shapes(reached), "opacity": 1}
    cut = {"symbol": "line-ns", "size": 15, "line": {"color": "#c0485a", "width": 1.8}}
    return [
        points(chain, mode="lines", line={"color": theme.LIGHT, "width": 2}, hoverinfo="skip"),
        points(steps, marker=hollow, hovertemplate="step %{x}: no credit<extra></extra>"),
        points([step - 0.5 for step in trace.cuts], name="cut", marker=cut, hoverinfo="skip", showlegend=first),
        points(
            reached,
            name=name,
            customdata=[trace.credit[step - 1] for step in reached],
            marker=filled | scale | {"line": {"color": theme.TEAL, "width": 1}},
            hovertemplate="step %{x}: credit %{customdata:.2g}",
        ),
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
    square = {"symbol": "square", "size": 10, "color": "white", "line": {"color": theme.GREY, "width": 1.5}}
    traces += [
        {"type": "scatter", "mode": "markers", "name": "stored", "x": [None], "y": [None], "marker": square},
        {"type": "scatter", "mode": "text", "name": "input", "x": list(range(1, time + 1)), "y": [SYMBOLS_AT] * time}
        | {"text": list(symbols), "showlegend": False, "hoverinfo": "skip"},
    ]
    notes.append(theme.label("<b>output</b>", output, ABOVE, xref="x", yref="y", colour="#8a5f00", yanchor="bottom"))
    band = {
        "type": "rect",
        "x0": output - 0.5,
        "x1": output + 0.5,
        "y0": SYMBOLS_AT - 0.4,
        "y1": ABOVE,
        "layer": "below",
    }
    reads = theme.count(sum(edge.step == output for edge in sab.reads), "memory", "memories")
    reached = theme.count(len(sab.reached), "step", "steps")
    earliest = min(sab.reached, default=output)
    plain = {"showgrid": False, "zeroline": False, "fixedrange": True}
    names = theme.ticks([*LANES, SYMBOLS_AT], ["<b>SAB</b>", "Truncated<br>BPTT", "Full<br>BPTT", "input"])
    return theme.figure(
        traces,
        f"Step {output} reads {reads}, and its credit reaches {reached}, back to step {earliest}",
        stamp,
        height=560,
        margin={"l": 85, "r": 85, "t": 80, "b": 75},
        xaxis=plain
        | {"title": {"text": "step"}, "range": [0.3, time + 0.7], **theme.ticks([1, *range(5, time + 1, 5)])},
        yaxis=plain | names | {"range": [SYMBOLS_AT - 0.5, ABOVE + 0.5]},
        shapes=[band | {"fillcolor": "#fdf3d9", "line": {"width": 0}}],
        annotations=notes,
    )
