"""Where a decode step's time goes: measured, reported by the paper, and bounded by bytes."""

from statistics import mode

import plotly.graph_objects as go

from teachkit.experiments.records import Stored
from teachkit.papers import sas as paper
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import OUTSIDE, Panel, Part, axis, log_axis, stroke
from teachkit.sas.traffic import bytes_per_step, ideal_speed_up

STAGES = {"attend": ("attention", theme.TEAL), "score": ("scoring", theme.SKY), "top_k": ("Top-K", theme.ORANGE)}
CONTEXTS = [8192 << doublings for doublings in range(7)]
MILLISECONDS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


def thousands(tokens: int | str) -> str:
    return f"{int(tokens) // 1024}K"


def context_axis(contexts: list[int]) -> Part:
    return log_axis("context (tokens)", contexts, map(thousands, contexts))


def line(panel: Panel, name: str, x: list[int], y: list[float], colour: str, **options: object) -> Part:
    return panel.trace("scatter", mode="lines+markers", name=name, x=x, y=y, line=stroke(colour, 2.5), **options)


def at_budget(record: Stored, budget: int) -> list[Stored]:
    """The rows of the record's first shape, at batch 1."""
    rows = record["values"]
    if budget not in (budgets := sorted({row["budget"] for row in rows})):
        raise ValueError(f"budget must be one of {budgets}, got {budget}")
    return [row for row in rows if (row["shape"], row["batch"], row["budget"]) == (rows[0]["shape"], 1, budget)]


def stage_bars(panel: Panel, rows: list[Stored]) -> list[Part]:
    contexts = [thousands(row["context"]) for row in rows]
    totals = [sum(row[stage] for stage in STAGES) for row in rows]
    look = {"hovertemplate": "%{customdata:.3g} ms, %{y:.0%}", "texttemplate": "%{y:.0%}", "textposition": "inside"}
    bars = []
    for stage, (name, colour) in STAGES.items():
        times = [row[stage] for row in rows]
        shares = {"y": [time / total for time, total in zip(times, totals, strict=True)], "customdata": times}
        bars.append(panel.trace("bar", name=name, x=contexts, marker={"color": colour}, textangle=0, **shares, **look))
    return bars


def setting(record: Stored) -> str:
    code = "plain PyTorch" if record["settings"].get("backend") == "reference" else "our kernels"
    shape, dtype = record["values"][0]["shape"], record["settings"]["dtype"]
    return f"{record['hardware']}, {record['threads']} threads, {code}, {dtype}, {shape}'s shape, random values."


def stages_figure(record: Stored, budget: int = 2048) -> go.Figure:
    panel = theme.ONLY
    return theme.figure(
        stage_bars(panel, at_budget(record, budget)),
        "Where a sparse step's time goes",
        theme.measured(setting(record)),
        400,
        barmode="stack",
        uniformtext={"minsize": 13, "mode": "hide"},
        **panel.axes(axis("context (tokens)", type="category"), {"tickformat": ".0%"}),
    ).update_layout(legend_traceorder="normal")


def latency_figure(record: Stored, budget: int = 2048) -> go.Figure:
    """A record of `bench_generate`."""
    rows = at_budget(record, budget)
    series = {
        name: {row["context"]: row[key] for row in rows} for name, key in (("dense", "dense"), ("sparse", "ours"))
    }
    marks = [row["context"] for row in rows][:: -2 if len(rows) > 3 else -1]
    x = log_axis("context (tokens)", marks, [thousands(n) if n >= 1024 else n for n in marks])
    gain = rows[-1]["dense"] / rows[-1]["ours"]
    title = f"At {thousands(rows[-1]['context'])} tokens, the whole model decodes {gain:.1f}× as fast"
    chart = Chart("", series, "line", x, axis("ms a token", rangemode="tozero"))
    return side_by_side(
        [chart], title, theme.measured(setting(record)), colours={"dense": theme.GREY, "sparse": theme.TEAL}
    )


