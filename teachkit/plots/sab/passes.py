"""SAB's forward and backward pass as the slides draw them, from a real trace."""

from collections.abc import Sequence
from functools import partial

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.sab.paths import along, arc, arcs, of_the_output
from teachkit.plots.theme import HIDDEN, Part, stroke
from teachkit.sab.credit import Edge, Trace

GRADIENT_COLOUR = "#1f6fc4"
READS_REACH = 1.1
THRESHOLDS_REACH = -0.45


def timeline(trace: Trace, traces: list[Part], filled: Sequence[int], colour: str, title: str, stamp: str) -> go.Figure:
    """The numbered steps up to the output, over these traces. The `filled` steps take the colour."""
    now = trace.output_step
    steps = range(1, now + 1)
    outline = stroke(theme.BLUE, 1.3)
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
    axes = {"xaxis": HIDDEN | {"range": [0.4, now + 0.8]}, "yaxis": HIDDEN | {"range": [THRESHOLDS_REACH, 1.05]}}
    return theme.figure([chain, *traces, states, key], title, stamp, 380, annotations=[note], **axes)


def arrowhead(edge: Edge) -> Part:
    """On top of a read's arc. It points from the memory to the step that reads it."""
    x, y = arc(edge, READS_REACH, edge.step)
    top = theme.ONLY.label("", float(x.min() + x.max()) / 2, float(y.max()))
    look = {"arrowhead": 2, "arrowcolor": theme.RED, "arrowwidth": 2 + 0.8 * edge.weight, "arrowsize": 1.2}
    return top | look | {"showarrow": True, "ax": -18, "ay": 0, "xshift": 9}


def forward_figure(trace: Trace, stamp: str) -> go.Figure:
    now = trace.output_step
    reads = of_the_output(trace, trace.reads)
    scored = [Edge(now, source, 0, 0) for source in trace.stored if source < now]
    traces = [arcs("scored", scored, stroke("#9aa5ae", 1.2), READS_REACH, now)]
    for number, edge in enumerate(reads):
        line = stroke(theme.RED, 2 + 4 * edge.weight)
        traces.append(arcs("read, with its weight", [edge], line, READS_REACH, now, showlegend=number == 0))
    title = f"Step {now} scores {len(scored)} memories and reads {len(reads)}"
    figure = timeline(trace, traces, [edge.source for edge in reads], theme.RED, title, stamp)
    for edge in reads:
        figure.add_annotation(arrowhead(edge))
        figure.add_annotation(theme.ONLY.label(f"{edge.weight:.2f}", edge.source, 0, colour=theme.RED, yshift=-22))
    return figure


def backward_figure(trace: Trace, stamp: str) -> go.Figure:
    now = trace.output_step
    reads = [edge for edge in trace.reads if edge.gradient]
    onward = [edge for edge in reads if edge.step < now]
    thresholds = [edge for edge in of_the_output(trace, trace.thresholds) if edge.gradient]
    passing_back = [step for step in trace.reached if step > 1 and step not in trace.cuts]
    links = [x for step in passing_back for x in (step - 1, step, None)]
    cuts = [step - 0.5 for step in trace.cuts if step <= now]
    cross = {"symbol": "x-thin", "size": 9, "line": stroke(theme.RED, 2.5)}
    above = partial(arcs, reach=READS_REACH, time=now)
    below = partial(arcs, reach=THRESHOLDS_REACH, time=now)
    traces = [
        above("onward", onward, stroke("#9cc3ec", 1), legendrank=2),
        below("threshold", thresholds, stroke(GRADIENT_COLOUR, 1.3, dash="dash"), legendrank=3),
        above("gradient", of_the_output(trace, reads), stroke(GRADIENT_COLOUR, 3), legendrank=1),
        along(links, 0, "lines", line=stroke(GRADIENT_COLOUR, 4)),
        along(cuts, 0, name="cut", marker=cross, showlegend=True),
    ]
    title = f"Step {now}'s credit reaches {len(trace.reached)} steps"
    return timeline(trace, traces, trace.reached, GRADIENT_COLOUR, title, stamp)
