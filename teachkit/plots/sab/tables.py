"""A table of the SAB paper as a chart, with our runs beside it."""

from collections import defaultdict
from collections.abc import Callable
from statistics import mean
from typing import NamedTuple

import plotly.graph_objects as go

from teachkit.experiments import records
from teachkit.experiments.records import Load
from teachkit.experiments.sab import results
from teachkit.experiments.sab.report import METRICS
from teachkit.experiments.sab.results import Results, mean_accuracy, runs_of
from teachkit.experiments.sab.studies import STUDIES
from teachkit.papers import Table
from teachkit.papers import sab as paper
from teachkit.plots import theme
from teachkit.plots.charts import Chart, Source, from_source, side_by_side, stamp_of
from teachkit.plots.theme import Part, axis

DATA_SETS = {
    "ptb": "Penn Treebank",
    "text8": "Text8",
    "pmnist": "permuted MNIST",
    "cifar10": "CIFAR-10",
    "pfashion": "permuted Fashion-MNIST",
}
LOGARITHMIC = {"type": "log", "exponentformat": "power", "dtick": 2, "range": [-8, -1]}


def copying_title(record: Results) -> str:
    ours = mean_accuracy(runs_of(record, "sab-5-5", 300))
    stated = paper.COPYING.rows["SAB (5, 5)"][300]
    return f"Copying at delay 300: SAB (5, 5) gets {stated}% in the paper, and {ours:.1%} in our runs"


def ablations_title(record: Results) -> str:
    ours = mean_accuracy(runs_of(record, "sab-1-1")) - mean_accuracy(runs_of(record, "sab-1-1-no-mental-updates"))
    rows = paper.ABLATIONS.rows
    stated = rows["SAB (1, 1)"][100] - rows["SAB (1, 1), no mental updates"][100]
    return f"Mental updates change SAB (1, 1) by {stated:+.1f} points in the paper, and {100 * ours:+.1f} in our runs"


def language_title(record: Results) -> str:
    sab = mean(run.test["bpc"] for run in runs_of(record, "sab-10-5-10"))
    lstm = mean(run.test["bpc"] for run in runs_of(record, "lstm"))
    return f"Predicting characters: in our runs SAB needs {sab:.2f} bits, and the LSTM {lstm:.2f} (lower is better)"


class Comparison(NamedTuple):
    table: Table
    study: str
    topic: str
    finding: Callable[[Results], str] | None = None  # the title of a figure with both the paper and our runs


TABLES = {
    "copying": Comparison(paper.COPYING, "copying", "Copying, trained at each delay", copying_title),
    "ablations": Comparison(paper.ABLATIONS, "ablations", "Copying with and without mental updates", ablations_title),
    "adding": Comparison(paper.ADDING, "adding", "Adding: SAB beside full and truncated BPTT"),
    "language": Comparison(paper.LANGUAGE, "ptb", "Predicting characters (lower is better)", language_title),
    "images": Comparison(paper.IMAGES, "pfashion", "Images, read one pixel at a time"),
}


def table_figure(name: str, load: Load = records.load, source: Source = "both") -> go.Figure:
    comparison = TABLES[name]
    record = results.parse(load(comparison.study))
    scale = LOGARITHMIC if name == "adding" else {}
    charts = from_source(source, [reported_chart(comparison.table, scale)], [measured_chart(record, scale)])
    stamp = stamp_of(source, theme.reported(comparison.table.source), theme.measured(setting_of(record)))
    title = comparison.finding(record) if comparison.finding and source == "both" else comparison.topic
    return side_by_side(charts, title, stamp, 440, margin={"l": 215, "t": 88})


def column_name(column: int | str) -> str:
    return f"T = {column}" if isinstance(column, int) else DATA_SETS.get(column, column)


def reported_chart(table: Table, scale: Part) -> Chart:
    series: dict[str, dict[str, float]] = defaultdict(dict)
    for method, row in table.rows.items():
        for column, value in row.items():
            series[column_name(column)][method] = value
    digits = None if scale else ".3g"
    return Chart("<b>The paper</b>", series, "row", axis(table.unit, **scale), digits=digits, reported=True)


def measured_chart(record: Results, scale: Part) -> Chart:
    """Each method is drawn in the row of the paper's method that it answers."""
    metric = results.metric_of(record.values)
    series: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in record.values:
        if run.diverged and metric != "accuracy":
            continue
        recipe = run.recipe
        column = column_name(recipe.length if recipe.task in ("copying", "adding") else recipe.task)
        row = STUDIES[record.name].paper_row(run.method) or theme.plain(run.label)
        series[column][row].append(100 * run.accuracy if metric == "accuracy" else run.test[metric])
    return Chart("<b>Our runs</b>", series, "row", axis(METRICS[metric].name, **scale), digits=None if scale else ".3g")


def setting_of(record: Results) -> str:
    recipes = [run.recipe for run in record.values]
    units = " or ".join(dict.fromkeys(str(recipe.hidden_size) for recipe in recipes))
    steps = " or ".join(dict.fromkeys(f"{recipe.steps:,}" for recipe in recipes))
    counts = [len(runs_of(record, run.method, run.recipe.length)) for run in record.values]
    seeds = f"A bar is the mean of {min(counts)} to {max(counts)} seeds, and its whisker spans them all."
    gradient = "with a gradient floor" if any(recipe.gradient_floor for recipe in recipes) else "as written"
    return (
        f"Algorithm 1 {gradient}, {units} units, at most {steps} updates. {seeds if max(counts) > 1 else 'One seed.'}"
    )
