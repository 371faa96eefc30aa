"""Trained selectors: how they learned, what they cover, and what they lose."""

from collections.abc import Sequence
from functools import partial
from statistics import mean

import plotly.graph_objects as go

from teachkit.experiments.records import Stored
from teachkit.experiments.sas.report import capped, trial
from teachkit.experiments.sas.studies import DENSE, DISTILLED, FLOOR, SAS
from teachkit.papers import sas as paper
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import axis

COLOURS = {SAS: theme.TEAL, DISTILLED: theme.GOLD, DENSE: theme.GREY}
SOFTMAX, BUDGETS = "softmax gate, full scope", (3, 7, 15)
DESIGNS = {  # the paper's questions, and the variants that answer each
    "I. Position": ("outer gate",),
    "II. Activation": ("sigmoid gate", "raw logits"),
    "III. Binary": ("straight-through",),
    "IV. Scope": ("sparse scope (SAS)", "noise scope"),
}


def setting(record: Stored) -> str:
    form = "{name}, {length:,} tokens in blocks of {block_size}, {steps} training steps, one seed."
    return form.format(name=record["settings"]["model"].split("/")[-1], **record["settings"])


def curve(run: Stored, column: int, window: int = 10) -> dict[int, float]:
    """The training loss (0) or gradient norm (1), as a running mean."""
    values = [row[column] for row in run["curve"]]
    return {step: mean(values[max(0, step - window) : step]) for step in range(1, len(values) + 1)}


def training_figure(runs: Sequence[Stored], steps: int, stamp: str) -> go.Figure:
    """The last run is the one that the title speaks of."""
    x, last = axis("training step", range=[0, steps]), runs[-1]
    hard = {run["label"]: {row["step"]: row["loss"] for row in run["history"]} for run in runs}
    first, final = last["history"][0], last["history"][-1]
    losses, norms = ({run["label"]: curve(run, column) for run in runs} for column in (0, 1))
    charts = [
        Chart("Training loss (KL for distillation)", losses, "curve", x),
        Chart("Gradient norm", norms, "curve", x, {"type": "log", "dtick": 1}),
        Chart("Validation loss with hard Top-K", hard, "line", x),
    ]
    name = last["label"][0].upper() + last["label"][1:]
    change = f"from {first['loss']:.2f} to {final['loss']:.2f}, and accuracy to {final['accuracy']:.0%}"
    stamp = theme.measured(f"{stamp} Training curves are means over 10 steps.")
    colours = {runs[0]["label"]: theme.GREY, last["label"]: theme.TEAL}
    return side_by_side(charts, f"{name}: the hard Top-K loss goes {change}", stamp, colours=colours)


def designs_figure(record: Stored, column: int) -> go.Figure:
    """The first steps, whose means are over few values, are left out."""
    runs = {run["label"]: run for run in record["values"] if "curve" in run}
    y = {"type": "log", "dtick": 1, "range": [-1.6, 1.6]} if column else {"nticks": 6}
    charts: list[Chart] = []
    for name, labels in DESIGNS.items():
        shown = (label for label in (SOFTMAX, *labels) if label in runs)
        series = {
            label.split()[0].replace("straight-through", "STE"): dict(list(curve(runs[label], column).items())[9:])
            for label in shown
        }
        title = {} if charts else axis(("training loss", "gradient norm")[column])
        charts.append(Chart(name, series, "curve", axis("step"), y | title))
    return side_by_side(
        charts, ("Training loss", "Gradient norm")[column] + " of each design", theme.measured(setting(record))
    )


def covered(record: Stored, top_k: int) -> dict[str, Stored]:
    if top_k not in BUDGETS:
        raise ValueError(f"top_k must be one of {BUDGETS}, got {top_k}")
    return trial(record, f"coverage at top_k {top_k}")


