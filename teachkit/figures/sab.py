"""The figures of the SAB deck."""

from functools import partial
from statistics import mean

import torch

from teachkit import checks, sab
from teachkit.experiments.sab import results
from teachkit.figures.data import Data
from teachkit.figures.slide import DIAGRAM, FRAME_COUNT, SOURCES, Drawing, Slide, is_close
from teachkit.papers import sab as paper
from teachkit.plots import theme
from teachkit.plots.charts import Source
from teachkit.plots.sab import copying, passes, reproduction, tables
from teachkit.plots.sab.paths import Hop, of_the_output
from teachkit.sab import credit

TRACED_TASKS = {
    "copying": sab.Copying(8),  # the blanks are not read, so credit visibly jumps over them
    "adding": sab.Adding(28),
}


def model_name(data: Data) -> str:
    return f"the model “{data.name}”" if data.is_own else f"the model {data.name}"


def traced(data: Data, output_step: int, **budgets: int) -> tuple[credit.Trace, str]:
    """The gradient of the right answer at one step of one example, and the words for a stamp."""
    data.require_task("a trace", *TRACED_TASKS)
    x, target = TRACED_TASKS[data.task()].example()
    checks.at_least(1, output_step=output_step)
    checks.between(1, x.shape[1], output_step=output_step)
    output = int(target[0, output_step - 1]) if data.task() == "copying" else 0
    trace = credit.trace(data.model(), x[0], output_step, output, **budgets)
    return trace, f"{model_name(data)} at {', '.join(f'{name} {value}' for name, value in budgets.items())}."


def forward_pass(
    data: Data, source: Source, k_top: int = 3, k_att: int = 2, k_trunc: int = 2, output_step: int = 16
) -> Drawing:
    trace, measured = traced(data, output_step, k_top=k_top, k_att=k_att, k_trunc=k_trunc)
    read = len(of_the_output(trace, trace.reads))
    stored = sum(step < output_step for step in trace.stored)
    doubt = f"The slide says that a few memories are selected. Step {output_step} reads {read} of {stored}."
    return Drawing(passes.forward_figure(trace, ""), measured, "" if 0 < read < stored else doubt)


def backward_pass(
    data: Data,
    source: Source,
    k_top: int = 3,
    k_att: int = 2,
    k_trunc: int = 2,
    output_step: int = 16,
    frame: int = FRAME_COUNT,
) -> Drawing:
    trace, measured = traced(data, output_step, k_top=k_top, k_att=k_att, k_trunc=k_trunc)
    first = min(trace.reached, default=output_step)
    has_gaps = len(trace.reached) < output_step - first + 1
    doubt = f"The slide says that credit jumps. Here it skips none of the steps from {first} to {output_step}."
    return Drawing(passes.backward_figure(trace, "", Hop(frame)), measured, "" if has_gaps else doubt)


@torch.no_grad()
def attention_map(data: Data, source: Source, delay: int = 200, k_top: int = 5) -> Drawing:
    """The first, middle and last snapshot. A run with fewer than two ends with the weights that it kept."""
    checks.at_least(1, delay=delay, k_top=k_top)
    checks.between(1, 2000, delay=delay)
    data.require_task("the attention map", "copying")
    steps = sab.snapshots(data.location)
    shown = steps and [steps[0], steps[len(steps) // 2], steps[-1]]
    stages: dict[str, int | None] = {f"after {step:,} training steps": step for step in shown}
    if len(stages) < 2:
        stages["the finished model"] = None
    maps = {}
    for stage, step in stages.items():
        model = data.model(step)
        model.backend = "reference"
        model.k_top = k_top
        x = sab.Copying(delay).example().x.to(next(model.parameters()))
        maps[stage] = model.eval()(x).attention[0, -sab.Copying.SYMBOLS :].float()  # [answers, memories]

    early = [float(each[:, : sab.Copying.EARLY // model.k_att].sum(1).mean()) for each in maps.values()]
    doubt = ""
    if len(maps) < 2:
        doubt = "This run has no snapshots, so nothing shifts. Train with --set 'snapshot_at=[0,300,3000]'."
    elif early[-1] <= max(early[0], 0.5):
        doubt = (
            "The slide says that attention shifts to the early symbols. "
            f"Their share goes from {early[0]:.0%} to {early[-1]:.0%}."
        )
    return Drawing(copying.snapshots_figure(maps, model.k_att, ""), f"{model_name(data)} at delay {delay}.", doubt)


def transfer_accuracy(data: Data, source: Source) -> Drawing:
    """Of our methods, only this one follows the paper's protocol."""
    seeds = results.runs_of(results.parse(data.record), "fixed-delay")
    finished = [run for run in seeds if not run.diverged]
    ((delay, stated),) = paper.TRANSFER.rows["SAB"].items()
    ours = 100 * mean(run.transfer[int(delay)] for run in finished)
    diverged = f"; {len(seeds) - len(finished)} more diverged" if len(finished) < len(seeds) else ""
    counted = theme.count(len(finished), "seed", "seeds")
    measured = f"{finished[0].recipe.hidden_size} units, mean and range of {counted}{diverged}."
    doubt = f"The slide says {stated:.0f}% at delay {delay:,}. Our runs keep {ours:.0f}%."
    return Drawing(reproduction.retained_figure(finished, source), measured, "" if is_close(ours, stated) else doubt)


def table(name: str, data: Data, source: Source) -> Drawing:
    figure = tables.table_figure(name, lambda _: data.record, source)
    return Drawing(figure, tables.setting_of(results.parse(data.record)))


SLIDES = {
    "sab/fig-01-forward": Slide(
        forward_pass,
        "Fig. 1, PDF p. 4",
        model="copy-100",
        slot=(372, 164),
        least=(420, 170),
        margin=DIAGRAM,
        suffix="png",
    ),
    "sab/fig-02-backward": Slide(
        backward_pass,
        "Fig. 2, PDF p. 6",
        model="copy-100",
        slot=(376, 164),
        least=(470, 190),
        margin=DIAGRAM | {"b": 20},
        suffix="png",
    ),
    "sab/transfer-accuracy": Slide(
        transfer_accuracy, "Table 5, PDF p. 8", "transfer", sources=SOURCES, slot=(364, 166), margin={"l": 62, "r": 20}
    ),
    "sab/attention-map": Slide(
        attention_map,
        "Table 3 (right), PDF p. 8",
        model="copy-200",
        slot=(236, 159),
        least=(260, 206),
        margin={"l": 42, "t": 3},
        remark="It trains on fresh data, with no epochs.",
    ),
} | {
    f"sab/table-{name}": Slide(partial(table, name), each.table.source, each.study, sources=SOURCES)
    for name, each in tables.TABLES.items()
}
