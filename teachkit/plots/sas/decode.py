"""Where a decode step's time goes: counted in bytes, reported by the paper, and measured."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

from teachkit.experiments.bench import timing
from teachkit.experiments.bench.rows import USUAL_BUDGET_TOKENS, DecodeRow, SpeedRow, tokens
from teachkit.experiments.records import Record
from teachkit.papers import sas as paper
from teachkit.plots import Chart, Picture, bars, theme
from teachkit.sas.traffic import bytes_per_step, ideal_speed_up

Row = TypeVar("Row", DecodeRow, SpeedRow)
Piece = tuple[str, float, str]  # of a bar: its words, its length and its colour

STAGES = {"attend": ("attend", theme.METHOD), "score": ("score", theme.GREY), "select": ("Top-K", theme.INK)}
COUNTED = "bytes counted for Qwen3-4B, at 2 bytes a number"


def pieced_bars(rows: Mapping[str, list[Piece]], ends: list[str], unit: str, height: int) -> Chart:
    """Bars made of labelled pieces, with words at their ends. A piece that is too short has its words on hover."""
    longest = max(sum(length for _, length, _ in pieces) for pieces in rows.values())
    names = theme.BARE | theme.ticks(range(len(rows)), rows) | {"range": [len(rows) - 0.5, -0.5]}
    chart = Chart(x=theme.axis(unit, range=[0, 1.35 * longest], showgrid=False, tickformat=","), y=names, height=height)
    for place, (pieces, end) in enumerate(zip(rows.values(), ends, strict=True)):
        words, lengths, colours = zip(*pieces, strict=True)
        *starts, total = accumulate(lengths, initial=0)
        inks = [theme.INK if colour == theme.LIGHT else theme.PAPER for colour in colours]
        gaps = [1 if length > longest / 50 else 0 for length in lengths]
        bar: theme.Part = {"type": "bar", "orientation": "h", "x": lengths, "y": [place] * len(pieces), "base": starts}
        bar |= {"width": 0.72, "marker": {"color": colours, "line": {"color": theme.PAPER, "width": gaps}}}
        bar |= {"text": [each if length > longest / 16 else "" for each, length, _ in pieces], "textangle": 0}
        bar |= {"textposition": "inside", "insidetextanchor": "middle", "textfont": {"color": inks}}
        chart.traces.append(bar | {"hovertext": words, "hoverinfo": "text"})
        chart.label(end, total, place, anchor="left", xshift=6)
    return chart


def with_room(chart: Chart) -> list[Chart]:
    """For a phone, where the words at the bars' ends take half of the width."""
    return [replace(chart, x=chart.x | {"range": [0, 1.8 * chart.x["range"][1]]})]


def size_picture() -> Picture:
    """The bytes of one dense step, as the text grows."""
    rows = {}
    ends = []
    for context in (1024, 8 * 1024, 64 * 1024, 512 * 1024):
        read = bytes_per_step(context, batch=1, budget_tokens=None)
        weights = read["weights"] / 1e9
        cache = read["K and V"] / 1e9
        rows[f"{tokens(context)} tokens"] = [("weights", weights, theme.LIGHT), ("KV cache", cache, theme.DENSE)]
        ends.append(theme.coloured(f"{cache:.1f} GB of cache", theme.DENSE))
    chart = pieced_bars(rows, ends, "gigabytes read in one decode step", 150)
    title = f"At {tokens(context)} tokens, the cache is {cache / (cache + weights):.0%} of what a decode step reads"
    return Picture(title, [chart], theme.schematic(f"{COUNTED}. K is 1,024."), narrow=with_room(chart))


