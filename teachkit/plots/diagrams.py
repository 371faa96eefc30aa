"""The slides' diagrams: SAB's two passes from a real trace, its attention over training, and SAS's method."""

from collections.abc import Sequence

import plotly.graph_objects as go
from torch import Tensor

from teachkit.plots import theme
from teachkit.plots.paths import arcs
from teachkit.plots.theme import Panel, Part
from teachkit.sab.credit import Edge, Trace

FLOW, GREEN = "#1f6fc4", "#1b8a3a"
HIDDEN = {"visible": False, "fixedrange": True}


def marks(name: str, x: Sequence[float], marker: Part, **options: object) -> Part:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": list(x),
        "y": [0] * len(x),
        "marker": marker,
        **options,
    }


def timeline(trace: Trace, traces: list[Part], filled: Sequence[int], colour: str, title: str, stamp: str) -> go.Figure:
    steps = range(1, trace.output_step + 1)
    symbols = ["square" if step in trace.stored and step < steps[-1] else "circle" for step in steps]
    look = {"size": 21, "opacity": 1, "symbol": symbols, "line": {"color": theme.BLUE, "width": 1.3}}
    chain = {
        "type": "scatter",
        "mode": "lines",
        "x": [1, steps[-1]],
        "y": [0, 0],
        "line": {"color": theme.LIGHT},
        "showlegend": False,
    }
    states = marks(
        "steps", steps, look | {"color": [colour if step in filled else "white" for step in steps]}, showlegend=False
    )
    states |= {
        "mode": "markers+text",
        "text": list(steps),
        "textfont": {"color": ["white" if step in filled else theme.INK for step in steps]},
    }
    key = marks(
        "stored", [-9], {"symbol": "square", "size": 11, "color": "white", "line": {"color": theme.BLUE, "width": 1.3}}
    )
    note = theme.label("output", steps[-1], 0, xref="x", yref="y", yshift=-22)
    axes = {"xaxis": HIDDEN | {"range": [0.4, steps[-1] + 0.8]}, "yaxis": HIDDEN | {"range": [-0.45, 1.05]}}
    return theme.figure([chain, *traces, states, key], title, stamp, 380, annotations=[note], **axes)


def forward_figure(trace: Trace, stamp: str) -> go.Figure:
    now = trace.output_step
    reads = [edge for edge in trace.reads if edge.step == now]
    scored = [Edge(now, source, 0, 0) for source in trace.stored if source < now]
    traces = [arcs("scored", scored, 1.1, now, {"color": "#9aa5ae", "width": 1.2})]
    traces += [
        arcs(
            "read, with its weight",
            [edge],
            1.1,
            now,
            {"color": theme.RED, "width": 2 + 4 * edge.weight},
            showlegend=not i,
        )
        for i, edge in enumerate(reads)
    ]
    figure = timeline(
        trace,
        traces,
        [edge.source for edge in reads],
        theme.RED,
        f"Step {now} scores {len(scored)} memories and reads {len(reads)}",
        stamp,
    )
    for edge in reads:
        figure.add_annotation(
            theme.label(f"{edge.weight:.2f}", edge.source, 0, colour=theme.RED, xref="x", yref="y", yshift=-22)
        )
    return figure


def backward_figure(trace: Trace, stamp: str) -> go.Figure:
    now, live = trace.output_step, [edge for edge in trace.reads if edge.gradient]
    walked = [x for step in trace.reached if step > 1 and step not in trace.cuts for x in (step - 1, step, None)]
    cuts = [step - 0.5 for step in trace.cuts if step <= now]
    traces = [
        arcs(
            "onward",
            [edge for edge in live if edge.step < now],
            1.1,
            now,
            {"color": "#9cc3ec", "width": 1},
            legendrank=2,
        ),
        arcs(
            "threshold",
            [edge for edge in trace.thresholds if edge.gradient and edge.step == now],
            -0.45,
            now,
            {"color": FLOW, "width": 1.3, "dash": "dash"},
            legendrank=3,
        ),
        arcs(
            "gradient", [edge for edge in live if edge.step == now], 1.1, now, {"color": FLOW, "width": 3}, legendrank=1
        ),
        {
            "type": "scatter",
            "mode": "lines",
            "x": walked,
            "y": [0] * len(walked),
            "line": {"color": FLOW, "width": 4},
            "showlegend": False,
        },
        marks("cut", cuts, {"symbol": "x-thin", "size": 9, "line": {"color": theme.RED, "width": 2.5}}),
    ]
    return timeline(
        trace, traces, trace.reached, FLOW, f"Step {now}'s credit reaches {len(trace.reached)} steps", stamp
    )


