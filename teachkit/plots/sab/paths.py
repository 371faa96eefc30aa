"""Gradient paths: a timeline of reads, cuts and the credit that reaches each step."""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.theme import BARE, Part, axis, stroke
from teachkit.sab.credit import Edge, Trace

DECADES = 4  # of credit, on the colour scale
CREDIT_COLOURS = [[0, "#e3f1ef"], [0.4, "#9ad4cf"], [0.8, theme.TEAL], [1, "#0d2235"]]
COLOUR_BAR = {
    "x": 1,
    "xpad": 16,
    "y": 0.97,
    "yanchor": "top",
    "len": 0.33,
    "thickness": 10,
    "outlinewidth": 0,
    "tickfont": {"size": 11},
    **theme.ticks([0, -2, -4], ["most credit", "1% of that", "≤ 0.01%"]),
}

# Heights on the y axis
LANES = {"SAB": 0.0, "Truncated BPTT": -3.0, "Full BPTT": -4.8}
INPUTS_AT = -6.1
READS_REACH = 4.6
THRESHOLDS_REACH = -2.0

ANGLES = np.linspace(0, np.pi, 11)  # of the points of an arc, which a spline joins
ROOMY = 45  # the most steps that get markers of full size, and their inputs written under them
FAINT = 1 / 30  # of the largest gradient through a read


class Hop(IntEnum):
    """How far the credit has been followed."""

    READ = 1  # the output's step reads some memories
    JUMP = 2  # credit lands on the steps that stored them
    LOCAL = 3  # it runs back from those steps, and from the output's, to the nearest cut
    ONWARD = 4  # each of those steps passes it on through its own reads


class Traces(NamedTuple):
    """One output's credit under each method, in the order of the lanes."""

    sab: Trace
    truncated: Trace
    full: Trace


def arc(edge: Edge, reach: float, time: int) -> tuple[np.ndarray, np.ndarray]:
    """Half an ellipse from the reading step to its source. Longer jumps stand further from the lane."""
    radius = (edge.step - edge.source) / 2
    height = reach * (2 * radius / time) ** 0.8
    return edge.source + radius * (1 + np.cos(ANGLES)), height * np.sin(ANGLES)


def arcs(name: str, edges: Sequence[Edge], line: Part, reach: float, time: int, **options: object) -> Part:
    points = np.full((2, len(edges), len(ANGLES) + 1), np.nan, np.float32)  # a gap after each arc
    for number, edge in enumerate(edges):
        points[:, number, :-1] = arc(edge, reach, time)
    x, y = points.reshape(2, -1) if edges else ([None], [None])  # an empty trace would drop out of the legend
    return scatter(x, y, "lines", name=name, line=line | {"shape": "spline"}, hoverinfo="skip", **options)


def scatter(x: object, y: object, mode: str = "markers", **options: object) -> Part:
    return {"type": "scatter", "mode": mode, "x": x, "y": y, **options}


def along(x: Sequence[float | None], y: float, mode: str = "markers", **options: object) -> Part:
    """Points on one level, which stay out of the legend unless told otherwise."""
    return scatter(list(x), [y] * len(x), mode, **{"showlegend": False} | options)


def of_the_output(trace: Trace, edges: list[Edge]) -> list[Edge]:
    return [edge for edge in edges if edge.step == trace.output_step]


def landings(trace: Trace) -> set[int]:
    """The steps to which the output's own step sends credit: those that it read, and the one that set its threshold."""
    edges = of_the_output(trace, trace.reads + trace.thresholds)
    return {edge.source for edge in edges if edge.gradient} & set(trace.reached)


def reached_by(trace: Trace, hop: Hop) -> list[int]:
    """The steps that the credit has reached after this hop."""
    steps = {trace.output_step}
    if hop >= Hop.JUMP:
        steps |= landings(trace)
    if hop >= Hop.LOCAL:
        starts = steps if trace.mental_updates else {trace.output_step}
        steps = steps | {step for start in starts for step in trace.local_steps(start)}
    return [step for step in trace.reached if step in steps or hop == Hop.ONWARD]


