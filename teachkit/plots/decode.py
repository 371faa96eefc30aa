"""Where a decode step's time goes: measured, reported by the paper, and bounded by bytes."""

import plotly.graph_objects as go

from teachkit.experiments.records import Record
from teachkit.papers import sas as paper
from teachkit.plots import theme
from teachkit.plots.theme import Panel, Part
from teachkit.sas.traffic import bytes_per_step, ideal_speed_up

STAGES = {"attend": ("attention", theme.TEAL), "score": ("scoring", theme.SKY), "top_k": ("Top-K", theme.ORANGE)}
CONTEXTS = [8192 << doublings for doublings in range(7)]
MILLISECONDS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


def thousands(tokens: int | str) -> str:
    return f"{int(tokens) // 1024}K"


def context_axis(contexts: list[int]) -> Part:
    return {"title": {"text": "context (tokens)"}, "type": "log", **theme.ticks(contexts, map(thousands, contexts))}


def line(panel: Panel, name: str, x: list[int], y: list[float], colour: str, **options: object) -> Part:
    return panel.trace(
        "scatter", mode="lines+markers", name=name, x=x, y=y, line={"color": colour, "width": 2.5}, **options
    )


def breakdown_figure(record: Record, budget: int) -> go.Figure:
    """Above, a record of `bench_decode` at one budget. Below, the few numbers that the paper states."""
    rows = [row for row in record["values"] if row["budget"] == budget]
    if not rows:
        raise ValueError(f"budget must be one of {sorted({row['budget'] for row in record['values']})}, got {budget}")
    contexts, dense = [row["context"] for row in rows], [row["dense"] for row in rows]
    sparse = [sum(row[stage] for stage in STAGES) for row in rows]
    latency, shares = Panel(1, (0, 0.45), (0.55, 1)), Panel(2, (0.55, 1), (0.55, 1))
    speed_up, top_k = Panel(3, (0, 0.45), (0, 0.3)), Panel(4, (0.55, 1), (0, 0.3))
    hover = {"hovertemplate": "%{y:.3g} ms"}
    traces = [
        line(latency, "dense", contexts, dense, theme.GREY, **hover),
        line(latency, "sparse", contexts, sparse, theme.BLUE, **hover),
    ]
    for stage, (name, colour) in STAGES.items():
        share = [row[stage] / total for row, total in zip(rows, sparse, strict=True)]
        traces.append(
            shares.trace("bar", name=name, x=list(map(thousands, contexts)), y=share, marker={"color": colour})
            | {"customdata": [row[stage] for row in rows], "hovertemplate": "%{customdata:.3g} ms, %{y:.0%}"}
            | {"texttemplate": "%{y:.0%}", "textposition": "inside", "textangle": 0}
        )

    stated = {
        f"{thousands(n)}<br>{batch}": gain for batch, row in paper.SPEED_UP.rows.items() for n, gain in row.items()
    }
    late = {thousands(n): percent / 100 for n, percent in paper.TOP_K_SHARE.rows["Top-K"].items()}
    bar = {"showlegend": False, "textposition": "outside", "cliponaxis": False, "width": 0.5}
    traces += [
        speed_up.trace("bar", name="reported speed-up", x=list(stated), y=list(stated.values()), **bar)
        | {"texttemplate": "%{y}×", "marker": {"color": theme.BLUE, "pattern": {"shape": "/"}}},
        top_k.trace("bar", name="reported Top-K", x=list(late), y=list(late.values()), **bar)
        | {"texttemplate": "%{y:.0%}", "marker": {"color": theme.ORANGE, "pattern": {"shape": "/"}}},
    ]
    categories = {"title": {"text": "context (tokens)"}, "type": "category"}
    percent = {"tickformat": ".0%", "range": [0, 1.05]}
    notes = [
        latency.heading("<b>Measured:</b> one layer's attention, on a CPU"),
        shares.heading("<b>Measured:</b> shares of the sparse step"),
        speed_up.heading("<b>Reported:</b> the whole model, on a GPU"),
        top_k.heading("<b>Reported:</b> Top-K's share of the sparse step"),
    ]
    ours = (
        f"{record['hardware']}, {record['threads']} threads, plain PyTorch, float32, Qwen3-4B's shape, random values."
    )
    theirs = f"{paper.SPEED_UP.source}; {paper.TOP_K_SHARE.source}. The 13× is approximate."
    return theme.figure(
        traces,
        f"At {thousands(contexts[-1])} tokens, sparse attention is {dense[-1] / sparse[-1]:.1f}× as fast as dense, "
        f"and Top-K takes {rows[-1]['top_k'] / sparse[-1]:.0%} of it",
        f"{theme.measured(ours)}<br>{theme.reported(theirs)}",
        height=660,
        margin={"b": 110},
        barmode="stack",
        uniformtext={"minsize": 11, "mode": "hide"},
        annotations=notes,
        **latency.axes(
            context_axis(contexts), {"title": {"text": "milliseconds"}, "type": "log", **theme.ticks(MILLISECONDS)}
        ),
        **shares.axes(categories, percent),
        **speed_up.axes(categories, {"title": {"text": "speed-up"}, "range": [0, 16]}),
        **top_k.axes(categories, percent),
    ).update_layout(legend_traceorder="normal")


def traffic_figure(context: int, batch: int, budget: int, bandwidth: float) -> go.Figure:
    """The time to move one step's bytes at `bandwidth` GB/s, and the speed-up that leaves room for."""
    left, right = Panel(1, (0, 0.45), (0, 1)), Panel(2, (0.57, 1), (0, 1))
    kinds = {"dense": bytes_per_step(context, batch, None), "sparse": bytes_per_step(context, batch, budget)}
    totals = [sum(parts.values()) / bandwidth / 1e6 for parts in kinds.values()]
    traces = [
        left.trace("bar", name=part, x=list(kinds), y=[parts[part] / bandwidth / 1e6 for parts in kinds.values()])
        | {"customdata": [parts[part] / 1e9 for parts in kinds.values()], "marker": {"color": colour}, "width": 0.55}
        | {"hovertemplate": "%{customdata:.3g} GB, %{y:.3g} ms"}
        for part, colour in zip(kinds["dense"], (theme.LIGHT, theme.TEAL, theme.SKY), strict=True)
    ]
    gains, gain = [ideal_speed_up(each, batch, budget) for each in CONTEXTS], ideal_speed_up(context, batch, budget)
    traces += [
        line(right, "speed-up", CONTEXTS, gains, theme.BLUE, showlegend=False, hovertemplate="%{y:.1f}×"),
        right.trace("scatter", name="chosen", x=[context], y=[gain], mode="markers", showlegend=False, hoverinfo="skip")
        | {"marker": {"size": 15, "color": theme.GOLD}},
    ]
    notes = [left.heading("One step of the whole model"), right.heading("Ideal dense over ideal sparse")]
    notes += [
        theme.label(f"{total:,.1f} ms", x, total, xref=left.x, yref=left.y, yanchor="bottom")
        for x, total in enumerate(totals)
    ]
    return theme.figure(
        traces,
        f"At {thousands(context)} tokens and batch {batch}, the bytes allow a speed-up of {gain:.1f}×",
        theme.schematic(
            "bytes over bandwidth for Qwen3-4B's shape in bfloat16. Top-K, arithmetic and capacity cost nothing."
        ),
        height=420,
        barmode="stack",
        annotations=notes,
        **left.axes({}, {"title": {"text": "milliseconds"}, "range": [0, 1.12 * max(totals)]}),
        **right.axes(context_axis(CONTEXTS), {"title": {"text": "speed-up"}, "rangemode": "tozero"}),
    )
