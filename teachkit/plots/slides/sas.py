"""The slides of SAS's results, but for those of decode speed."""

from functools import partial
from statistics import mean, median

import numpy as np

from teachkit.experiments import paired, records
from teachkit.experiments.sas import report, results
from teachkit.experiments.sas.results import GateRecord, Generation, Run
from teachkit.papers import sas as paper
from teachkit.plots import Picture, bars, lines, theme
from teachkit.plots.sas import results as lessons
from teachkit.plots.sas.results import COLOURS, model_name

RIVALS = {"distillation": results.DISTILLATION, "SAS": results.SAS}
ACTIVATIONS = {"softmax": results.FULL_SCOPE, "sigmoid": results.SIGMOID, "raw logits": results.RAW}
THIRDS = ("early", "middle", "late")
WINDOW = 10  # steps in a running median
CLEARLY_LESS = 0.05  # of the attention mass, in the median layer of a third
MUCH_LARGER = 3  # times

columns = partial(bars, colours=COLOURS, axis=theme.BARE | {"showticklabels": False}, upright=True)


def mass_picture(record: GateRecord, top_k: int = 3) -> Picture:
    coverage = lessons.covered(record, top_k)
    mass = {name: lessons.mean_mass(seeds) for name, seeds in coverage.items()}
    gaps = np.array_split([mass["distillation"][layer] - mass["SAS"][layer] for layer in mass["SAS"]], len(THIRDS))
    less = tuple(third for third, gap in zip(THIRDS, gaps, strict=True) if np.median(gap) >= CLEARLY_LESS)
    tested = results.losses(record, top_k=top_k)
    loss = {name: tested[key].loss - tested[results.DENSE].loss for name, key in RIVALS.items()}
    is_better = loss["SAS"] < loss["distillation"]

    charts = [
        lines("Dense attention's mass in the blocks read", mass, COLOURS, theme.axis("layer"), theme.PERCENT),
        columns("Test loss above dense<br>(nats; lower is better)", loss, digits=".3f", width=0.5),
    ]
    where = f"less mass mainly in {' and '.join(less)} layers" if less else "about as much mass"
    title = (
        f"Our SAS: {'lower' if is_better else 'higher'} loss, and {'less mass throughout' if less == THIRDS else where}"
    )
    seeds = theme.count(len(coverage["SAS"]), "seed", "seeds")
    stamp = theme.measured(f"{model_name(record)} reading {top_k} blocks, mean of {seeds}.")
    return Picture(title, charts, stamp, agrees=is_better and less == THIRDS)


def reported_generation() -> Picture:
    stated = paper.GENERATION.rows.items()
    charts = [
        columns("AIME25: tokens written", {name: row["tokens"] for name, row in stated}, digits=",.0f"),
        columns("AIME25: cut off at the cap", {name: row["capped"] / 100 for name, row in stated}, digits=".2%"),
    ]
    return Picture("How long the model writes", charts, theme.reported(paper.GENERATION.source))


def measured_generation(record: GateRecord) -> Picture:
    """Too few outputs reach the cap to compare, so the lengths are compared prompt by prompt."""
    written = results.only(record, results.trials_of(record, "generation")[0], Generation)
    sas, distilled = written[results.SAS_4096].lengths, written[results.DISTILLATION_4096].lengths
    gaps = np.subtract(sas, distilled)
    counts = {"shorter": int(sum(gaps < 0)), "as long": int(sum(gaps == 0)), "longer": int(sum(gaps > 0))}
    charts = [
        columns("Mean tokens written", {"distillation": mean(distilled), "SAS": mean(sas)}, digits=".1f"),
        columns(f"Of {len(sas)} prompts, SAS's output is", counts, digits=".0f"),
    ]
    _, high = paired.difference(sas, distilled).interval or (0, 0)
    title = f"Our small test {'also shows' if high < 0 else 'does not show'} shorter outputs"
    how = f"{model_name(record)} finishing a line of text, which is no test of reasoning."
    return Picture(title, charts, theme.measured(how))


def reported_ranking() -> Picture:
    stated = {records.slug(name): row["GPQA"] for name, row in paper.ABLATIONS.rows.items()}
    accuracy = {name: stated[key] for name, key in ACTIVATIONS.items()}
    heading = "GPQA accuracy (%) with hard Top-K; higher is better.<br>The grey gates had the lower training loss."
    chart = columns(heading, accuracy, colours={"softmax": theme.METHOD}, digits=".1f", upright=False)
    return Picture("How well each kind of gate learns to rank", [chart], theme.reported(paper.ABLATIONS.source))


def finished(record: GateRecord, methods: dict[str, str]) -> tuple[dict[str, list[Run]], str]:
    """Each named method's runs that did not diverge, and a stamp that counts the others."""
    runs = {name: results.runs_of(record, key) for name, key in methods.items()}
    seeds = theme.count(len(runs["softmax"]), "seed", "seeds")
    diverged = [run.diverged for each in runs.values() for run in each]
    failures = f"; {sum(diverged)} of {len(diverged)} runs diverged" if any(diverged) else ""
    stamp = theme.measured(f"{model_name(record)}, {record.settings['steps']} training steps, {seeds}{failures}.")
    return {name: [run for run in each if not run.diverged] for name, each in runs.items()}, stamp


def measured_ranking(record: GateRecord) -> Picture:
    """The loss of the other gates, less that of softmax gates."""
    runs, stamp = finished(record, ACTIVATIONS)
    tested = results.losses(record)
    training = {name: mean(map(report.final_training_loss, each)) for name, each in runs.items() if each}
    gated = {name: loss - training["softmax"] for name, loss in training.items() if name != "softmax"}
    hard = {name: tested[ACTIVATIONS[name]].loss - tested[results.FULL_SCOPE].loss for name in gated}
    reach = 1.35 * max(map(abs, [*gated.values(), *hard.values()]))
    marks = theme.ticks([-0.7 * reach, 0, 0.7 * reach], ["↓ better", "softmax", "↑ worse"])
    change = partial(columns, axis=theme.BARE | marks | {"range": [-reach, reach]}, digits="+.2f")
    charts = [
        change("Training loss with the gates, relative to softmax (nats)", gated),
        change("Test loss with hard Top-K, relative to softmax (nats)", hard),
    ]
    for chart in charts:
        chart.rule(y=0, colour=theme.METHOD)
    hiding = " and ".join(name for name in gated if gated[name] < 0 < hard[name])
    outcome = f"{hiding} train better, and test worse" if hiding else "no gate trains better and tests worse"
    return Picture(f"Ours: {outcome}", charts, stamp)


def gradients_picture(record: GateRecord) -> Picture:
    runs, stamp = finished(record, {"binary (STE)": results.STRAIGHT_THROUGH, "softmax": results.FULL_SCOPE})
    norms = {name: np.mean([run.gradient_norms for run in each], 0).tolist() for name, each in runs.items()}
    ratio = median(norms["binary (STE)"]) / median(norms["softmax"])
    smoothed = {
        name: {step: median(each[step - WINDOW : step]) for step in range(WINDOW, len(each) + 1)}
        for name, each in norms.items()
    }
    title = f"Over our whole run, STE's median gradient norm is {ratio:.1f} times softmax's"
    steps = theme.axis(f"training step (each point is the median of {WINDOW} steps)")
    scale = theme.log_axis("norm (log scale)", [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30])
    chart = lines(title, smoothed, {"binary (STE)": theme.INK, "softmax": theme.METHOD}, steps, scale)
    return Picture(title, [chart], stamp, agrees=ratio >= MUCH_LARGER)
