"""The SAS deck's figures of decode speed."""

from teachkit.experiments.bench.report import tokens
from teachkit.experiments.bench.rows import DecodeRow, SpeedRow, parse
from teachkit.figures.slide import MEASURED, REPORTED, Slide
from teachkit.papers import sas as paper
from teachkit.plots.sas import decode


def stated(row: dict[int | str, float], unit: str) -> str:
    """The paper's numbers, one context to a line."""
    return "<br>".join(f"{value:g}{unit} at {tokens(int(context))}" for context, value in row.items())


WHOLE = f"{MEASURED} {{values[0][shape]}}, {{hardware}}"
ASIDE = {"l": 50, "r": 108, "t": 24, "b": 62}
BATCH_1, BATCH_8 = paper.SPEED_UP.rows.values()

SLIDES = {
    "sas/fig7a-latency": Slide(
        lambda load: decode.latency_figure(parse(load("bench-generate"), SpeedRow)),
        "teachkit's time for each token of a whole model, beside the speed-ups of Fig. 7(a).",
        (196, 114),
        WHOLE,
        f"{REPORTED}<br>Qwen3-4B<br>{stated(BATCH_1, '×')}",
        ASIDE | {"t": 32},
    ),
    "sas/fig7b-budget": Slide(
        lambda load: decode.speed_up_figure(parse(load("bench-generate"), SpeedRow)),
        "teachkit's whole-model speed-up by batch and budget, beside those of Fig. 7(b).",
        (196, 114),
        WHOLE,
        f"{REPORTED}<br>at 64K<br>batch 1: {BATCH_1[64 * paper.K]:g}×<br>batch 8: ≈{BATCH_8[64 * paper.K]:g}×",
        ASIDE | {"l": 42},
    ),
    "sas/fig7c-breakdown": Slide(
        lambda load, budget=2048: decode.stages_figure(parse(load("bench-decode"), DecodeRow), budget),
        "teachkit's stages of one layer's step. On a CPU it is scoring that grows; Fig. 7(c) has Top-K on a GPU.",
        (200, 150),
        f"{MEASURED} one layer, {{hardware}}<br>{REPORTED} on a GPU, Top-K takes<br>"
        + stated(paper.TOP_K_SHARE.rows["Top-K"], "%").replace("<br>", " and "),
        margin={"l": 42, "r": 2, "t": 26},
    ),
}
