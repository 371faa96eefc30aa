"""The figures of the SAS deck, but for those of decode speed."""

from functools import partial

from teachkit.figures.slide import BARE, MEASURED, REPORTED, Slide
from teachkit.plots.sas import method, selectors, tables

SMALL = f"{MEASURED} SmolLM2-135M, small budget, capped gates, one seed."
SHORT = f"{MEASURED} SmolLM2-135M, first block pinned, one seed, means over 10 steps."

SLIDES = {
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
    f"sas/table-{name}": Slide(
        partial(tables.table_figure, name), f"{table.source}, beside teachkit's runs." if ours else table.source
    )
    for name, (table, ours, _) in tables.TABLES.items()
}
