"""The figures of the SAS deck, but for those of decode speed."""

from functools import partial

from teachkit.experiments.sas import runs
from teachkit.figures.slide import BARE, MEASURED, REPORTED, Slide
from teachkit.plots.sas import ablations, budget, method, selectors, tables

AT_SCALE = f"{MEASURED} SmolLM2-135M, 6.6 million training tokens, mean of 2 seeds."
SHORT_RUNS = f"{MEASURED} SmolLM2-135M, first block pinned, one seed, means over 10 steps."

SLIDES = {
    "sas/fig1-method": Slide(
        lambda load: method.method_figure(),
        "Redrawn after Fig. 1.",
        (396, 157),
        "<b>Schematic:</b> after Eq. 9 of the paper.",
        margin=BARE | {"t": 2},
    ),
    "sas/fig5a-mass": Slide(
        lambda load, top_k=7: selectors.mass_figure(runs.load("sas-at-scale", load), top_k),
        "The protocol of Fig. 5(a), on SmolLM2-135M.",
        (396, 128),
        AT_SCALE + " top_k {top_k}.",
    ),
    "sas/fig5b-recall": Slide(
        lambda load: selectors.recall_figure(runs.load("sas-at-scale", load)),
        "The protocol of Fig. 5(b) on SmolLM2-135M, with the union's size. The shipped record disagrees with the "
        "paper: SAS's union recall is lower. The oracle is the Top-K of the distillation target.",
        (396, 116),
        AT_SCALE,
    ),
    "sas/fig6-generation": Slide(
        lambda load: selectors.generation_figure(runs.load("smollm2-135m", load)),
        "Outlined: the AIME25 numbers of Fig. 6. Solid: SmolLM2-135M finishing a line of held-out text, "
        "which is no test of reasoning.",
        (392, 138),
        f"{REPORTED} Fig. 6, p. 14. {MEASURED} SmolLM2-135M finishing a line; 95% intervals.",
        margin={"l": 4, "b": 46},
    ),
    "sas/fig8a-loss": Slide(
        lambda load: ablations.ranking_figure(runs.load("sas-ablations", load)),
        "The training losses of Fig. 8(a)'s second panel on SmolLM2-135M, beside the test loss with hard Top-K.",
        (376, 140),
        SHORT_RUNS,
    ),
    "sas/fig8b-grad": Slide(
        lambda load: ablations.gradients_figure(runs.load("sas-ablations", load)),
        "The protocol of Fig. 8(b), on SmolLM2-135M.",
        (376, 140),
        SHORT_RUNS,
        margin={"l": 58},
    ),
    "sas/loss-against-budget": Slide(
        lambda load, length=1024, trained_at=1024, top_k=3: budget.budget_figure(
            runs.load("sas-at-scale", load), length, trained_at, top_k
        ),
        "SAS against distillation and the baselines on SmolLM2-135M, at each budget.",
    ),
} | {
    f"sas/table-{name}": Slide(partial(tables.table_figure, name), table.source)
    for name, table in tables.TABLES.items()
}
