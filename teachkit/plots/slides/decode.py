"""The slides of decode speed. The paper's numbers and ours are drawn in the same way."""

from collections.abc import Mapping
from typing import TypeVar

from teachkit.experiments.bench.rows import USUAL_BUDGET_TOKENS, DecodeRow, SpeedRow, tokens
from teachkit.experiments.records import Record
from teachkit.papers import sas as paper
from teachkit.plots import Chart, Picture, bars, theme
from teachkit.plots.sas.decode import pieced_bars

Row = TypeVar("Row", DecodeRow, SpeedRow)
Gains = Mapping[tuple[int, int], float]  # by batch and context

BATCH_CONTEXT = 64 * paper.K  # at which the paper compares batch sizes
REPORTED = {
    (int(batch.removeprefix("batch ")), int(context)): gain
    for batch, gains in paper.SPEED_UP.rows.items()
    for context, gain in gains.items()
}
STAGE_COLOURS = {"Top-K": theme.METHOD, "scoring": theme.INK, "attention": theme.LIGHT, "the rest": theme.GREY}


def rows_at(record: Record[list[Row]], budget_tokens: int, batch: int) -> list[Row]:
    """The rows of the record's first shape, one for each context."""
    rows = [row for row in record.values if row.shape == record.values[0].shape and row.batch == batch]
    offered = sorted({row.budget_tokens for row in rows})
    if budget_tokens not in offered:
        raise ValueError(f"This run has no timing for a budget of {budget_tokens}. Choose one of {offered}.")
    return [row for row in rows if row.budget_tokens == budget_tokens]


def speed_ups(by: str, gains: Gains, stated: Gains) -> tuple[Chart, str]:
    """The bars by context or by batch, at the paper's sizes if there are any, and the last bar in words."""
    _, common = max(size for size in gains if size[1] <= BATCH_CONTEXT)
    contexts = [size for size in gains if size in REPORTED and size[0] == 1] or [s for s in gains if s[0] == 1][-3:]
    batches = [size for size in gains if size[1] == common]
    if by == "context":
        heading, names = "Speed-up at batch 1, by context", {size: tokens(size[1]) for size in contexts}
    else:
        heading, names = f"Speed-up at {tokens(common)}, by batch", {size: f"batch {size[0]}" for size in batches}
    beside = {size: f"<br>paper:\xa0{gain:g}×" for size, gain in stated.items()}
    shown = {name + beside.get(size, ""): gains[size] for size, name in names.items()}
    highest = max(1, *(gains[size] for size in contexts + batches))  # so that the two charts share a scale
    scale = theme.BARE | theme.ticks([1], ["dense:<br>1×"]) | {"range": [0, 1.16 * highest]}
    chart = bars(heading, shown, dict.fromkeys(shown, theme.METHOD), scale, digits=None, upright=True)
    chart.rule(y=1, colour=theme.INK)
    for place, gain in enumerate(shown.values()):
        chart.label(f"<b>{round(gain, 1):g}×</b>", place, max(gain, 1), yanchor="bottom")
    last = max(names)
    compared = f"; the paper's is {stated[last]:g}×" if last in stated else ""
    return chart, f"at {names[last]} is {gains[last]:.1f}×{compared}"


def reported_speed_up(by: str) -> Picture:
    chart, last = speed_ups(by, REPORTED, {})
    return Picture(f"The speed-up {last}", [chart], theme.reported(paper.SPEED_UP.source))


def measured_speed_up(by: str, record: Record[list[SpeedRow]], budget: int = USUAL_BUDGET_TOKENS) -> Picture:
    rows = [row for batch in sorted({row.batch for row in record.values}) for row in rows_at(record, budget, batch)]
    chart, last = speed_ups(by, {(row.batch, row.context): row.speed_up for row in rows}, REPORTED)
    return Picture(f"Our speed-up {last}", [chart], stamp(record, budget, "a whole model with random weights"))


def stamp(record: Record[list[Row]], budget: int, part: str) -> str:
    machine = f"our version {record.versions['teachkit']} on {record.hardware}"
    return theme.measured(f"{part} in {record.values[0].shape}'s shape, budget {budget:,}, {machine}.")


def stages(shares: Mapping[int, Mapping[str, float]]) -> Chart:
    """A bar for each context, made of each stage's share."""
    rows = {
        tokens(context): [(f"{share:.0%}", share, STAGE_COLOURS[name]) for name, share in row.items()]
        for context, row in shares.items()
    }
    chart = pieced_bars(rows, [""] * len(rows), "", 200)
    chart.heading = "Share of a sparse step's time"
    chart.key = {name: STAGE_COLOURS[name] for row in shares.values() for name in row}
    chart.x = theme.HIDDEN | {"range": [0, 1]}
    chart.y |= theme.axis("context (tokens)")
    return chart


def reported_stages() -> Picture:
    stated = paper.TOP_K_SHARE.rows["Top-K"].items()
    shares = {int(context): {"Top-K": percent / 100, "the rest": 1 - percent / 100} for context, percent in stated}
    return Picture("Where a sparse step's time goes", [stages(shares)], theme.reported(paper.TOP_K_SHARE.source))


def measured_stages(record: Record[list[DecodeRow]], budget: int = USUAL_BUDGET_TOKENS, batch: int = 1) -> Picture:
    rows = rows_at(record, budget, batch)[::-2][::-1]  # every other context, up to the longest
    names = {"Top-K": "select", "scoring": "score", "attention": "attend"}
    chart = stages({row.context: {name: row.share(stage) for name, stage in names.items()} for row in rows})
    stated = paper.TOP_K_SHARE.rows["Top-K"].get(rows[-1].context)
    title = f"Our Top-K takes {rows[-1].share('select'):.0%} of the time at {tokens(rows[-1].context)}"
    title += f"; the paper's {stated:.0f}%" if stated and batch == 1 else ""
    part = "one layer of plain PyTorch" if record.settings.get("backend") == "reference" else "one layer"
    return Picture(title, [chart], stamp(record, budget, f"{part} at batch {batch}"))
