"""SAB's forward and backward pass as the slides draw them, from a real trace."""

from functools import partial

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.sab.paths import Hop, along, arc, arcs, finding, of_the_output, reached_by
from teachkit.plots.theme import HIDDEN, Part, stroke
from teachkit.sab.credit import Edge, Trace

GRADIENT_COLOUR = "#1f6fc4"
ONWARD_COLOUR = "#9cc3ec"
READS_REACH = 1.1
THRESHOLDS_REACH = -0.45


def timeline(
    trace: Trace, traces: list[Part], notes: list[Part], fills: dict[int, str], title: str, stamp: str
) -> go.Figure:
    """The numbered steps up to the output, over these traces. `fills` has the colour of each step that has one."""
    now = trace.output_step
    steps = range(1, now + 1)
    outline = stroke(theme.BLUE, 1.3)
    marker = {
        "size": min(21, 340 / now),
        "opacity": 1,
        "line": outline,
        "symbol": ["square" if step in trace.stored and step < now else "circle" for step in steps],
        "color": [fills.get(step, "white") for step in steps],
    }
    colours = ["white" if fills.get(step) in (theme.RED, GRADIENT_COLOUR) else theme.INK for step in steps]
    ink = {"color": colours, "size": min(13, 230 / now)}
    chain = along([1, now], 0, "lines", line={"color": theme.LIGHT})
    states = along(steps, 0, "markers+text", name="steps", marker=marker, text=list(steps), textfont=ink)
    square = {"symbol": "square", "size": 11, "color": "white", "line": outline}
    key = along([-9], 0, name="stored", marker=square, showlegend=True)  # off the page: it is for the legend
    output = theme.ONLY.label("output", now, 0, yshift=-22, xshift=6)
    axes = {"xaxis": HIDDEN | {"range": [0.4, now + 1]}, "yaxis": HIDDEN | {"range": [-0.36, 1.12]}}
    return theme.figure([chain, *traces, states, key], title, stamp, 380, annotations=[output, *notes], **axes)


def arrowhead(edge: Edge, colour: str, direction: int) -> Part:
    """On top of a read's arc. A `direction` of 1 points forward in time, and -1 back."""
    x, y = arc(edge, READS_REACH, edge.step)
    top = theme.ONLY.label("", float(x.min() + x.max()) / 2, float(y.max()))
    look = {"arrowhead": 2, "arrowcolor": colour, "arrowwidth": 2 + 0.8 * abs(edge.weight), "arrowsize": 1.2}
    return top | look | {"showarrow": True, "ax": -18 * direction, "ay": 0, "xshift": 9 * direction}


def forward_figure(trace: Trace, stamp: str) -> go.Figure:
    now = trace.output_step
    reads = of_the_output(trace, trace.reads)
    scored = [Edge(now, source, 0, 0) for source in trace.stored if source < now]
    traces = [arcs("scored", scored, stroke("#8b969f", 1.2), READS_REACH, now)]
    notes = []
    for number, edge in enumerate(reads):
        line = stroke(theme.RED, 2 + 3 * abs(edge.weight))
        traces.append(arcs("read, with its weight", [edge], line, READS_REACH, now, showlegend=number == 0))
        notes.append(arrowhead(edge, theme.RED, 1))
        notes.append(theme.ONLY.label(f"{edge.weight:.2f}", edge.source, 0, colour=theme.RED, yshift=-22))
    title = f"Step {now} scores {len(scored)} memories and reads {len(reads)}"
    return timeline(trace, traces, notes, {edge.source: theme.RED for edge in reads}, title, stamp)


def backward_figure(trace: Trace, stamp: str, hop: Hop = Hop.ONWARD) -> go.Figure:
    """The credit up to this hop. Every hop has the same legend and axes, so that they can be laid over each other."""
    now = trace.output_step
    reached = reached_by(trace, hop)
    own = of_the_output(trace, trace.reads)
    carrying = [edge for edge in own if edge.gradient and hop >= Hop.JUMP]
    thresholds = [edge for edge in of_the_output(trace, trace.thresholds) if edge.gradient and hop >= Hop.JUMP]
    onward = [edge for edge in trace.reads if edge.gradient and edge.step < now and hop == Hop.ONWARD]
    passing_back = [step for step in reached if step - 1 in reached and step not in trace.cuts and hop >= Hop.LOCAL]
    links = [x for step in passing_back for x in (step - 1, step, None)]
    cuts = [step - 0.5 for step in trace.cuts if step <= now]
    cross = {"symbol": "x-thin", "size": 7, "line": stroke(theme.RED, 2.5)}
    above = partial(arcs, reach=READS_REACH, time=now)
    below = partial(arcs, reach=THRESHOLDS_REACH, time=now)
    traces = [
        above("read", own, stroke(theme.GREY, 1.5), showlegend=False),
        above("onward", onward, stroke(ONWARD_COLOUR, 1.2), legendrank=2),
        below("threshold", thresholds, stroke(GRADIENT_COLOUR, 1.3, dash="dash"), legendrank=3),
        above("gradient", carrying, stroke(GRADIENT_COLOUR, 3), legendrank=1),
        along(links, 0, "lines", line=stroke(GRADIENT_COLOUR, 4)),
        along(cuts, 0, name="cut", marker=cross, showlegend=True),
    ]
    notes = [
        arrowhead(edge, GRADIENT_COLOUR, -1) if edge in carrying else arrowhead(edge, theme.GREY, 1) for edge in own
    ]
    direct = reached_by(trace, min(hop, Hop.LOCAL))
    fills = dict.fromkeys(reached, ONWARD_COLOUR) | dict.fromkeys(direct, GRADIENT_COLOUR)
    caption = {
        Hop.READ: f"Forward: step {now} reads {theme.count(len(own), 'memory', 'memories')}",
        Hop.JUMP: "Backward: credit jumps along the reads",
        Hop.LOCAL: "It runs back to the nearest cut",
        Hop.ONWARD: f"With onward reads: {len(reached)} of {now} steps get credit",
    }[hop]
    notes.append(theme.label(f"<b>{caption}</b>", 0, 0, xanchor="left", yanchor="top", yshift=2))
    return timeline(trace, traces, notes, fills, finding(trace, hop), stamp)