def edge_traces(trace: Trace, hop: Hop) -> list[Part]:
    """The arcs: reads above SAB's lane, and thresholds below it."""
    time = len(trace.credit)
    above = partial(arcs, reach=READS_REACH, time=time)
    below = partial(arcs, reach=THRESHOLDS_REACH, time=time)
    dashed = partial(stroke, theme.ORANGE, dash="dash")
    own_reads = of_the_output(trace, trace.reads)
    reads = own_reads
    thresholds = []
    traces = []
    if hop >= Hop.JUMP:
        thresholds = [edge for edge in of_the_output(trace, trace.thresholds) if edge.gradient]
        traces.append(below("to the memory that sets the threshold", thresholds, dashed(2.2), legendrank=3))
    if hop == Hop.ONWARD:
        reads = [edge for edge in trace.reads if edge.gradient]
        thresholds = [edge for edge in trace.thresholds if edge.gradient]
        onward = [edge for edge in reads if edge.step != trace.output_step]
        notable = FAINT * max((edge.gradient for edge in reads), default=0)
        faint = [edge for edge in onward if edge.gradient < notable]
        strong = [edge for edge in onward if edge.gradient >= notable]
        traces += [
            below("onward thresholds", thresholds, dashed(1), opacity=0.45, showlegend=False),
            above("faint reads", faint, stroke("rgba(0,150,150,0.25)", 0.9), showlegend=False, legendgroup="onward"),
            above("onward reads", strong, stroke("rgba(0,135,140,0.8)", 1.7), legendrank=2, legendgroup="onward"),
        ]

    largest = max((abs(edge.weight) for edge in own_reads), default=1)
    by_width: dict[float, list[Edge]] = {}
    for edge in own_reads:
        by_width.setdefault(round(1.5 + 4 * abs(edge.weight) / largest), []).append(edge)
    for number, (width, edges) in enumerate(by_width.items()):
        legend: Part = {"showlegend": number == 0, "legendrank": 1, "legendgroup": "own"}
        traces.append(above("the output's read", edges, stroke(theme.BLUE, width), **legend))
    return [*traces, edge_handles(reads, thresholds, time)]


