"""The slide figures of SAS."""

from functools import partial

from teachkit.experiments.bench import rows
from teachkit.experiments.sas import results
from teachkit.experiments.sas.results import GateRecord
from teachkit.figures.slide import SCENE, Slide
from teachkit.plots.sas import tables
from teachkit.plots.sas.results import budget_picture
from teachkit.plots.slides import decode, scenes, schematics
from teachkit.plots.slides import sas as plots

MUCH_LARGER = 3  # times


def has_less_mass_and_less_loss(record: GateRecord, top_k: int) -> str:
    less = plots.thirds_with_less_mass(record, top_k)
    if others := [third for third in plots.THIRDS if third not in less]:
        return f"In the {' and '.join(others)} layers, SAS does not keep clearly less mass than distillation."
    loss = plots.losses_above_dense(record, top_k)
    return "" if loss["SAS"] < loss["distillation"] else "SAS's test loss is not lower than distillation's."


def has_more_recall(record: GateRecord) -> str:
    higher = plots.budgets_with_more_recall(record)
    return "" if all(higher) else f"SAS has the higher union recall at {sum(higher)} of {len(higher)} budgets."


def has_larger_gradients(record: GateRecord) -> str:
    ratio = plots.gradient_ratio(record)
    return "" if ratio >= MUCH_LARGER else f"STE's median gradient norm is only {ratio:.1f} times that of softmax."


of_gates = partial(Slide, measure=lambda data: results.parse(data.record))
of_speed = partial(
    Slide, slot=(196, 114), record="h200-bench-generate", measure=lambda data: rows.parse(data.record, rows.SpeedRow)
)
SLIDES = {
    "sas/fig1-method": Slide({"schematic": schematics.method_picture}, (396, 150)),
    "sas/fig5a-mass": of_gates(
        {"ours": plots.mass_picture, "schematic": schematics.coverage_picture},
        (396, 128),
        "sas-at-scale",
        check=has_less_mass_and_less_loss,
        their_words=("Coverage weights", "Across early, middle and late layers", "NTP = SAS"),
    ),
    "sas/fig5b-recall": of_gates(
        {"ours": plots.recall_picture, "schematic": schematics.union_picture},
        (396, 104),
        "sas-at-scale",
        check=has_more_recall,
    ),
    "sas/fig6-generation": of_gates(
        {"paper": plots.reported_generation, "ours": plots.measured_generation}, (392, 130), "smollm2-135m"
    ),
    "sas/fig7a-latency": of_speed({"paper": decode.reported_by_context, "ours": decode.measured_by_context}),
    "sas/fig7b-budget": of_speed({"paper": decode.reported_by_batch, "ours": decode.measured_by_batch}),
    "sas/fig7c-breakdown": Slide(
        {"paper": decode.reported_stages, "ours": decode.measured_stages},
        (200, 150),
        "h200-bench-decode",
        measure=lambda data: rows.parse(data.record, rows.DecodeRow),
    ),
    "sas/fig8a-loss": of_gates(
        {"paper": plots.reported_ranking, "ours": plots.measured_ranking},
        (376, 120),
        "sas-ablations",
        numbers="the ablation table",
        their_words=("can lower loss by approaching ungated attention",),
    ),
    "sas/fig8b-grad": of_gates(
        {"ours": plots.gradients_picture},
        (376, 136),
        "sas-ablations",
        check=has_larger_gradients,
        their_words=("Panel III",),
    ),
    "sas/loss-against-budget": of_gates({"ours": budget_picture}, record="sas-at-scale"),
    "sas/table-ablations": of_gates(
        {
            "paper": lambda: tables.ablations_picture(results.load("sas-ablations"), "paper"),
            "ours": lambda record: tables.ablations_picture(record, "ours"),
        },
        record="sas-ablations",
    ),
    "sas/scene-story": Slide({"ours": scenes.story_picture}, SCENE),
    "sas/scene-gate": Slide({"schematic": scenes.gate_picture}, SCENE),
} | {f"sas/table-{name}": Slide({"paper": partial(tables.table_picture, name)}) for name in tables.COMPARISONS}
