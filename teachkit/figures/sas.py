"""The figures of the SAS deck, but for those of decode speed."""

from functools import partial
from statistics import median

import numpy as np

from teachkit.experiments.sas import methods, report, runs
from teachkit.experiments.sas.runs import GateRecord
from teachkit.figures.data import Data
from teachkit.figures.slide import DIAGRAM, FRAME_COUNT, PAPER_ONLY, SOURCES, Drawing, Slide
from teachkit.plots import theme
from teachkit.plots.charts import Source
from teachkit.plots.sas import ablations, budget, method, selectors, tables
from teachkit.plots.sas.looks import model_name

METHOD_FRAMES = [  # the view, whether it has the gradient, and a caption
    ("hard Top-K alone", False, "Top-K chooses<br>the blocks"),
    ("hard Top-K alone", True, "No gradient passes<br>a hard choice"),
    ("SAS in training", False, "Gates carry the<br>scores to attention"),
    ("SAS in training", True, "The gradient returns<br>through the gates"),
]
MUCH_LARGER = 3  # times


def at_scale(record: GateRecord) -> str:
    settings = record.settings
    tokens = settings["steps"] * settings["batch_size"] * settings["length"]
    seeds = theme.count(sum(not run.diverged for run in runs.runs_of(record, methods.SAS)), "seed", "seeds")
    return f"{model_name(record)}, {tokens / 1e6:.2g}M training tokens, {seeds}"


def short_runs(record: GateRecord) -> str:
    diverged = [ablations.SHORT_NAMES.get(run.method, run.label) for run in record.values if run.diverged]
    failures = f" Diverged: {', '.join(diverged)}." if diverged else ""
    return f"{model_name(record)}, one seed, means over {ablations.WINDOW} steps.{failures}"


def method_diagram(data: Data, source: Source, frame: int = FRAME_COUNT) -> Drawing:
    view, gradient, caption = METHOD_FRAMES[frame - 1]
    note = theme.ONLY.label(f"<b>{caption}</b>", 0.5, 39, xanchor="left", yanchor="top", align="left")
    return Drawing(method.method_figure(view, gradient).add_annotation(note))


def mass(data: Data, source: Source, top_k: int = 3) -> Drawing:
    record = runs.parse(data.record)
    covered = selectors.covered(record, top_k)
    by_layer = {name: np.mean([seed.mass for seed in seeds], axis=0) for name, seeds in covered.items()}
    thirds = zip(
        ("early", "middle", "late"), np.array_split(by_layer["SAS"] - by_layer["distillation"], 3), strict=True
    )
    not_less = [third for third, excess in thirds if excess.mean() >= 0]
    tested = runs.losses(record, top_k=top_k)
    sas = tested[methods.SAS].loss
    distilled = tested[methods.DISTILLATION].loss
    doubt = ""
    if not_less:
        doubt = f"The slide says that SAS retains less mass. In the {' and '.join(not_less)} layers it does not."
    elif sas >= distilled:
        doubt = f"The slide says that SAS performs better. Its test loss is {sas:.3f}, against {distilled:.3f}."
    return Drawing(selectors.mass_figure(record, top_k), f"{at_scale(record)}, top_k {top_k}.", doubt)


def recall(data: Data, source: Source) -> Drawing:
    record = runs.parse(data.record)
    recalls = selectors.mean_recall(record)
    shortfalls = [
        f"{sas:.0%} against {recalls['distillation'][top_k]:.0%} at top_k {top_k}"
        for top_k, sas in recalls["SAS"].items()
        if sas <= recalls["distillation"][top_k]
    ]
    figure = selectors.recall_figure(record)
    figure.update_xaxes(title_text="", tickprefix="top_k ", tickangle=0)  # which leaves the bars more of a low slot
    figure.update_yaxes(showticklabels=False, showgrid=False, range=[0, 1.25])
    if not shortfalls:
        return Drawing(figure, f"{at_scale(record)}.")
    finding = figure.layout.annotations[0]
    finding.update(text=f"<b>{finding.text}</b>", font_color=theme.RED)
    doubt = f"The slide says that SAS has higher union recall than distillation. It has {', '.join(shortfalls)}."
    return Drawing(figure, f"{at_scale(record)}.", doubt)


