"""Where a decode step's time goes: counted in bytes, reported by the paper, and measured."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate

from teachkit.experiments.bench.rows import USUAL_BUDGET_TOKENS, tokens
from teachkit.papers import sas as paper
from teachkit.plots import Chart, Picture, theme
from teachkit.sas.traffic import bytes_per_step, ideal_speed_up

Piece = tuple[str, float, str]  # of a bar: its words, its length and its colour

BANDWIDTH = 3000  # GB a second, about an H100's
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
    """The paper's longest context, counted with and without the share that the paper reports for Top-K."""
    context, share = max(paper.TOP_K_SHARE.rows["Top-K"].items())
    dense, sparse = (bytes_per_step(int(context), 1, limit) for limit in (None, USUAL_BUDGET_TOKENS))
    per_millisecond = BANDWIDTH * 1e6  # bytes
    weights = ("weights", sparse["weights"] / per_millisecond, theme.LIGHT)
    attention = (sparse["K and V"] + sparse["summaries"]) / per_millisecond
    by_bytes = [weights, ("cache", attention, theme.METHOD)]
    rows = {
        "dense": [weights, ("cache", dense["K and V"] / per_millisecond, theme.DENSE)],
        "sparse, if choosing were free": by_bytes,
        "sparse, with its Top-K": [*by_bytes, ("Top-K", attention * share / (100 - share), theme.INK)],
    }
    slowest, *times = (sum(length for _, length, _ in pieces) for pieces in rows.values())
    gains = [f"{slowest / time:.1f} times as fast" for time in times]
    chart = pieced_bars(rows, ["", *gains], "milliseconds for one decode step", 140)
    chart.x["range"] = [0, slowest]
    reported = paper.SPEED_UP.rows["batch 1"][context]
    return Picture(
        f"With Top-K counted, a sparse step is {gains[-1]}. The paper measured {reported}",
        [chart],
        f"{theme.schematic(f'{COUNTED}, and read at {BANDWIDTH:,} GB a second.')}<br>"
        + theme.reported(
            f"the speed-up, and that Top-K takes {share:.0f}% of sparse attention's time (Fig. 7, p. 15)."
        ),
        f"A context of {tokens(int(context))} tokens, batch 1, and a budget of {USUAL_BUDGET_TOKENS:,} tokens.",
    )