def edge_handles(reads: list[Edge], thresholds: list[Edge], time: int) -> Part:
    """An invisible point at the top of each arc, which answers to hovering."""
    x = []
    y = []
    texts = []
    for edge in reads + thresholds:
        reach = READS_REACH if edge.weight else THRESHOLDS_REACH
        across, up = arc(edge, reach, time)
        x.append(across[len(ANGLES) // 2])
        y.append(up[len(ANGLES) // 2])
        if edge.weight:
            what = f"step {edge.step} reads step {edge.source} with weight {edge.weight:.2f}"
        else:
            what = f"step {edge.source} sets the threshold of step {edge.step}"
        texts.append(f"{what}<br>gradient along this arc: {edge.gradient:.2g}")
    hidden: Part = {"marker": {"opacity": 0, "size": 4}, "showlegend": False}
    return scatter(np.array(x), np.array(y), name="edges", text=texts, hoverinfo="text", **hidden)


def lane(name: str, trace: Trace, shown: list[int], most: float) -> list[Part]:
    """The chain of steps, broken at the cuts. The `shown` steps are coloured, and `most` is the darkest credit."""
    y = LANES[name]
    steps = range(1, len(trace.credit) + 1)
    scale = min(1, max(0.3, ROOMY / len(steps)))
    cuts = set(trace.cuts)
    chain = [x for step in steps for x in ([None, step] if step in cuts else [step])]
    tick = {"symbol": "line-ns", "size": 15 * scale, "line": stroke("#c0485a", 1.8 * scale)}

    def shapes(chosen: Sequence[int]) -> str | list[str]:
        return ["square" if step in trace.stored else "circle" for step in chosen] if trace.stored else "circle"

    others = [step for step in steps if step not in shown]
    hollow = {"size": 9 * scale, "color": "white", "symbol": shapes(others), "line": stroke(theme.LIGHT, 1.5)}
    reasons = ["credit arrives at a later hop" if trace.credit[step - 1] else "no credit" for step in others]

    credits = [trace.credit[step - 1] for step in shown]
    levels = np.array([max(math.log10(credit / most), -DECADES) for credit in credits])
    filled = {"size": scale * (16 + 1.5 * levels), "color": levels, "symbol": shapes(shown), "opacity": 1}
    filled |= {"colorscale": CREDIT_COLOURS, "cmin": -DECADES, "cmax": 0, "line": stroke(theme.TEAL, 1)}
    if name == "SAB":
        filled["colorbar"] = COLOUR_BAR
    traces = [
        along(chain, y, "lines", line=stroke(theme.LIGHT, 2), hoverinfo="skip"),
        along(others, y, marker=hollow, text=reasons, hovertemplate="step %{x}: %{text}<extra></extra>"),
        along(shown, y, name=name, customdata=credits, marker=filled),
    ]
    traces[-1]["hovertemplate"] = "step %{x}: credit %{customdata:.2g}<extra></extra>"
    if cuts:
        places = [step - 0.5 for step in trace.cuts]
        traces.append(along(places, y, name="cut", marker=tick, hoverinfo="skip", showlegend=name == "SAB"))
    return traces


def finding(trace: Trace, hop: Hop) -> str:
    now = trace.output_step
    reads = theme.count(len(of_the_output(trace, trace.reads)), "memory", "memories")
    reached = reached_by(trace, hop)
    steps = theme.count(len(reached), "step", "steps")
    if hop == Hop.READ:
        return f"The read: in the forward pass, step {now} reads {reads}"
    if hop == Hop.JUMP:
        landed = theme.count(len(landings(trace)), "stored step", "stored steps")
        return f"The jump: credit goes from step {now} straight to {landed}"
    if hop == Hop.LOCAL:
        starts = f"step {now} and from each step that it jumped to" if trace.mental_updates else f"step {now} alone"
        return f"The local steps: credit runs back from {starts}, and has reached {steps}"
    return f"Step {now} reads {reads}, and its credit reaches {steps}, back to step {min(reached, default=now)}"


def paths_figure(traces: Traces, inputs: Sequence[str], stamp: str, hop: Hop = Hop.ONWARD) -> go.Figure:
    """One output's credit under SAB, and under the two kinds of BPTT. `inputs` labels each step, if it is not empty."""
    time = len(traces.sab.credit)
    now = traces.sab.output_step
    most = max(max(trace.credit) for trace in traces)
    parts = edge_traces(traces.sab, hop)
    notes = [theme.ONLY.label("<b>output</b>", now, READS_REACH, colour="#8a5f00", yanchor="bottom")]
    for (name, y), trace in zip(LANES.items(), traces, strict=True):
        shown = reached_by(trace, hop) if name == "SAB" else trace.reached
        parts += lane(name, trace, shown, most)
        tally = f"<b>{len(shown)}</b> of {now}<br>get credit"
        notes.append(theme.label(tally, 1, y, 12, yref="y", xanchor="left", xshift=4, align="left", name=name))
    square = {"symbol": "square", "size": 10, "color": "white", "line": stroke(theme.GREY, 1.5)}
    parts.append(scatter([None], [None], name="stored as a memory", marker=square))

    rows = {y: name.replace(" ", "<br>") for name, y in LANES.items()}
    if inputs and time <= ROOMY:
        parts.append(along(range(1, time + 1), INPUTS_AT, "text", name="input", text=list(inputs), hoverinfo="none"))
        rows[INPUTS_AT] = "input"
    fixed = BARE | {"fixedrange": True}
    return theme.figure(
        parts,
        finding(traces.sab, hop),
        stamp,
        height=460,
        margin={"l": 80, "r": 100, "t": 70, "b": 66},
        xaxis=axis("step", range=[0.3, time + 0.7], **BARE),
        yaxis=fixed | theme.ticks(rows, rows.values()) | {"range": [INPUTS_AT - 0.5, READS_REACH + 0.7]},
        shapes=[theme.shape("rect", (now - 0.5, now + 0.5), (INPUTS_AT - 0.5, READS_REACH), {"width": 0}, theme.CREAM)],
        annotations=notes,
        meta=theme.on_a_phone(theme.Strip(scale=0.5)),
    )