def snapshots_figure(maps: dict[int, Tensor], k_att: int, stamp: str) -> go.Figure:
    """Attention [answers, memories] after each number of training steps, from top to bottom."""
    traces, notes = [], []
    layout: dict[str, Part] = {}
    for n, (step, attention) in enumerate(maps.items()):
        top = 1 - n / (len(maps) - 0.36)
        panel, last = Panel(n + 1, (0, 1), (max(0, top - 0.64 / (len(maps) - 0.36)), top)), n == len(maps) - 1
        cells = [
            (k_att * (m + 1), row + 1, float(attention[row, m])) for row, m in (attention > 0.005).nonzero().tolist()
        ]
        x, y, weights = zip(*cells, strict=True) if cells else ((), (), ())
        shade = {
            "symbol": "square",
            "size": 4.2,
            "color": weights,
            "colorscale": theme.SHADES,
            "cmin": 0,
            "cmax": 0.6,
            "opacity": 1,
        }
        traces.append(
            panel.trace("scatter", mode="markers", x=x, y=y, marker=shade, showlegend=False)
        )  # which stay vectors
        frame = {"showgrid": False, "zeroline": False, "showline": True, "mirror": True}
        across = {
            "range": [-1, k_att * attention.shape[1] + 1],
            "showticklabels": last,
            "title": {"text": "step that was stored" * last},
        }
        layout |= panel.axes(
            frame | across,
            frame
            | {
                "range": [len(attention) + 1, 0],
                "tickvals": [1, len(attention)],
                "title": {"text": "answer" * (n == 1)},
            },
        )
        notes.append(panel.heading(f"<b>{'abcdef'[n]}</b>  after {step:,} training steps") | {"yshift": -1})
    return theme.figure(traces, "Attention moves to the first ten steps", stamp, 520, annotations=notes, **layout)


def method_figure() -> go.Figure:
    boxes = {  # centre, and half the width
        "query and<br>block summaries": (0.95, 2, 0.92),
        "selector<br>scores <b>s</b>": (3.1, 2, 0.7),
        "hard Top-K<br>no gradient": (5.3, 3.1, 0.85),
        "gates<br>log softmax(<b>s</b>)": (5.3, 0.9, 0.85),
        "attention<br>q K<sup>T</sup> + log <b>g</b>": (7.6, 2, 0.85),
        "LM<br>loss": (9.5, 2, 0.42),
    }
    ahead = [
        (1.87, 2, 2.4, 2),
        (3.5, 2.58, 4.45, 3.15),
        (3.8, 1.75, 4.45, 1.2),
        (6.15, 3.15, 7.2, 2.58),
        (6.15, 1.2, 6.75, 1.75),
        (8.45, 2.2, 9.08, 2.2),
    ]
    back = [(9.08, 1.8, 8.45, 1.8), (7.4, 1.42, 6.15, 0.65), (4.45, 0.65, 3.3, 1.42)]
    on_axes: Part = {"xref": "x", "yref": "y"}
    notes = [theme.label(text, x, y, **on_axes) for text, (x, y, _) in boxes.items()]
    notes += [
        {
            "ax": ax,
            "ay": ay,
            "x": x,
            "y": y,
            "axref": "x",
            "ayref": "y",
            "arrowhead": 2,
            "arrowwidth": width,
            "arrowcolor": colour,
            "text": "",
            **on_axes,
        }
        for arrows, colour, width in ((ahead, theme.BLUE, 1.6), (back, GREEN, 2.6))
        for ax, ay, x, y in arrows
    ]
    captions = [
        ("blocks S", 7.1, 3.2, theme.BLUE),
        ("backward", 7.35, 0.75, GREEN),
        ("trained", 2.75, 1.15, GREEN),
        ("frozen", 7.95, 2.85, theme.GREY),
    ]
    notes += [theme.label(text, x, y, colour=colour, **on_axes) for text, x, y, colour in captions]
    shapes = [
        {
            "type": "rect",
            "x0": x - half,
            "x1": x + half,
            "y0": y - 0.55,
            "y1": y + 0.55,
            "layer": "below",
            "line": {"color": theme.BLUE, "width": 1},
        }
        | {"fillcolor": "#dcefee" if text.startswith(("selector", "gates")) else theme.PALE}
        for text, (x, y, half) in boxes.items()
    ]
    axes = {"xaxis": HIDDEN | {"range": [0, 10]}, "yaxis": HIDDEN | {"range": [0.2, 3.8]}}
    stamp = theme.schematic("after Eq. 9 of the SAS paper.")
    return theme.figure(
        [], "The loss reaches the selector through the gates", stamp, 400, annotations=notes, shapes=shapes, **axes
    )
