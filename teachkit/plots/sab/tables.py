"""A table of the SAB paper with a bar in each cell, and our runs beside it."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import mean
from typing import NamedTuple

from teachkit.experiments.sab import results
from teachkit.experiments.sab.results import METRICS, Results, mean_accuracy, runs_of
from teachkit.experiments.sab.studies import STUDIES
from teachkit.papers import Table
from teachkit.papers import sab as paper
from teachkit.plots import Box, Drawing, Picture, theme

Cells = Mapping[str, Mapping[int | str, Sequence[float]]]  # row -> column -> the value for each seed

DATA_SETS = {"ptb": "Penn Treebank", "text8": "Text8", "pmnist": "permuted MNIST", "cifar10": "CIFAR-10"}
DATA_SETS["pfashion"] = "permuted Fashion-MNIST"
PITCH = 30  # pixels from one row to the next


def copying_title(record: Results) -> str:
    ours = mean_accuracy(runs_of(record, "sab-5-5", 300))
    stated = paper.COPYING.rows["SAB (5, 5)"][300]
    return f"Copying at delay 300: SAB (5, 5) gets {stated}% in the paper, and {ours:.1%} in our runs"


def ablations_title(record: Results) -> str:
    ours = [mean_accuracy(runs_of(record, method)) for method in ("sab-5-5", "full-attention-truncated-at-5")]
    return "With cuts every 5 steps, our SAB gets {:.1%}, and reading every memory gets {:.1%}".format(*ours)


def language_title(record: Results) -> str:
    sab = mean(run.test["bpc"] for run in runs_of(record, "sab-10-5-10"))
    lstm = mean(run.test["bpc"] for run in runs_of(record, "lstm"))
    return f"Predicting characters: in our runs SAB needs {sab:.2f} bits, and the LSTM {lstm:.2f} (lower is better)"


class Comparison(NamedTuple):
    table: Table
    study: str
    topic: str
    finding: Callable[[Results], str] | None = None  # the title of a picture with both the paper and our runs
    digits: str = ".1f"
    length: Callable[[float], float] = lambda percent: percent / 100  # of a value's bar, from 0 to 1


TABLES = {
    "copying": Comparison(paper.COPYING, "copying", "Copying, trained at each delay", copying_title),
    "ablations": Comparison(paper.ABLATIONS, "ablations", "Copying with and without mental updates", ablations_title),
    "adding": Comparison(
        paper.ADDING,
        "adding",
        "Adding (lower is better; log scale)",
        None,
        ".1e",
        lambda loss: 1 + math.log10(loss) / 8,
    ),
    "language": Comparison(
        paper.LANGUAGE, "ptb", "Predicting characters (lower is better)", language_title, ".2f", lambda bits: bits / 2
    ),
    "images": Comparison(paper.IMAGES, "pfashion", "Images, read one pixel at a time"),
}


def reported_table(comparison: Comparison) -> Picture:
    table = comparison.table
    cells = {row: {column: [value] for column, value in values.items()} for row, values in table.rows.items()}
    drawing = bar_table(f"<b>The paper:</b> {table.unit}", cells, comparison)
    return Picture(comparison.topic, [drawing], theme.reported(table.source))


def measured_table(comparison: Comparison, record: Results) -> Picture:
    unit = METRICS[results.metric_of(record.values)].name
    drawing = bar_table(f"<b>Our runs:</b> {unit}", measured(record, comparison.table), comparison)
    return Picture(comparison.topic, [drawing], theme.measured(setting_of(record, comparison.table)))


def table_picture(comparison: Comparison, record: Results) -> Picture:
    both = reported_table(comparison).beside(measured_table(comparison, record))
    return replace(both, title=comparison.finding(record)) if comparison.finding else both


def answering_runs(record: Results, table: Table) -> dict[str, list[results.Result]]:
    """Our runs that answer a row of the paper's table, in its order."""
    rows = STUDIES[record.name].paper_row
    by_row = {row: [run for run in record.values if rows(run.method) == row] for row in table.rows}
    return {row: runs for row, runs in by_row.items() if runs}


def measured(record: Results, table: Table) -> Cells:
    metric = results.metric_of(record.values)
    cells: dict[str, dict[int | str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row, runs in answering_runs(record, table).items():
        for run in runs:
            column = run.recipe.length if run.recipe.task in ("copying", "adding") else run.recipe.task
            if metric == "accuracy" or not run.diverged:
                cells[row][column].append(100 * run.accuracy if metric == "accuracy" else run.test[metric])
    return cells


def colour_of(row: str) -> str:
    if row.startswith("SAB"):
        return theme.GREY if "no mental" in row else theme.METHOD
    if row.startswith("LSTM, truncated"):
        return theme.RIVAL
    return theme.DENSE if row in ("LSTM", "full attention") else theme.GREY


def bar_table(heading: str, cells: Cells, comparison: Comparison) -> Drawing:
    """A bar is a mean. Where there are several seeds, each is a dot."""
    drawing = Drawing(450, 26 + PITCH * len(cells), heading)
    columns = list(dict.fromkeys(column for row in cells.values() for column in row))
    left = 160 if len(columns) > 1 else 220
    pitch = (450 - left) / len(columns)
    word, number_width = ("length", 58) if comparison.study == "adding" else ("delay", 42)
    for place, column in enumerate(columns):
        name = DATA_SETS.get(str(column), f"{word} {column}")
        drawing.text(name, (left + pitch * place, 10), theme.GREY, 13, "left")
    for number, (row, values) in enumerate(cells.items()):
        y = 38 + PITCH * number
        drawing.text("LSTM, full BPTT" if row == "LSTM" else row, (0, y), colour_of(row), anchor="left")
        for column, seeds in values.items():
            x = left + pitch * columns.index(column) + number_width
            room = pitch - number_width - 8
            length = room * comparison.length(mean(seeds))
            drawing.text(f"{mean(seeds):{comparison.digits}}", (x - 4, y), anchor="right", bold=True)
            drawing.box(Box(x + room / 2, y, room, 20), radius=0)
            drawing.box(Box(x + length / 2, y, length, 20), fill=theme.tint(colour_of(row), 0.45), radius=0)
            for place, seed in enumerate(seeds if len(seeds) > 1 else []):
                down = 16 * place / (len(seeds) - 1) - 8  # so that equal seeds do not hide each other
                drawing.disc((x + (room - 3) * comparison.length(seed), y + down), 1.8, fill=theme.INK)
    return drawing


def setting_of(record: Results, table: Table) -> str:
    recipes = [run.recipe for runs in answering_runs(record, table).values() for run in runs]
    units = " or ".join(dict.fromkeys(str(recipe.hidden_size) for recipe in recipes))
    steps = max(recipe.steps for recipe in recipes)
    seeds = "Dots are seeds; a bar with none has one seed." if len({each.seed for each in recipes}) > 1 else "One seed."
    return f"{units} units, at most {steps:,} updates. {seeds}"
