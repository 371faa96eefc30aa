"""SAB's forward and backward pass as the slides draw them, from a real trace."""

from collections.abc import Sequence
from functools import partial

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.sab.paths import along, arcs
from teachkit.plots.theme import HIDDEN, Part, stroke
from teachkit.sab.credit import Edge, Trace

FLOW, ABOVE, BELOW = "#1f6fc4", 1.1, -0.45


def timeline(trace: Trace, traces: list[Part], filled: Sequence[int], colour: str, title: str, stamp: str) -> go.Figure:
    now, outline = trace.output_step, stroke(theme.BLUE, 1.3)
    steps = range(1, now + 1)
    marker = {
        "size": 21,
        "opacity": 1,
        "line": outline,
        "symbol": ["square" if step in trace.stored and step < now else "circle" for step in steps],
        "color": [colour if step in filled else "white" for step in steps],
    }
    ink = {"color": ["white" if step in filled else theme.INK for step in steps]}
    chain = along([1, now], 0, "lines", line={"color": theme.LIGHT})
    states = along(steps, 0, "markers+text", name="steps", marker=marker, text=list(steps), textfont=ink)
    square = {"symbol": "square", "size": 11, "color": "white", "line": outline}
    key = along([-9], 0, name="stored", marker=square, showlegend=True)  # off the page: it is for the legend
    note = theme.ONLY.label("output", now, 0, yshift=-22)
    axes = {"xaxis": HIDDEN | {"range": [0.4, now + 0.8]}, "yaxis": HIDDEN | {"range": [BELOW, 1.05]}}
    return theme.figure([chain, *traces, states, key], title, stamp, 380, annotations=[note], **axes)


def forward_figure(trace: Trace, stamp: str) -> go.Figure:
    now = trace.output_step
    reads = [edge for edge in trace.reads if edge.step == now]
    scored = [Edge(now, source, 0, 0) for source in trace.stored if source < now]
    traces = [arcs("scored", scored, stroke("#9aa5ae", 1.2), ABOVE, now)]
    for i, edge in enumerate(reads):
        line = stroke(theme.RED, 2 + 4 * edge.weight)
        traces.append(arcs("read, with its weight", [edge], line, ABOVE, now, showlegend=i == 0))
    title = f"Step {now} scores {len(scored)} memories and reads {len(reads)}"
    figure = timeline(trace, traces, [edge.source for edge in reads], theme.RED, title, stamp)
    for edge in reads:
        figure.add_annotation(theme.ONLY.label(f"{edge.weight:.2f}", edge.source, 0, colour=theme.RED, yshift=-22))
    return figure


def backward_figure(trace: Trace, stamp: str) -> go.Figure:
    now, live = trace.output_step, [edge for edge in trace.reads if edge.gradient]
    thresholds = [edge for edge in trace.thresholds if edge.gradient and edge.step == now]
    walked = [x for step in trace.reached if step > 1 and step not in trace.cuts for x in (step - 1, step, None)]
    cross = {"symbol": "x-thin", "size": 9, "line": stroke(theme.RED, 2.5)}
    above, below = partial(arcs, reach=ABOVE, time=now), partial(arcs, reach=BELOW, time=now)
    traces = [
        above("onward", [edge for edge in live if edge.step < now], stroke("#9cc3ec", 1), legendrank=2),
        below("threshold", thresholds, stroke(FLOW, 1.3, dash="dash"), legendrank=3),
        above("gradient", [edge for edge in live if edge.step == now], stroke(FLOW, 3), legendrank=1),
        along(walked, 0, "lines", line=stroke(FLOW, 4)),
        along([step - 0.5 for step in trace.cuts if step <= now], 0, name="cut", marker=cross, showlegend=True),
    ]
    title = f"Step {now}'s credit reaches {len(trace.reached)} steps"
    return timeline(trace, traces, trace.reached, FLOW, title, stamp)