def generation(data: Data, source: Source) -> Drawing:
    record = runs.parse(data.record)
    ours = selectors.generations(record)
    sas = sum(ours["SAS"].capped)
    distilled = sum(ours["distillation"].capped)
    doubt = (
        f"The slide says that SAS reaches the cap less often. It does on {sas} of {ours['SAS'].count} prompts, "
        f"and distillation on {distilled}."
    )
    figure = selectors.generation_figure(record, source).update_xaxes(tickangle=0)
    if source == "ours":
        figure.update_yaxes(ticklabelposition="inside top")  # the slot has no margin at its left
    return Drawing(figure, f"{model_name(record)} finishing a line; 95% intervals.", "" if sas < distilled else doubt)


def ranking(data: Data, source: Source) -> Drawing:
    record = runs.parse(data.record)
    training = {key: report.final_training_loss(run) for key, run in ablations.trained_runs(record).items()}
    tested = runs.losses(record)
    softmax, *others = ablations.ACTIVATIONS
    hides = any(
        training[key] < training[softmax] and tested[key].loss > tested[softmax].loss
        for key in others
        if key in training
    )
    doubt = (
        "The slide says that a lower training loss can hide a poor ranking. "
        "Neither sigmoid nor raw gates have both a lower training loss and a higher test loss than softmax gates."
    )
    return Drawing(ablations.ranking_figure(record, source), short_runs(record), "" if hides else doubt)


def gradients(data: Data, source: Source) -> Drawing:
    record = runs.parse(data.record)
    trained = ablations.trained_runs(record)
    ratio = median(trained[methods.STRAIGHT_THROUGH].gradient_norms) / median(
        trained[methods.FULL_SCOPE].gradient_norms
    )
    doubt = f"The slide says that STE has much larger gradients. Their median is {ratio:.1f} times that of softmax."
    return Drawing(ablations.gradients_figure(record), short_runs(record), "" if ratio >= MUCH_LARGER else doubt)


def loss_against_budget(
    data: Data, source: Source, length: int = 1024, trained_at: int = 1024, top_k: int = 3
) -> Drawing:
    record = runs.parse(data.record)
    measured = f"{model_name(record)}, trained at {trained_at} tokens and tested at {length}."
    return Drawing(budget.budget_figure(record, length, trained_at, top_k), measured)


def ablations_table(data: Data, source: Source) -> Drawing:
    record = runs.parse(data.record)
    return Drawing(tables.ablations_figure(record, source), ablations.setting(record))


def table(name: str, data: Data, source: Source) -> Drawing:
    return Drawing(tables.table_figure(name))


SLIDES = {
    "sas/fig1-method": Slide(
        method_diagram,
        "Fig. 1, PDF p. 2",
        slot=(396, 157),
        least=(510, 180),
        margin=DIAGRAM,
        remark="Green arrows denote backward flow.",
    ),
    "sas/fig5a-mass": Slide(
        mass, "Fig. 5(a), PDF p. 13", "sas-at-scale", slot=(396, 128), least=(480, 166), margin={"l": 38, "b": 40}
    ),
    "sas/fig5b-recall": Slide(
        recall, "Fig. 5(b), PDF p. 13", "sas-at-scale", slot=(396, 116), least=(510, 150), margin={"l": 4, "b": 22}
    ),
    "sas/fig6-generation": Slide(
        generation,
        "Fig. 6, PDF p. 14",
        "smollm2-135m",
        sources=SOURCES,
        slot=(392, 138),
        least=(505, 178),
        margin={"l": 4, "b": 22},
        remark="That is no test of reasoning.",
    ),
    "sas/fig8a-loss": Slide(
        ranking,
        "Table 1, PDF p. 6",
        "sas-ablations",
        sources=SOURCES,
        slot=(376, 140),
        least=(488, 182),
        margin={"l": 34, "r": 8},
    ),
    "sas/fig8b-grad": Slide(
        gradients, "Fig. 8(b), PDF p. 20", "sas-ablations", slot=(376, 140), least=(480, 182), margin={"l": 58}
    ),
    "sas/loss-against-budget": Slide(loss_against_budget, "", "sas-at-scale"),
    "sas/table-ablations": Slide(ablations_table, tables.TABLES["ablations"].source, "sas-ablations", sources=SOURCES),
} | {
    f"sas/table-{name}": Slide(partial(table, name), each.table.source, sources=PAPER_ONLY)
    for name, each in tables.COMPARISONS.items()
}