def speed_up_figure(record: Stored) -> go.Figure:
    """A record of `bench_generate`, at the context where it has most batches and budgets."""
    context = mode(row["context"] for row in record["values"])
    series: dict[str, dict[int, float]] = {}
    for row in (row for row in record["values"] if row["context"] == context):
        series.setdefault(f"batch {row['batch']}", {})[row["budget"]] = row["dense"] / row["ours"]
    chart = Chart("", series, "bar", axis(f"budget, at {thousands(context)} tokens"), axis("speed-up"), ".1f")
    return side_by_side([chart], "The whole model's speed-up, by batch and budget", theme.measured(setting(record)))


def breakdown_figure(record: Stored, budget: int) -> go.Figure:
    """Above, a record of `bench_decode` at one budget. Below, the few numbers that the paper states."""
    rows = at_budget(record, budget)
    contexts, dense = [row["context"] for row in rows], [row["dense"] for row in rows]
    sparse = [sum(row[stage] for stage in STAGES) for row in rows]
    latency, shares = Panel(1, (0, 0.45), (0.55, 1)), Panel(2, (0.55, 1), (0.55, 1))
    speed_up, top_k = Panel(3, (0, 0.45), (0, 0.3)), Panel(4, (0.55, 1), (0, 0.3))
    hover = {"hovertemplate": "%{y:.3g} ms"}
    traces = [
        line(latency, "dense", contexts, dense, theme.GREY, **hover),
        line(latency, "sparse", contexts, sparse, theme.BLUE, **hover),
    ]
    traces += stage_bars(shares, rows)
    stated = {
        f"{thousands(n)}<br>{batch}": gain for batch, row in paper.SPEED_UP.rows.items() for n, gain in row.items()
    }
    late = {thousands(n): percent / 100 for n, percent in paper.TOP_K_SHARE.rows["Top-K"].items()}
    bar = OUTSIDE | {"showlegend": False, "width": 0.5}
    traces += [
        speed_up.trace("bar", name="reported speed-up", x=list(stated), y=list(stated.values()), **bar)
        | {"texttemplate": "%{y}×", "marker": theme.outlined(theme.BLUE)},
        top_k.trace("bar", name="reported Top-K", x=list(late), y=list(late.values()), **bar)
        | {"texttemplate": "%{y:.0%}", "marker": theme.outlined(theme.ORANGE)},
    ]
    categories = axis("context (tokens)", type="category")
    percent = {"tickformat": ".0%", "range": [0, 1.05]}
    notes = [
        latency.heading("<b>Measured:</b> one layer's attention"),
        shares.heading("<b>Measured:</b> shares of the sparse step"),
        speed_up.heading("<b>Reported:</b> the whole model, on a GPU"),
        top_k.heading("<b>Reported:</b> Top-K's share of the sparse step"),
    ]
    theirs = f"{paper.SPEED_UP.source}; {paper.TOP_K_SHARE.source}. The 13× is approximate."
    return theme.figure(
        traces,
        f"At {thousands(contexts[-1])} tokens, sparse attention is {dense[-1] / sparse[-1]:.1f}× as fast as dense, "
        f"and Top-K takes {rows[-1]['top_k'] / sparse[-1]:.0%} of it",
        f"{theme.measured(setting(record))}<br>{theme.reported(theirs)}",
        height=660,
        margin={"b": 110},
        barmode="stack",
        uniformtext={"minsize": 11, "mode": "hide"},
        annotations=notes,
        **latency.axes(context_axis(contexts), log_axis("milliseconds", MILLISECONDS)),
        **shares.axes(categories, percent),
        **speed_up.axes(categories, axis("speed-up", range=[0, 16])),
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
    notes += [left.label(f"{total:,.1f} ms", x, total, yanchor="bottom") for x, total in enumerate(totals)]
    return theme.figure(
        traces,
        f"At {thousands(context)} tokens and batch {batch}, the bytes allow a speed-up of {gain:.1f}×",
        theme.schematic(
            "bytes over bandwidth for Qwen3-4B's shape in bfloat16. Top-K, arithmetic and capacity cost nothing."
        ),
        height=420,
        barmode="stack",
        annotations=notes,
        **left.axes({}, axis("milliseconds", range=[0, 1.12 * max(totals)])),
        **right.axes(context_axis(CONTEXTS), axis("speed-up", rangemode="tozero")),
    )
