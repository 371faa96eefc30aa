"""Where a decode step's time goes: measured, reported by the paper, and bounded by bytes."""

from collections.abc import Sequence
from statistics import mode
from typing import TypeVar

import plotly.graph_objects as go

from teachkit.experiments.bench import timing
from teachkit.experiments.bench.report import tokens
from teachkit.experiments.bench.rows import DecodeRow, SpeedRow
from teachkit.experiments.records import Record
from teachkit.papers import sas as paper
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import OUTSIDE, Panel, Part, axis, log_axis, stroke
from teachkit.sas.traffic import bytes_per_step, ideal_speed_up

Row = TypeVar("Row", DecodeRow, SpeedRow)

STAGES = {"attend": ("attend", theme.TEAL), "score": ("score", theme.SKY), "select": ("Top-K", theme.ORANGE)}
CONTEXTS = [8192 << doublings for doublings in range(7)]
MILLISECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)
CONTEXT_CATEGORIES = axis("context (tokens)", type="category", tickangle=0, tickfont={"size": 11})
SHARES: Part = {"tickformat": ".0%", "range": [0, 1.02]}


def context_axis(contexts: Sequence[int]) -> Part:
    return log_axis("context (tokens)", contexts, map(tokens, contexts))


def sparse_context_axis(contexts: Sequence[int]) -> Part:
    """For a narrow panel: of more than three contexts, every second one is marked."""
    return context_axis(contexts[::-2] if len(contexts) > 3 else contexts)


def line(panel: Panel, name: str, x: list[int], y: list[float], colour: str, **options: object) -> Part:
    return panel.trace("scatter", mode="lines+markers", name=name, x=x, y=y, line=stroke(colour, 2.5), **options)


def rows_at(record: Record[list[Row]], budget_tokens: int, batch: int = 1) -> list[Row]:
    """The rows of the record's first shape, one for each context."""
    rows = [row for row in record.values if row.shape == record.values[0].shape and row.batch == batch]
    offered = sorted({row.budget_tokens for row in rows})
    if budget_tokens not in offered:
        raise ValueError(f"budget must be one of {offered}, got {budget_tokens}")
    return [row for row in rows if row.budget_tokens == budget_tokens]


def stamp(record: Record[list[Row]]) -> str:
    machine = record.hardware
    if machine.endswith("CPU"):
        machine += f", {theme.count(record.threads, 'thread', 'threads')}"
    is_reference = record.settings.get("backend") == "reference"
    code = "plain PyTorch" if is_reference else f"the kernels of teachkit {record.versions['teachkit']}"
    shape = record.values[0].shape
    return theme.measured(f"{machine}, {code}, {record.settings['dtype']}, {shape}'s shape, random values.")


def stage_bars(panel: Panel, rows: list[DecodeRow]) -> list[Part]:
    return [
        panel.trace(
            "bar",
            name=name,
            x=[tokens(row.context) for row in rows],
            y=[row.share(stage) for row in rows],
            customdata=[row.stages[stage] for row in rows],
            marker={"color": colour},
            hovertemplate="%{customdata:.3g} ms, %{y:.0%}",
            texttemplate="%{y:.0%}",
            textposition="inside",
            textangle=0,
        )
        for stage, (name, colour) in STAGES.items()
    ]


def stages_figure(record: Record[list[DecodeRow]], budget_tokens: int = 2048) -> go.Figure:
    return theme.figure(
        stage_bars(theme.ONLY, rows_at(record, budget_tokens)),
        "Where a sparse step's time goes",
        stamp(record),
        height=400,
        barmode="stack",
        uniformtext={"minsize": 13, "mode": "hide"},
        **theme.ONLY.axes(axis("context (tokens)", type="category"), {"tickformat": ".0%"}),
    ).update_layout(legend_traceorder="normal")


def latency_figure(record: Record[list[SpeedRow]], budget_tokens: int = 2048) -> go.Figure:
    """A whole model's time for each token, against the context."""
    rows = rows_at(record, budget_tokens)
    series = {"dense": {row.context: row.dense for row in rows}, "sparse": {row.context: row.ours for row in rows}}
    x_axis = sparse_context_axis([row.context for row in rows])
    chart = Chart("", series, "line", x_axis, axis("ms a token", rangemode="tozero"))
    title = f"At {tokens(rows[-1].context)} tokens, the whole model decodes {rows[-1].speed_up:.1f}× as fast"
    return side_by_side([chart], title, stamp(record), colours={"dense": theme.GREY, "sparse": theme.TEAL})


def speed_up_figure(record: Record[list[SpeedRow]]) -> go.Figure:
    """A whole model's speed-up, at the context for which the record has most batches and budgets."""
    context = mode(row.context for row in record.values)
    series: dict[str, dict[int, float]] = {}
    for row in record.values:
        if row.context == context:
            series.setdefault(f"batch {row.batch}", {})[row.budget_tokens] = row.speed_up
    chart = Chart("", series, "bar", axis(f"budget, at {tokens(context)} tokens"), axis("speed-up"), ".1f")
    return side_by_side([chart], "The whole model's speed-up, by batch and budget", stamp(record))


def breakdown_title(row: DecodeRow) -> str:
    if row.noise is not None and row.noise > timing.NOISY:
        return f"These times are too noisy to support a finding: they can be off by {row.noise:.0%}"
    return (
        f"At {tokens(row.context)} tokens, one layer's attention is {row.dense / row.step:.1f}× as fast as dense. "
        f"Top-K's share is {row.share('select'):.0%}"
    )


