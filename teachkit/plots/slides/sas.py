"""The slides of SAS's results, but for those of decode speed."""

from dataclasses import replace
from statistics import mean, median

import numpy as np

from teachkit.experiments import paired, records
from teachkit.experiments.sas import report, results
from teachkit.experiments.sas.results import GateRecord, Generation, Run
from teachkit.papers import sas as paper
from teachkit.plots import Chart, Picture, bars, lines, theme
from teachkit.plots.sas import results as lessons
from teachkit.plots.sas.results import COLOURS, model_name

RIVALS = {"distillation": results.DISTILLATION, "SAS": results.SAS}
ACTIVATIONS = {"softmax": results.FULL_SCOPE, "sigmoid": results.SIGMOID, "raw logits": results.RAW}
GATE_COLOURS = {"softmax": theme.METHOD}
THIRDS = ("early", "middle", "late")
WINDOW = 10  # steps in a running median
CLEARLY_LESS = 0.05  # of the attention mass
UNSCALED = theme.BARE | {"showticklabels": False}  # for bars that carry their values


def thirds_with_less_mass(record: GateRecord, top_k: int) -> list[str]:
    """The thirds of the layers in whose median layer SAS's blocks hold clearly less mass than distillation's."""
    mass = {name: np.mean([seed.mass for seed in seeds], 0) for name, seeds in lessons.covered(record, top_k).items()}
    gaps = np.array_split(mass["distillation"] - mass["SAS"], len(THIRDS))
    return [third for third, gap in zip(THIRDS, gaps, strict=True) if np.median(gap) >= CLEARLY_LESS]


def losses_above_dense(record: GateRecord, top_k: int) -> dict[str, float]:
    tested = results.losses(record, top_k=top_k)
    return {name: tested[key].loss - tested[results.DENSE].loss for name, key in RIVALS.items()}


def mass_picture(record: GateRecord, top_k: int = 3) -> Picture:
    """The lesson's mass by layer, and the loss beside it."""
    (mass,) = lessons.mass_picture(record, top_k).panels
    assert isinstance(mass, Chart)
    loss = losses_above_dense(record, top_k)
    cost = bars(
        "Test loss above dense<br>(nats; lower is better)", loss, COLOURS, UNSCALED, ".3f", upright=True, width=0.5
    )
    less = thirds_with_less_mass(record, top_k)
    where = f"less mass mainly in {' and '.join(less)} layers" if less else "about as much mass"
    where = "less mass throughout" if len(less) == len(THIRDS) else where
    title = f"Our SAS: {'lower' if loss['SAS'] < loss['distillation'] else 'higher'} loss, and {where}"
    seeds = theme.count(len(results.runs_of(record, results.SAS)), "seed", "seeds")
    stamp = theme.measured(f"{model_name(record)} reading {top_k} blocks, mean of {seeds}.")
    return Picture(title, [replace(mass, notes=[], shapes=[]), cost], stamp)


def budgets_with_more_recall(record: GateRecord) -> list[bool]:
    coverage = [lessons.covered(record, top_k) for top_k in lessons.coverage_top_ks(record)]
    return [mean(s.recall for s in row["SAS"]) > mean(s.recall for s in row["distillation"]) for row in coverage]


def recall_picture(record: GateRecord) -> Picture:
    higher = budgets_with_more_recall(record)
    outcome = (
        "higher, as in the paper"
        if all(higher)
        else "not always higher"
        if any(higher)
        else "lower, unlike the paper's"
    )
    return replace(lessons.recall_picture(record), title=f"Our SAS's union recall is {outcome}")


def reported_generation() -> Picture:
    def chart(heading: str, column: str, scale: float, digits: str) -> Chart:
        values = {name: scale * row[column] for name, row in paper.GENERATION.rows.items()}
        return bars(heading, values, COLOURS, UNSCALED, digits, upright=True)

    charts = [
        chart("AIME25: tokens written", "tokens", 1, ",.0f"),
        chart("AIME25: cut off at the cap", "capped", 0.01, ".2%"),
    ]
    return Picture("How long the model writes", charts, theme.reported(paper.GENERATION.source))