def traffic_picture(context: int, batch: int, budget: int, bandwidth: float) -> Picture:
    """The bytes that one step reads, and their time at `bandwidth` GB/s."""
    rows = {}
    ends = []
    for name, limit, colour in [("dense", None, theme.DENSE), ("sparse", budget, theme.METHOD)]:
        read = bytes_per_step(context, batch, limit)
        total = sum(read.values()) / 1e9
        weights = read["weights"] / 1e9
        cache = (total - weights) / batch
        rows[name] = [(f"weights<br>{weights:.1f} GB", weights, theme.LIGHT)]
        rows[name] += [("cache", cache, colour)] * batch
        of_cache = theme.coloured(f"{total - weights:.1f} GB of cache", colour)
        ends.append(f"{of_cache}<br>{total:.1f} GB in all,<br>or {1000 * total / bandwidth:.1f} ms")
    gain = ideal_speed_up(context, batch, budget)
    chart = pieced_bars(rows, ends, "gigabytes read in one decode step", 150)
    return Picture(
        f"In all, a sparse step reads {gain:.1f} times fewer bytes",
        [chart],
        theme.schematic(f"{COUNTED}. The times are for a memory that delivers {bandwidth:,} GB a second."),
        f"A context of {tokens(context)} tokens, batch {batch}, and a budget of {budget:,} tokens.",
        with_room(chart),
    )


def speed_ups_picture() -> Picture:
    allowed = {}
    reported = {}
    for batch, gains in paper.SPEED_UP.rows.items():
        for context, gain in gains.items():
            setting = f"{tokens(int(context))} tokens<br>{batch}"
            allowed[setting] = ideal_speed_up(int(context), int(batch.removeprefix("batch ")), USUAL_BUDGET_TOKENS)
            reported[setting] = gain
    worst, *_, best = sorted(allowed, key=lambda setting: reported[setting] / allowed[setting])
    series = {"predicted from the bytes": allowed, "reported by the paper": reported}
    colours = {"predicted from the bytes": theme.LIGHT, "reported by the paper": theme.METHOD}
    return Picture(
        f"The bytes predict too much at {worst.split()[0]}, and too little at {best.split('<br>')[1]}",
        [bars("", series, colours, theme.axis("times as fast as dense"), ".1f", upright=True, height=200)],
        f"{theme.schematic(f'{COUNTED}, with a budget of {USUAL_BUDGET_TOKENS:,} tokens.')}<br>"
        + theme.reported(f"{paper.SPEED_UP.source}. The figure for batch 8 is approximate."),
    )


def rows_at(record: Record[list[Row]], budget_tokens: int, batch: int = 1) -> list[Row]:
    """The rows of the record's first shape, one for each context."""
    rows = [row for row in record.values if row.shape == record.values[0].shape and row.batch == batch]
    offered = sorted({row.budget_tokens for row in rows})
    if budget_tokens not in offered:
        raise ValueError(f"This run has no timing for a budget of {budget_tokens}. Choose one of {offered}.")
    return [row for row in rows if row.budget_tokens == budget_tokens]


def stages_of(row: DecodeRow) -> list[Piece]:
    """Each stage was timed alone, and the whole step can take longer than their sum."""
    pieces = [(name, 1000 * row.stages[stage], colour) for stage, (name, colour) in STAGES.items()]
    return [*pieces, ("other", max(0, 1000 * row.step - sum(time for _, time, _ in pieces)), theme.LIGHT)]


def breakdown_picture(record: Record[list[DecodeRow]], machine: str, budget: int, batch: int = 1) -> Picture:
    rows = rows_at(record, budget, batch)
    pieces = {tokens(row.context): stages_of(row) for row in rows}
    ends = [f"<b>{1000 * row.step:,.0f}</b> (dense: {1000 * row.dense:,.0f})" for row in rows]
    chart = pieced_bars(pieces, ends, "microseconds: each stage timed alone, and in bold the whole step", 210)
    chart.y |= theme.axis("context (tokens)")
    chart.key = {name: colour for name, _, colour in stages_of(rows[0])}
    last = rows[-1]
    choosing = 1 - last.share("attend")
    title = f"At {tokens(last.context)} tokens, scoring and Top-K take {choosing:.0%} of the three stages' time"
    if last.noise is not None and last.noise > timing.NOISY:
        title = f"These times can be off by {last.noise:.0%}, which is too noisy. Time them again"
    kernels = record.settings.get("kernels", "our kernels")
    code = "plain PyTorch" if record.settings.get("backend") == "reference" else kernels
    stamp = theme.measured(f"{last.shape}'s shape, random values, {record.settings['dtype']}, {code}.")
    settings = f"One layer's attention ({machine}), at batch {batch} and a budget of {budget:,} tokens."
    return Picture(title, [chart], stamp, settings, with_room(chart))
