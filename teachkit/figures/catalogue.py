"""Every slide figure: the lessons' plot functions, sized for a slot in a 16:9 Beamer deck."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import plotly.graph_objects as go
import torch

from teachkit import checks, sab
from teachkit.experiments.records import Record
from teachkit.papers import sas as paper
from teachkit.plots import copying, decode, method, passes, reproduction, selectors, tables, theme
from teachkit.plots.tables import Load
from teachkit.sab import credit

PIXELS = 1.6  # for each point, so that 13-pixel text is as large as the decks' 8-point source lines
MEASURED, REPORTED = "<b>Measured here:</b>", "<b>Reported:</b>"


@dataclass(frozen=True)
class Slide:
    """`plot(load, **settings)` draws it. Without a slot, it keeps its title and its size."""

    plot: Callable[..., go.Figure]
    caption: str
    slot: tuple[int, int] | None = None  # in points
    stamp: str = ""  # may name a setting, or a field of the record such as {hardware}
    aside: str = ""
    margin: dict[str, int] = field(default_factory=dict)
    suffix: str = "pdf"  # of the file that the deck includes

    @property
    def defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(self.plot).parameters.values()
        return {
            each.name: each.default for each in parameters if each.default is not each.empty and each.name != "load"
        }

    def draw(self, load: Load, **settings: Any) -> go.Figure:
        used: list[Record] = []

        def noting(name: str) -> Record:
            used.append(load(name))
            return used[-1]

        figure = self.plot(noting, **settings)
        if self.slot is None:
            return figure.update_layout(width=1000)
        facts = self.defaults | settings | (used[0] if used else {})
        width, height = (round(points * PIXELS) for points in self.slot)
        return theme.for_slide(figure, width, height, self.stamp.format(**facts), self.aside, **self.margin)


def sab_pass(
    draw: Callable[..., go.Figure], load: Load, k_top: int = 3, k_att: int = 2, k_trunc: int = 2, output_step: int = 14
) -> go.Figure:
    checks.at_least(1, output_step=output_step)
    x, target = sab.Copying(delay=1).example()
    checks.between(1, x.shape[1], output_step=output_step)
    output = (sab.pretrained("copy-100"), x[0], output_step, int(target[0, output_step - 1]))
    return draw(
        credit.trace(*output, k_top=k_top, k_att=k_att, k_trunc=k_trunc), theme.measured("copy-100, by autograd.")
    )


@torch.no_grad()
def attention_map(load: Load, delay: int = 200, k_top: int = 5) -> go.Figure:
    checks.between(1, 2000, delay=delay)
    maps = {}
    for step in sab.snapshots("copy-200"):
        model = sab.pretrained("copy-200", step)
        model.backend, model.k_top = "reference", k_top
        maps[step] = model(sab.Copying(delay).example().x).attention[0, -sab.Copying.SYMBOLS :]
    return copying.snapshots_figure(maps, model.k_att, theme.measured("copy-200."))


def stated(row: dict[int | str, float], unit: str) -> str:
    return "<br>".join(f"{value:g}{unit} at {decode.thousands(context)}" for context, value in row.items())


TRACE = f"{MEASURED} a trace of copy-100 at k_top {{k_top}}, k_att {{k_att}}, k_trunc {{k_trunc}}."
SMALL = f"{MEASURED} SmolLM2-135M, small budget, capped gates, one seed."
SHORT = f"{MEASURED} SmolLM2-135M, first block pinned, one seed, means over 10 steps."
WHOLE = f"{MEASURED} {{values[0][shape]}}, {{hardware}}"
BARE, ASIDE = {"l": 2, "r": 2, "t": 24, "b": 22}, {"l": 50, "r": 108, "t": 24, "b": 62}
BATCH_1, BATCH_8 = paper.SPEED_UP.rows.values()

SLIDES = {
    "sab/fig-01-forward": Slide(
        partial(sab_pass, passes.forward_figure),
        "Redrawn after Fig. 1, from a trace of a trained model.",
        (372, 164),
        TRACE,
        margin=BARE,
        suffix="png",
    ),
    "sab/fig-02-backward": Slide(
        partial(sab_pass, passes.backward_figure),
        "Redrawn after Fig. 2; the blue paths are autograd's.",
        (376, 164),
        TRACE,
        margin=BARE,
        suffix="png",
    ),
    "sab/transfer-accuracy": Slide(
        lambda load: reproduction.transfer_figure(load("transfer")),
        "The diamond is Table 5's 41%. The lines are teachkit's runs, with their range over seeds.",
        (364, 166),
        f"{MEASURED} 64 units; mean and range of seeds. {REPORTED} Table 5, p. 8.",
        margin={"l": 62, "r": 42, "t": 28},
    ),
    "sab/attention-map": Slide(
        attention_map,
        "teachkit's model with a random initial scorer, trained on a curriculum, at three points of training.",
        (236, 159),
        f"{MEASURED} copy-200 (curriculum) at delay {{delay}}.",
        margin={"l": 42, "t": 20},
    ),
    "sas/fig1-method": Slide(
        lambda load: method.method_figure(),
        "Redrawn after Fig. 1.",
        (396, 157),
        "<b>Schematic:</b> after Eq. 9 of the paper.",
        margin=BARE | {"t": 2},
    ),
    "sas/fig5a-mass": Slide(
        lambda load, top_k=7: selectors.mass_figure(load("smollm2-135m"), top_k),
        "The protocol of Fig. 5(a), on teachkit's gates for SmolLM2-135M.",
        (396, 128),
        SMALL + " top_k {top_k}.",
    ),
    "sas/fig5b-recall": Slide(
        lambda load: selectors.recall_figure(load("smollm2-135m")),
        "The protocol of Fig. 5(b) on SmolLM2-135M, with the union's size. "
        "The oracle is the Top-K of the distillation target.",
        (396, 116),
        SMALL,
    ),
    "sas/fig6-generation": Slide(
        lambda load: selectors.generation_figure(load("smollm2-135m")),
        "Outlined: the AIME25 numbers of Fig. 6. Solid: SmolLM2-135M finishing a line of held-out text.",
        (392, 138),
        f"{REPORTED} Fig. 6, p. 14. {MEASURED} 16 prompts, a cap of 96 tokens.",
        margin={"l": 4, "b": 46},
    ),
    "sas/fig7a-latency": Slide(
        lambda load: decode.latency_figure(load("bench-generate")),
        "teachkit's time for each token of a whole model, beside the speed-ups of Fig. 7(a).",
        (196, 114),
        WHOLE,
        f"{REPORTED}<br>Qwen3-4B<br>{stated(BATCH_1, '×')}",
        ASIDE | {"t": 32},
    ),
    "sas/fig7b-budget": Slide(
        lambda load: decode.speed_up_figure(load("bench-generate")),
        "teachkit's whole-model speed-up by batch and budget, beside those of Fig. 7(b).",
        (196, 114),
        WHOLE,
        f"{REPORTED}<br>at 64K<br>batch 1: {BATCH_1[64 * paper.K]:g}×<br>batch 8: ≈{BATCH_8[64 * paper.K]:g}×",
        ASIDE | {"l": 42},
    ),
    "sas/fig7c-breakdown": Slide(
        lambda load, budget=2048: decode.stages_figure(load("bench-decode"), budget),
        "teachkit's stages of one layer's step. On a CPU it is scoring that grows; Fig. 7(c) has Top-K on a GPU.",
        (200, 150),
        f"{MEASURED} one layer, {{hardware}}<br>{REPORTED} on a GPU, Top-K takes<br>"
        + stated(paper.TOP_K_SHARE.rows["Top-K"], "%").replace("<br>", " and "),
        margin={"l": 42, "r": 2, "t": 26},
    ),
    "sas/fig8a-loss": Slide(
        lambda load: selectors.designs_figure(load("sas-ablations"), 0),
        "The protocol of Fig. 8(a), on SmolLM2-135M.",
        (376, 140),
        SHORT,
    ),
    "sas/fig8b-grad": Slide(
        lambda load: selectors.designs_figure(load("sas-ablations"), 1),
        "The protocol of Fig. 8(b), on SmolLM2-135M.",
        (376, 140),
        SHORT,
        margin={"l": 58},
    ),
} | {
    name.replace("/", "/table-"): Slide(
        partial(tables.table_figure, name), f"{table.source}, beside teachkit's runs." if ours else table.source
    )
    for name, (table, ours, _) in tables.TABLES.items()
}


def listing() -> str:
    from teachkit.explorers import EXPLORERS

    lines = [
        f"{name:26} {' '.join(f'{k}={v}' for k, v in slide.defaults.items())}".rstrip()
        for name, slide in SLIDES.items()
    ]
    return "\n".join([*lines, *(f"explorer/{name}" for name in EXPLORERS)])