def measured_generation(record: GateRecord) -> Picture:
    """Too few outputs reach the cap to compare, so the lengths are compared prompt by prompt."""
    written = results.only(record, results.trials_of(record, "generation")[0], Generation)
    sas, distilled = written[results.SAS_4096], written[results.DISTILLATION_4096]
    gaps = [ours - theirs for ours, theirs in zip(sas.lengths, distilled.lengths, strict=True)]
    counts = {"shorter": sum(gap < 0 for gap in gaps), "as long": gaps.count(0), "longer": sum(gap > 0 for gap in gaps)}
    means = {"distillation": mean(distilled.lengths), "SAS": mean(sas.lengths)}
    charts = [
        bars("Mean tokens written", means, COLOURS, UNSCALED, ".1f", upright=True),
        bars(f"Of {sas.count} prompts, SAS's output is", counts, None, UNSCALED, ".0f", upright=True),
    ]
    _, high = paired.difference(sas.lengths, distilled.lengths).interval or (0, 0)
    title = f"Our small test {'also shows' if high < 0 else 'does not show'} shorter outputs"
    how = f"{model_name(record)} finishing a line of text, which is no test of reasoning."
    return Picture(title, charts, theme.measured(how))


def reported_ranking() -> Picture:
    stated = {records.slug(name): row["GPQA"] for name, row in paper.ABLATIONS.rows.items()}
    accuracy = {name: stated[key] for name, key in ACTIVATIONS.items()}
    heading = "GPQA accuracy (%) with hard Top-K: higher is better"
    chart = bars(heading, accuracy, GATE_COLOURS, UNSCALED, ".1f")
    return Picture("How well each kind of gate learns to rank", [chart], theme.reported(paper.ABLATIONS.source))


def finished(record: GateRecord, method: str) -> list[Run]:
    return [run for run in results.runs_of(record, method) if not run.diverged]


def short_runs(record: GateRecord, methods: list[str]) -> str:
    runs = [run for method in methods for run in results.runs_of(record, method)]
    seeds = theme.count(len(results.runs_of(record, results.FULL_SCOPE)), "seed", "seeds")
    diverged = sum(run.diverged for run in runs)
    failures = f"; {diverged} of {len(runs)} runs diverged" if diverged else ""
    return theme.measured(f"{model_name(record)}, {record.settings['steps']} training steps, {seeds}{failures}.")


def measured_ranking(record: GateRecord) -> Picture:
    """The loss of the other gates, less that of softmax gates."""
    tested = results.losses(record)
    trained = {name: key for name, key in ACTIVATIONS.items() if finished(record, key)}
    training = {name: mean(map(report.final_training_loss, finished(record, key))) for name, key in trained.items()}
    others = [name for name in trained if name != "softmax"]
    gated = {name: training[name] - training["softmax"] for name in others}
    hard = {name: tested[trained[name]].loss - tested[results.FULL_SCOPE].loss for name in others}
    reach = 1.35 * max(map(abs, [*gated.values(), *hard.values()]))
    marks = theme.ticks([-0.7 * reach, 0, 0.7 * reach], ["↓ better", "softmax", "↑ worse"])
    scale = theme.BARE | marks | {"range": [-reach, reach]}
    charts = [
        bars("Training loss, with the gates", gated, None, scale, "+.2f", upright=True),
        bars("Test loss, with hard Top-K", hard, None, scale, "+.2f", upright=True),
    ]
    for chart in charts:
        chart.rule(y=0, colour=theme.METHOD)
    hiding = [name for name in others if gated[name] < 0 < hard[name]]
    title = (
        f"Ours: {' and '.join(hiding)} train better, and test worse"
        if hiding
        else "Ours: no gate trains better and tests worse"
    )
    return Picture(title, charts, short_runs(record, list(ACTIVATIONS.values())))


def gradient_norms(record: GateRecord, method: str) -> list[float]:
    """At each step, as the mean of the seeds."""
    return [mean(norms) for norms in zip(*(run.gradient_norms for run in finished(record, method)), strict=True)]


def running_median(values: list[float]) -> dict[int, float]:
    return {step: median(values[step - WINDOW : step]) for step in range(WINDOW, len(values) + 1)}


def gradient_ratio(record: GateRecord) -> float:
    return median(gradient_norms(record, results.STRAIGHT_THROUGH)) / median(gradient_norms(record, results.FULL_SCOPE))


def gradients_picture(record: GateRecord) -> Picture:
    gates = {"binary gate (STE)": results.STRAIGHT_THROUGH, "softmax gate": results.FULL_SCOPE}
    norms = {name: running_median(gradient_norms(record, key)) for name, key in gates.items()}
    ratio = f"{gradient_ratio(record):.1f} times"
    colours = {"binary gate (STE)": theme.INK, "softmax gate": theme.METHOD}
    scale = theme.log_axis("norm (log scale)", [0.02, 0.06, 0.2, 0.6, 2, 6, 20, 60])
    chart = lines(
        f"In our run, the binary gate's median gradient norm is {ratio} softmax's",
        norms,
        colours,
        theme.axis(f"training step (each point is the median of {WINDOW} steps)"),
        scale,
    )
    return Picture(f"Our STE gradients are {ratio} as large", [chart], short_runs(record, list(gates.values())))
