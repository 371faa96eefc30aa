"""How each way to train a selector goes: its training loss, its gradients, and the ranking that it ends with."""

import math
from collections.abc import Sequence
from statistics import mean, median

import plotly.graph_objects as go

from teachkit.experiments import records
from teachkit.experiments.sas import methods, runs
from teachkit.experiments.sas.runs import GateRecord, Run
from teachkit.papers import sas as paper
from teachkit.plots import theme
from teachkit.plots.charts import Chart, Source, from_source, side_by_side, stamp_of
from teachkit.plots.sas.looks import model_name
from teachkit.plots.theme import axis

WINDOW = 10  # steps in a running mean
SHORT_NAMES = {
    methods.FULL_SCOPE: "softmax",
    methods.OUTER: "outer",
    methods.SIGMOID: "sigmoid",
    methods.RAW: "raw",
    methods.STRAIGHT_THROUGH: "STE",
    methods.SPARSE_SCOPE: "sparse",
    methods.NOISE_SCOPE: "noise",
}
COLOURS = {  # a panel's variants differ in hue, on a dark page too
    "softmax": theme.BLUE,
    "outer": theme.PINK,
    "sigmoid": theme.GOLD,
    "raw": theme.TEAL,
    "STE": theme.RED,
    "sparse": theme.SKY,
    "noise": theme.ORANGE,
}
ACTIVATIONS = (methods.FULL_SCOPE, methods.SIGMOID, methods.RAW)
DESIGNS = {  # the paper's questions, and the variants that answer each
    "I. Position": (methods.OUTER,),
    "II. Activation": (methods.SIGMOID, methods.RAW),
    "III. Binary": (methods.STRAIGHT_THROUGH,),
    "IV. Scope": (methods.SPARSE_SCOPE, methods.NOISE_SCOPE),
}


def setting(record: GateRecord) -> str:
    settings = record.settings
    return (
        f"{model_name(record)}, {settings['steps']} training steps of {settings['length']:,} tokens "
        f"in blocks of {settings['block_size']}, one seed."
    )


def stamp(record: GateRecord) -> str:
    return theme.measured(f"{setting(record)} Training curves are means over {WINDOW} steps.")


def running_mean(values: Sequence[float]) -> dict[int, float]:
    return {step: mean(values[step - WINDOW : step]) for step in range(WINDOW, len(values) + 1)}


def trained_runs(record: GateRecord) -> dict[str, Run]:
    return {run.method: run for run in record.values if run.history}


def largest_gradients(record: GateRecord) -> Run:
    return max(trained_runs(record).values(), key=lambda run: median(run.gradient_norms))


def training_figure(record: GateRecord, method: str) -> go.Figure:
    """One variant, beside softmax gates with full scope."""
    trained = trained_runs(record)
    chosen = trained[method]
    shown = [trained[key] for key in dict.fromkeys([methods.FULL_SCOPE, method])]
    steps = axis("training step", range=[0, record.settings["steps"]])
    losses = {run.label: running_mean(run.training_losses) for run in shown}
    norms = {run.label: running_mean(run.gradient_norms) for run in shown}
    validation = {run.label: {each.step: each.loss for each in run.history} for run in shown}
    loss_heading = "Training loss (KL for distillation)" if method == methods.DISTILLATION else "Training loss"
    charts = [
        Chart(loss_heading, losses, "curve", steps),
        Chart("Gradient norm", norms, "curve", steps, theme.log_axis("", [0.03, 0.1, 0.3, 1, 3, 10, 30])),
        Chart("Validation loss with hard Top-K", validation, "line", steps),
    ]
    title = (
        f"{chosen.label[0].upper()}{chosen.label[1:]}: the validation loss goes from {chosen.history[0].loss:.2f} "
        f"to {chosen.history[-1].loss:.2f}"
    )
    return side_by_side(charts, title, stamp(record), colours={shown[0].label: theme.GREY, chosen.label: theme.TEAL})


def ranking_figure(record: GateRecord, source: Source = "both") -> go.Figure:
    """The quality of each gate's ranking, in the paper and in our runs, and the training loss that can hide it."""
    trained = trained_runs(record)
    tested = runs.losses(record)
    shown = [key for key in ACTIVATIONS if key in trained]
    stated = {records.slug(name): row["GPQA"] for name, row in paper.ABLATIONS.rows.items()}
    accuracy = {SHORT_NAMES[key]: {"": stated[key]} for key in ACTIVATIONS}
    training = {SHORT_NAMES[key]: running_mean(trained[key].training_losses) for key in shown}
    above_dense = {SHORT_NAMES[key]: {"": tested[key].loss - tested[methods.DENSE].loss} for key in shown}
    bare = {"showticklabels": False, "showgrid": False}
    losses = [0, *(bar[""] for bar in above_dense.values())]
    roomy = bare | {"range": [1.35 * min(losses), 1.35 * max(losses)]}  # for the labels, in a low figure too
    hard = axis("with hard Top-K")
    reported = Chart("<b>Reported:</b> GPQA (%)", accuracy, "bar", hard, bare | {"range": [0, 74]}, ".1f", True)
    measured = [
        Chart("<b>Measured:</b> training loss", training, "curve", axis("step, with gates"), {"nticks": 4}),
        Chart("Test loss above dense", above_dense, "bar", hard, roomy, ".2f"),
    ]
    sources = stamp_of(source, theme.reported(paper.ABLATIONS.source), stamp(record))
    charts = from_source(source, [reported], measured)
    return side_by_side(charts, "How well each kind of gate learns to rank", sources, colours=COLOURS)


def gradients_figure(record: GateRecord) -> go.Figure:
    trained = trained_runs(record)
    norms = {key: running_mean(trained[key].gradient_norms) for key in SHORT_NAMES if key in trained}
    levels = [math.log10(norm) for curve in norms.values() for norm in curve.values() if norm > 0]
    scale = {"type": "log", "dtick": 1, "range": [min(levels) - 0.1, max(levels) + 0.2]}
    charts: list[Chart] = []
    for design, variants in DESIGNS.items():
        series = {SHORT_NAMES[key]: norms[key] for key in (methods.FULL_SCOPE, *variants) if key in norms}
        heading = f"<b>{design}</b>" if methods.STRAIGHT_THROUGH in variants else design
        y = scale if charts else axis("gradient norm", **scale)
        charts.append(Chart(heading, series, "curve", axis("step", tickangle=0), y))
    return side_by_side(charts, "Gradient norm of each design", stamp(record), colours=COLOURS)