def reported_bars(panel: Panel, name: str, values: dict[str, float], template: str, colour: str) -> Part:
    look = {"marker": theme.outlined(colour), "showlegend": False, "width": 0.6, "constraintext": "none", **OUTSIDE}
    return panel.trace("bar", name=name, x=list(values), y=list(values.values()), texttemplate=template, **look)


def breakdown_figure(record: Record[list[DecodeRow]], budget_tokens: int, batch: int = 1) -> go.Figure:
    """On the left, one layer's measured step. On the right, the few numbers that the paper states."""
    rows = rows_at(record, budget_tokens, batch)
    contexts = [row.context for row in rows]
    latency = Panel(1, (0, 0.2))
    shares = Panel(2, (0.265, 0.59))
    top_k = Panel(3, (0.65, 0.75))
    speed_up = Panel(4, (0.8, 1))
    reported_shares = {tokens(int(n)): percent / 100 for n, percent in paper.TOP_K_SHARE.rows["Top-K"].items()}
    reported_speed_ups = {
        f"{tokens(int(n))}<br>{batch_name.removeprefix('batch ')}": gain
        for batch_name, gains in paper.SPEED_UP.rows.items()
        for n, gain in gains.items()
    }
    traces = [
        line(latency, "dense", contexts, [row.dense for row in rows], theme.GREY, hovertemplate="%{y:.3g} ms"),
        line(latency, "sparse", contexts, [row.step for row in rows], theme.BLUE, hovertemplate="%{y:.3g} ms"),
        *stage_bars(shares, rows),
        reported_bars(top_k, "reported Top-K", reported_shares, "%{y:.0%}", theme.ORANGE),
        reported_bars(speed_up, "reported speed-up", reported_speed_ups, "%{y}×", theme.BLUE),
    ]
    headings = [
        latency.heading("<b>Measured</b><br>one layer's step"),
        shares.heading("<b>Measured</b><br>shares of the sparse step's stages"),
        top_k.heading("<b>Reported</b><br>Top-K's share"),
        speed_up.heading("<b>Reported</b><br>whole model's speed-up"),
    ]
    sources = f"{paper.TOP_K_SHARE.source}; {paper.SPEED_UP.source}. On one GPU; batch 8 is approximate."
    return theme.figure(
        traces,
        breakdown_title(rows[-1]),
        f"{stamp(record)}<br>{theme.reported(sources)}",
        height=440,
        margin={"t": 112, "b": 104},
        barmode="stack",
        uniformtext={"minsize": 10, "mode": "hide"},
        annotations=headings,
        **latency.axes(sparse_context_axis(contexts), log_axis("milliseconds", MILLISECONDS)),
        **shares.axes(CONTEXT_CATEGORIES, SHARES),
        **top_k.axes(CONTEXT_CATEGORIES | axis("context"), SHARES),
        **speed_up.axes(CONTEXT_CATEGORIES | axis("context and batch"), {"range": [0, 16]}),
    ).update_layout(legend_traceorder="normal")


def traffic_figure(context: int, batch: int, budget_tokens: int, bandwidth: float) -> go.Figure:
    """The time to move one step's bytes at `bandwidth` GB/s, and the speed-up that this leaves room for."""
    left = Panel(1, (0, 0.45))
    right = Panel(2, (0.57, 1))
    bytes_a_millisecond = bandwidth * 1e6
    steps = {"dense": bytes_per_step(context, batch, None), "sparse": bytes_per_step(context, batch, budget_tokens)}
    totals = [sum(step.values()) / bytes_a_millisecond for step in steps.values()]
    traces = [
        left.trace(
            "bar",
            name=kind,
            x=list(steps),
            y=[step[kind] / bytes_a_millisecond for step in steps.values()],
            customdata=[step[kind] / 1e9 for step in steps.values()],
            marker={"color": colour},
            width=0.55,
            hovertemplate="%{customdata:.3g} GB, %{y:.3g} ms",
        )
        for kind, colour in zip(steps["dense"], (theme.LIGHT, theme.TEAL, theme.SKY), strict=True)
    ]
    gains = [ideal_speed_up(each, batch, budget_tokens) for each in CONTEXTS]
    gain = ideal_speed_up(context, batch, budget_tokens)
    dot = {"mode": "markers", "marker": {"size": 15, "color": theme.GOLD}, "showlegend": False, "hoverinfo": "skip"}
    traces.append(line(right, "speed-up", CONTEXTS, gains, theme.BLUE, showlegend=False, hovertemplate="%{y:.1f}×"))
    traces.append(right.trace("scatter", name="chosen", x=[context], y=[gain], **dot))
    notes = [
        left.heading("Time to read what one token needs"),
        right.heading("The best possible speed-up over dense"),
        *(left.label(f"{total:,.1f} ms", place, total, yanchor="bottom") for place, total in enumerate(totals)),
    ]
    return theme.figure(
        traces,
        f"At {tokens(context)} tokens and batch {batch}, the bytes allow a speed-up of {gain:.1f}×",
        theme.schematic("bytes divided by memory speed, for Qwen3-4B in bfloat16. Top-K and arithmetic count as free."),
        height=420,
        barmode="stack",
        annotations=notes,
        **left.axes({}, axis("milliseconds", range=[0, 1.12 * max(totals)])),
        **right.axes(context_axis(CONTEXTS), axis("speed-up", rangemode="tozero")),
    )
