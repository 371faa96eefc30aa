"""The slides of decode speed. The paper's numbers and ours are drawn in the same way."""

from collections.abc import Mapping

from teachkit.experiments.bench.report import tokens
from teachkit.experiments.bench.rows import DecodeRow, SpeedRow
from teachkit.experiments.records import Record
from teachkit.papers import sas as paper
from teachkit.plots import Chart, Picture, bars, theme
from teachkit.plots.chart import End
from teachkit.plots.sas.decode import rows_at

BUDGET = 2048  # tokens
BATCH_CONTEXT = 64 * paper.K  # at which the paper compares batch sizes
REPORTED_BY_CONTEXT = {tokens(int(context)): gain for context, gain in paper.SPEED_UP.rows["batch 1"].items()}
REPORTED_BY_BATCH = {name.removeprefix("batch "): gains[BATCH_CONTEXT] for name, gains in paper.SPEED_UP.rows.items()}
STAGE_COLOURS = {"Top-K": theme.METHOD, "attention": theme.tint(theme.GREY, 0.15)}


def speed_ups(gains: Mapping[str, float], varied: str, highest: float) -> Chart:
    scale = theme.BARE | theme.ticks([1], ["dense:<br>1×"]) | {"range": [0, 1.16 * highest]}
    chart = bars("", gains, dict.fromkeys(gains, theme.METHOD), scale, digits=None, upright=True)
    chart.x = chart.x | theme.axis(f"speed-up by {varied}")
    chart.rule(y=1, colour=theme.INK)
    for place, gain in enumerate(gains.values()):
        chart.label(f"<b>{round(gain, 1):g}×</b>", place, max(gain, 1), yanchor="bottom")
    return chart


def reported_speed_ups(gains: Mapping[str, float], varied: str) -> Picture:
    chart = speed_ups(gains, varied, max(REPORTED_BY_BATCH.values()))
    return Picture("How much faster the whole model decodes", [chart], theme.reported(paper.SPEED_UP.source))


def reported_by_context() -> Picture:
    return reported_speed_ups(REPORTED_BY_CONTEXT, "context, at batch 1")


def reported_by_batch() -> Picture:
    return reported_speed_ups(REPORTED_BY_BATCH, f"batch, at {tokens(BATCH_CONTEXT)}")


def stamp(record: Record[list[SpeedRow]] | Record[list[DecodeRow]], budget: int, part: str) -> str:
    machine = f"{record.hardware}, version {record.versions['teachkit']}"
    return theme.measured(f"{part} in {record.values[0].shape}'s shape, budget {budget:,}, {machine}.")


def our_speed_ups(record: Record[list[SpeedRow]], budget: int) -> tuple[list[SpeedRow], list[SpeedRow]]:
    """The rows by context and by batch, as near to the paper's sizes as the record has them."""
    rows = rows_at(record, budget)
    batches = sorted({row.batch for row in record.values})
    context = max(row.context for row in rows_at(record, budget, batches[-1]) if row.context <= BATCH_CONTEXT)
    by_batch = [row for batch in batches for row in rows_at(record, budget, batch) if row.context == context]
    return [row for row in rows if tokens(row.context) in REPORTED_BY_CONTEXT] or rows[-3:], by_batch


def beside(gains: Mapping[str, float], reported: Mapping[str, float]) -> dict[str, float]:
    """Our gains, under names that give the paper's."""
    return {
        f"{name}<br>paper:\xa0{reported[name]:g}×" if name in reported else name: gain for name, gain in gains.items()
    }


def measured_by_context(record: Record[list[SpeedRow]], budget: int = BUDGET) -> Picture:
    rows, others = our_speed_ups(record, budget)
    gains = {tokens(row.context): row.speed_up for row in rows}
    chart = speed_ups(
        beside(gains, REPORTED_BY_CONTEXT), "context, at batch 1", max(1, *(row.speed_up for row in rows + others))
    )
    longest = tokens(rows[-1].context)
    stated = f"; the paper's is {REPORTED_BY_CONTEXT[longest]}×" if longest in REPORTED_BY_CONTEXT else ""
    title = f"Our speed-up at {longest} is {gains[longest]:.1f}×{stated}"
    return Picture(title, [chart], stamp(record, budget, "a whole model with random weights"))


def measured_by_batch(record: Record[list[SpeedRow]], budget: int = BUDGET) -> Picture:
    others, rows = our_speed_ups(record, budget)
    varied = f"batch, at {tokens(rows[0].context)}"
    gains = {str(row.batch): row.speed_up for row in rows}
    reported = REPORTED_BY_BATCH if rows[0].context == BATCH_CONTEXT else {}
    chart = speed_ups(beside(gains, reported), varied, max(1, *(row.speed_up for row in rows + others)))
    title = f"Our speed-up at batch {rows[-1].batch} is {rows[-1].speed_up:.1f}×"
    return Picture(title, [chart], stamp(record, budget, "a whole model with random weights"))


def stages(shares: Mapping[str, Mapping[str, float]]) -> Chart:
    """Each stage's share, by context. The stages are stacked from the bottom, and Top-K is the first."""
    contexts = list(shares["Top-K"])
    places = range(len(contexts))
    x = theme.axis("context, at batch 1", range=[-0.5, len(contexts) - 0.5], **theme.ticks(places, contexts))
    chart = Chart("Share of the time", [], x, theme.ticks([0, 0.5, 1], ["0%", "50%", "100%"]) | {"range": [0, 1]})
    floors = [0.0] * len(contexts)
    for name, by_context in shares.items():
        heights = list(by_context.values())
        bar = {
            "x": list(places),
            "y": heights,
            "base": floors,
            "marker": {"color": STAGE_COLOURS.get(name, theme.LIGHT)},
        }
        chart.traces.append({"type": "bar", "name": name, "width": 0.76, **bar})
        level = floors[-1] + heights[-1] / 2
        chart.ends.append(End(name, places[-1] + 0.38, level, theme.METHOD if name == "Top-K" else theme.GREY))
        floors = [floor + height for floor, height in zip(floors, heights, strict=True)]
    for place, share in enumerate(shares["Top-K"].values()):
        chart.label(f"<b>{share:.0%}</b>", place, share / 2, theme.PAPER)
    return chart


def reported_stages() -> Picture:
    top_k = {tokens(int(context)): percent / 100 for context, percent in paper.TOP_K_SHARE.rows["Top-K"].items()}
    chart = stages({"Top-K": top_k, "the rest": {context: 1 - share for context, share in top_k.items()}})
    chart.x = chart.x | theme.axis("context")
    return Picture("Where a sparse step's time goes", [chart], theme.reported(paper.TOP_K_SHARE.source))


def measured_stages(record: Record[list[DecodeRow]], budget: int = BUDGET) -> Picture:
    rows = rows_at(record, budget)
    names = {"Top-K": "select", "scoring": "score", "attention": "attend"}
    chart = stages(
        {name: {tokens(row.context): row.share(stage) for row in rows[::-2][::-1]} for name, stage in names.items()}
    )
    stated = paper.TOP_K_SHARE.rows["Top-K"].get(rows[-1].context)
    title = f"Our Top-K takes {rows[-1].share('select'):.0%} of the time at {tokens(rows[-1].context)}"
    title += f"; the paper's {stated:.0f}%" if stated else ""
    return Picture(title, [chart], stamp(record, budget, "one layer"))
