"""The SAS deck's figures of decode speed: the paper's numbers first, and our GPU records beside them."""

from collections.abc import Callable
from functools import partial

from teachkit.experiments.bench.report import tokens
from teachkit.experiments.bench.rows import DecodeRow, SpeedRow, parse
from teachkit.experiments.records import Record
from teachkit.figures.data import Data
from teachkit.figures.slide import SOURCES, Drawing, Slide, is_close
from teachkit.plots.charts import Source
from teachkit.plots.sas import decode
from teachkit.plots.sas.decode import SpeedUps


def machine(record: Record) -> str:
    return f"{record.values[0].shape}'s shape, {record.hardware}, teachkit {record.versions['teachkit']}."


def speed_ups(compare: Callable[..., tuple[SpeedUps, SpeedUps]], data: Data, source: Source) -> Drawing:
    record = parse(data.record, SpeedRow)
    reported, measured = compare(record)
    stated_at, stated = list(reported.gains.items())[-1]
    ours_at, ours = list(measured.gains.items())[-1]
    doubt = (
        f"The slide says {stated:g}× ({reported.varied.replace(',', f' {stated_at},')}). "
        f"Ours is {ours:.1f}× ({measured.varied.replace(',', f' {ours_at},')})."
    )
    agrees = (stated_at, reported.varied) == (ours_at, measured.varied) and is_close(ours, stated)
    figure = decode.speed_ups_figure(reported, measured, decode.stamp(record), source)
    return Drawing(figure, machine(record), "" if agrees else doubt)


def breakdown(data: Data, source: Source, budget: int = 2048) -> Drawing:
    record = parse(data.record, DecodeRow)
    longest = decode.rows_at(record, budget)[-1]
    context, stated = list(decode.reported_top_k_shares().items())[-1]
    ours = longest.share("select")
    doubt = f"The slide says that Top-K takes {stated:.0%} at {context}. "
    doubt += f"Ours takes {ours:.0%} at {tokens(longest.context)}."
    return Drawing(
        decode.stages_figure(record, budget, source), machine(record), "" if is_close(ours, stated) else doubt
    )


SPEED_UPS = {
    name: Slide(
        partial(speed_ups, compare),
        "Fig. 7(a, b), PDF p. 15",
        "h200-bench-generate",
        sources=SOURCES,
        slot=(196, 114),
        least=(254, 148),
        margin={"l": 2, "r": 2, "b": 41},
    )
    for name, compare in {"sas/fig7a-latency": decode.by_context, "sas/fig7b-budget": decode.by_batch}.items()
}
SLIDES = SPEED_UPS | {
    "sas/fig7c-breakdown": Slide(
        breakdown,
        "Fig. 7(c), PDF p. 15",
        "h200-bench-decode",
        sources=SOURCES,
        slot=(200, 150),
        least=(260, 195),
        margin={"l": 42, "r": 2, "b": 42},
        remark="Shares are of one layer's selector and sparse attention.",
    )
}
