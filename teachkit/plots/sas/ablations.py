"""How each way to train a selector goes: its training loss, its gradients, and the ranking that it ends with."""

from collections.abc import Sequence
from statistics import mean, median

import plotly.graph_objects as go

from teachkit.experiments.sas import methods, report, runs
from teachkit.experiments.sas.runs import GateRecord, Run
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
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
DESIGNS = {  # the paper's questions, and the variants that answer each
    "I. Position": (methods.OUTER,),
    "II. Activation": (methods.SIGMOID, methods.RAW),
    "III. Binary": (methods.STRAIGHT_THROUGH,),
    "IV. Scope": (methods.SPARSE_SCOPE, methods.NOISE_SCOPE),
}


def setting(record: GateRecord) -> str:
    settings = record.settings
    return (
        f"{settings['model'].split('/')[-1]}, {settings['steps']} training steps of {settings['length']:,} tokens "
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


def ranking_figure(record: GateRecord) -> go.Figure:
    """The training loss, which the gates can lower, beside the test loss, which depends on the ranking alone."""
    trained = trained_runs(record)
    tested = runs.losses(record)
    shown = [key for key in (methods.FULL_SCOPE, methods.SIGMOID, methods.RAW) if key in trained]
    training = {SHORT_NAMES[key]: running_mean(trained[key].training_losses) for key in shown}
    above_dense = {SHORT_NAMES[key]: {"": tested[key].loss - tested[methods.DENSE].loss} for key in shown}
    charts = [
        Chart("Training loss, with gates", training, "curve", axis("step"), axis("nats", nticks=5)),
        Chart("Test loss with hard Top-K, above dense", above_dense, x=axis("lower is a better ranking"), digits=".2f"),
    ]
    lowest_training = min(shown, key=lambda key: report.final_training_loss(trained[key]))
    lowest_test = min(shown, key=lambda key: tested[key].loss)
    title = (
        f"{SHORT_NAMES[lowest_training].capitalize()} gates have the lowest training loss, "
        f"and {SHORT_NAMES[lowest_test]} gates the lowest test loss"
    )
    return side_by_side(charts, title, stamp(record))


def gradients_figure(record: GateRecord) -> go.Figure:
    trained = trained_runs(record)
    scale = {"type": "log", "dtick": 1, "range": [-1.6, 1.6]}
    charts: list[Chart] = []
    for design, variants in DESIGNS.items():
        shown = [key for key in (methods.FULL_SCOPE, *variants) if key in trained]
        series = {SHORT_NAMES[key]: running_mean(trained[key].gradient_norms) for key in shown}
        charts.append(Chart(design, series, "curve", axis("step"), scale if charts else axis("gradient norm", **scale)))
    return side_by_side(charts, "Gradient norm of each design", stamp(record))