def mass_figure(record: Stored, top_k: int = 7) -> go.Figure:
    results = covered(record, top_k)

    def chart(key: str, heading: str) -> Chart:
        series = {label: dict(enumerate(result[key])) for label, result in results.items()}
        return Chart(heading, series, "curve", axis("layer"), {"tickformat": ".0%"})

    charts = [chart("mass", "Mass covered, weights e<sup>z</sup>"), chart("value_mass", "Weights e<sup>z</sup>‖v‖")]
    ours, theirs = (mean(results[label]["mass"]) for label in (SAS, DISTILLED))
    title = f"At top_k {top_k}, SAS covers {ours:.1%} of the attention mass, and distillation {theirs:.1%}"
    return side_by_side(charts, title, theme.measured(setting(record)), colours=COLOURS)


def recall_figure(record: Stored) -> go.Figure:
    def chart(key: str, heading: str) -> Chart:
        series = {label: {k: covered(record, k)[label][key] for k in BUDGETS} for label in (DISTILLED, SAS)}
        return Chart(heading, series, x=axis("top_k"), y={"tickformat": ".0%"}, digits=".0%")

    charts = [chart("recall", "Union recall"), chart("union", "The union's share of the history")]
    return side_by_side(
        charts,
        "A larger union has more recall, so read the two together",
        theme.measured(setting(record)),
        colours=COLOURS,
    )


def needles_figure(record: Stored, length: int) -> go.Figure:
    found = {label: result["found"][str(length)] for label, result in trial(record, "needles").items()}
    series = {label: {f"{float(depth):.0%}": share for depth, share in each.items()} for label, each in found.items()}
    axes = axis("how far into the text the needle is"), axis("found", tickformat=".0%", range=[0, 1.15])
    chart = Chart("", series, "bar", *axes, ".0%")
    ours, dense = (mean(found[label].values()) for label in (SAS, DENSE))
    title = f"In {length:,} tokens, SAS finds {ours:.0%} of the needles, and dense attention {dense:.0%}"
    return side_by_side(
        [chart],
        title,
        theme.measured(f"{setting(record)} Four needles for each bar."),
        colours=COLOURS | {"Quest": theme.SKY},
    )


def generation_figure(record: Stored) -> go.Figure:
    results = trial(record, "generation")
    theirs = {name: (row["tokens"], row["capped"] / 100) for name, row in paper.GENERATION.rows.items()}
    labels = {"distillation": DISTILLED, "SAS": SAS}
    ours = {name: (mean(results[label]["lengths"]), capped(results[label])) for name, label in labels.items()}

    def pair(heading: str, rows: dict[str, tuple[float, float]], digits: str, reported: bool) -> list[Chart]:
        chart = partial(Chart, y={"showticklabels": False, "showgrid": False}, reported=reported)
        return [
            chart(heading, {name: {"mean tokens": tokens} for name, (tokens, _) in rows.items()}, digits=digits),
            chart("", {name: {"hit the cap": share} for name, (_, share) in rows.items()}, digits=".1%"),
        ]

    charts = pair("<b>Reported:</b> Qwen3-4B, AIME25", theirs, ",d", reported=True)
    charts += pair("<b>Measured:</b> SmolLM2, a line of text", ours, ".1f", reported=False)
    stamp = f"{theme.reported(paper.GENERATION.source)}<br>{theme.measured(setting(record))}"
    colours = {name: COLOURS[label] for name, label in labels.items()}
    return side_by_side(charts, "How long the output runs, and how often it hits the cap", stamp, colours=colours)


def budget_figure(record: Stored, top_k: int) -> go.Figure:
    """Methods that are far worse than first block + window are left out."""
    own, dense = record["settings"]["top_k"], trial(record, "loss")[DENSE]["losses"]
    results = trial(record, "loss" if top_k == own else f"loss at top_k {top_k}")
    above = {label: mean(a - b for a, b in zip(r["losses"], dense, strict=False)) for label, r in results.items()}
    near = {label: value for label, value in above.items() if label != DENSE and value < 2 * above[FLOOR]}
    chart = Chart(
        "",
        {"": dict(sorted(near.items(), key=lambda pair: pair[1]))},
        "row",
        axis("test loss above dense (nats)"),
        digits=".3f",
    )
    title = f"At top_k {top_k}, SAS loses {above[SAS]:.3f} nats and distillation {above[DISTILLED]:.3f}"
    how = f"{setting(record)} {len(results[SAS]['losses'])} documents."
    return side_by_side([chart], title, theme.measured(how), margin={"l": 170, "t": 60})
