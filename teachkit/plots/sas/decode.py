"""Where a decode step's time goes: measured, reported by the paper, and bounded by bytes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import plotly.graph_objects as go

from teachkit.experiments.bench import timing
from teachkit.experiments.bench.report import tokens
from teachkit.experiments.bench.rows import DecodeRow, SpeedRow
from teachkit.experiments.records import Record
from teachkit.papers import sas as paper
from teachkit.plots import theme
from teachkit.plots.charts import REPORTED, Chart, Source, from_source, side_by_side, stamp_of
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


def reported_top_k_shares() -> dict[str, float]:
    return {tokens(int(context)): percent / 100 for context, percent in paper.TOP_K_SHARE.rows["Top-K"].items()}


def stages_figure(record: Record[list[DecodeRow]], budget_tokens: int = 2048, source: Source = "both") -> go.Figure:
    """The paper's shares of Top-K, beside our three stages at the shortest and the longest context."""
    rows = rows_at(record, budget_tokens)
    reported = Panel(1, (0, 0.5 if source == "both" else 1))
    measured = Panel(2, (0.56, 1)) if source == "both" else theme.ONLY
    contexts = axis("context", type="category")
    shares = SHARES | {"range": [0, 1.12], "dtick": 0.5, "showgrid": False}
    traces = []
    notes = []
    axes: Part = {}
    if source != "ours":
        traces.append(reported_bars(reported, "reported Top-K", reported_top_k_shares(), "%{y:.0%}", theme.ORANGE))
        notes.append(reported.heading("<b>Reported:</b> Top-K"))
        axes |= reported.axes(contexts, shares)
    if source != "paper":
        attend, score, top_k = stage_bars(measured, [rows[0], rows[-1]])
        unlabelled = {"textposition": "none"}
        traces += [attend | unlabelled | {"marker": {"color": theme.GREY}}, score | unlabelled, top_k]
        notes.append(measured.heading("<b>Measured</b>" if source == "both" else "<b>Measured:</b> share of a step"))
        axes |= measured.axes(contexts, shares | {"showticklabels": source == "ours"})
    return theme.figure(
        traces,
        "Where a sparse step's time goes",
        stamp_of(source, theme.reported(paper.TOP_K_SHARE.source), stamp(record)),
        height=400,
        barmode="stack",
        uniformtext={"minsize": 13, "mode": "show"},
        annotations=notes,
        **axes,
    ).update_layout(legend_traceorder="normal")


class SpeedUps(NamedTuple):
    """A whole model's speed-ups over dense attention, by the label of each bar."""

    varied: str  # the axis's title
    gains: dict[str, float]


def by_context(record: Record[list[SpeedRow]], budget_tokens: int = 2048) -> tuple[SpeedUps, SpeedUps]:
    """The paper's and ours, at batch 1. A record that lacks the paper's contexts gives its three longest."""
    reported = {tokens(int(context)): gain for context, gain in paper.SPEED_UP.rows["batch 1"].items()}
    rows = rows_at(record, budget_tokens)
    shown = [row for row in rows if tokens(row.context) in reported] or rows[-3:]
    measured = {tokens(row.context): row.speed_up for row in shown}
    return SpeedUps("context, batch 1", reported), SpeedUps("context, batch 1", measured)


def by_batch(record: Record[list[SpeedRow]], budget_tokens: int = 2048) -> tuple[SpeedUps, SpeedUps]:
    """The paper's and ours, at 64K tokens or the longest context below that which our largest batch has."""
    reported_context = 64 * paper.K
    reported = {name.removeprefix("batch "): gains[reported_context] for name, gains in paper.SPEED_UP.rows.items()}
    batches = sorted({row.batch for row in record.values})
    context = max(row.context for row in rows_at(record, budget_tokens, batches[-1]) if row.context <= reported_context)
    rows = [row for batch in batches for row in rows_at(record, budget_tokens, batch) if row.context == context]
    measured = {str(row.batch): row.speed_up for row in rows}
    return SpeedUps(f"batch, at {tokens(reported_context)}", reported), SpeedUps(
        f"batch, at {tokens(context)}", measured
    )


def speed_ups_figure(reported: SpeedUps, measured: SpeedUps, how: str, source: Source = "both") -> go.Figure:
    """The paper's speed-ups, and ours beside them on the same scale. `how` is the stamp of ours."""
    highest = max(gain for each in from_source(source, [reported], [measured]) for gain in each.gains.values())
    scale = {"range": [0, 1.4 * highest], "showticklabels": False, "showgrid": False}
    papers = Chart("<b>Reported:</b> speed-up", {"": reported.gains}, "bar", axis(reported.varied, tickangle=0), scale)
    heading = "<b>Measured</b>" if source == "both" else "<b>Measured:</b> speed-up"
    ours = Chart(heading, {"": measured.gains}, "bar", axis(measured.varied, tickangle=0), scale)
    charts = from_source(source, [replace(papers, reported=True, width=1.15)], [ours])
    sources = stamp_of(source, theme.reported(paper.SPEED_UP.source), how)
    figure = side_by_side(charts, "How much faster the whole model decodes", sources, colours={"": theme.TEAL})
    figure.update_traces(texttemplate="%{y:.1f}×", constraintext="none")
    return figure.update_traces(texttemplate="%{y:.3~g}×", selector={"meta": REPORTED})


def breakdown_title(row: DecodeRow) -> str:
    if row.noise is not None and row.noise > timing.NOISY:
        return f"These times are too noisy to support a finding: they can be off by {row.noise:.0%}"
    return (
        f"At {tokens(row.context)} tokens, one layer's attention is {row.dense / row.step:.1f}× as fast as dense. "
        f"Top-K's share is {row.share('select'):.0%}"
    )


def reported_bars(panel: Panel, name: str, values: dict[str, float], template: str, colour: str) -> Part:
    look: Part = {
        "marker": theme.outlined(colour),
        "showlegend": False,
        "width": 0.6,
        "constraintext": "none",
        **OUTSIDE,
    }
    look["meta"] = REPORTED
    return panel.trace("bar", name=name, x=list(values), y=list(values.values()), texttemplate=template, **look)


def breakdown_figure(record: Record[list[DecodeRow]], budget_tokens: int, batch: int = 1) -> go.Figure:
    """On the left, one layer's measured step. On the right, the few numbers that the paper states."""
    rows = rows_at(record, budget_tokens, batch)
    contexts = [row.context for row in rows]
    latency = Panel(1, (0, 0.2))
    shares = Panel(2, (0.265, 0.59))
    top_k = Panel(3, (0.65, 0.75))
    speed_up = Panel(4, (0.8, 1))
    reported_speed_ups = {
        f"{tokens(int(n))}<br>{batch_name.removeprefix('batch ')}": gain
        for batch_name, gains in paper.SPEED_UP.rows.items()
        for n, gain in gains.items()
    }
    traces = [
        line(latency, "dense", contexts, [row.dense for row in rows], theme.GREY, hovertemplate="%{y:.3g} ms"),
        line(latency, "sparse", contexts, [row.step for row in rows], theme.BLUE, hovertemplate="%{y:.3g} ms"),
        *stage_bars(shares, rows),
        reported_bars(top_k, "reported Top-K", reported_top_k_shares(), "%{y:.0%}", theme.ORANGE),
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
