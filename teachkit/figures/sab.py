"""The slide figures of SAB."""

from functools import partial

import torch

from teachkit import checks, sab
from teachkit.experiments.sab import results
from teachkit.figures.data import Data
from teachkit.figures.slide import SCENE, Slide
from teachkit.plots import theme
from teachkit.plots.sab import tables
from teachkit.plots.slides import passes, scenes
from teachkit.plots.slides import sab as plots
from teachkit.sab import credit

ANSWER = 7  # of copying's ten, the one that is traced
TRACED_STEPS = 28  # of another task


def traced(
    data: Data, delay: int = 11, k_top: int = 3, k_att: int = 2, k_trunc: int = 2, output_step: int | None = None
) -> passes.Traced:
    """The gradient of the model's strongest output, at one step of one example."""
    if data.task() == "copying":
        x, where = sab.Copying(delay).example().x[0], f"at delay {delay:,}"
        step = sab.Copying.SYMBOLS + delay + ANSWER
    else:
        x, where = (sab.Adding(TRACED_STEPS).example().x[0], "on adding") if data.task() == "adding" else data.example()
        step = min(len(x), TRACED_STEPS)
    checks.at_least(1, or_none=True, output_step=output_step)
    step = output_step or step
    model = credit.with_settings(data.model(), k_top=k_top, k_att=k_att, k_trunc=k_trunc)
    with torch.no_grad():
        output = int(model(x[None, :step].double()).outputs[0, -1].argmax())
    budgets = f"k_top {k_top}, k_att {k_att}, k_trunc {k_trunc}"
    return passes.Traced(credit.trace(model, x, step, output), f"{data.model_name} {where}", budgets)


def reads_a_few(traced: passes.Traced) -> str:
    read = len(passes.reads_of(traced.trace))
    stored = sum(step < traced.trace.output_step for step in traced.trace.stored)
    return "" if 0 < read < stored else f"The output reads {read} of {stored} memories, and not a few."


def credit_jumps(traced: passes.Traced) -> str:
    return "" if passes.skipped(traced.trace) else "Credit skips no step."


@torch.no_grad()
def snapshots(data: Data, delay: int = 200, k_top: int = 5) -> plots.Snapshots:
    """The first, middle and last snapshot. A run with fewer than two ends with the weights that it kept."""
    checks.between(1, 2000, delay=delay)
    steps = sab.snapshots(data.location)
    shown = steps and [steps[0], steps[len(steps) // 2], steps[-1]]
    stages: dict[str, int | None] = {f"after {step:,} updates": step for step in shown}
    if len(stages) < 2:
        stages["the finished model"] = None
    x = sab.Copying(delay).example().x.double()
    models = {stage: credit.with_settings(data.model(step), k_top=k_top) for stage, step in stages.items()}
    maps = {stage: model(x).attention[0, -sab.Copying.SYMBOLS :] for stage, model in models.items()}
    return plots.Snapshots(maps, data.model().k_att, theme.measured(f"{data.model_name} at delay {delay}."))


def attention_shifts(snapshots: plots.Snapshots) -> str:
    first, *later = (plots.early_share(each, snapshots.k_att) for each in snapshots.maps.values())
    if not later:
        return "This run has no snapshots, so nothing shifts. Train with --set 'snapshot_at=[0,300,3000]'."
    return (
        "" if later[-1] > max(first, 0.5) else f"The first ten steps' share goes from {first:.0%} to {later[-1]:.0%}."
    )


def table(name: str) -> Slide:
    views = {
        "paper": lambda: tables.table_figure(name, source="paper"),
        "ours": lambda record: tables.table_figure(name, lambda _: record, "ours"),
        "both": lambda record: tables.table_figure(name, lambda _: record, "both"),
    }
    return Slide(views, record=tables.TABLES[name].study)  # type: ignore[arg-type]


of_a_trace = partial(Slide, slot=(376, 150), model="copy-100", measure=traced, suffix="png")
SLIDES = {
    "sab/fig-01-forward": of_a_trace({"ours": passes.forward_picture}, check=reads_a_few),
    "sab/fig-02-backward": of_a_trace({"ours": passes.backward_picture}, check=credit_jumps),
    "sab/transfer-accuracy": Slide(
        {"paper": plots.reported_transfer, "ours": plots.measured_transfer, "both": plots.measured_transfer},
        (364, 150),
        "transfer",
        measure=lambda data: results.parse(data.record),
        their_words=("OOM is not a zero-accuracy point",),
    ),
    "sab/attention-map": Slide(
        {"ours": plots.snapshots_picture},
        (236, 159),
        model="copy-200",
        measure=snapshots,
        needs_copying=True,
        check=attention_shifts,
        their_words=("within the first training epoch",),
    ),
    "sab/scene-digits": Slide({"ours": scenes.digits_picture}, SCENE),
} | {f"sab/table-{name}": table(name) for name in tables.TABLES}
