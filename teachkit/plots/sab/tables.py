"""A table of a paper as a chart, with ours beside it where we have a run."""

from collections import defaultdict
from statistics import mean
from typing import Any

import plotly.graph_objects as go

from teachkit.experiments import records
from teachkit.experiments.records import Load, Stored
from teachkit.experiments.sas.report import trial
from teachkit.papers import Table, sab
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import axis

TABLES: dict[str, tuple[Table, str | None, str]] = {  # the paper's table, our record, and the finding
    "copying": (sab.COPYING, "copying", "Five-step windows learn a delay of 300, here as in the paper"),
    "ablations": (sab.ABLATIONS, "ablations", "The read budget matters more than mental updates"),
    "adding": (sab.ADDING, "adding", "Adding: SAB beside full and truncated BPTT"),
    "language": (sab.LANGUAGE, "ptb", "On characters, full BPTT stays ahead of SAB"),
    "images": (sab.IMAGES, "pfashion", "Images, read one pixel at a time"),
}
COLUMNS = {
    "ptb": "PTB",
    "text8": "Text8",
    "pmnist": "permuted MNIST",
    "cifar10": "CIFAR-10",
    "pfashion": "permuted Fashion-MNIST",
}
COLOURS = {"dense": theme.GREY, "base": theme.GREY, "distillation": theme.GOLD, "SAS": theme.TEAL, "HiLS": theme.SKY}
COLOURS |= {
    "distillation, 2048": theme.GOLD,
    "SAS, 2048": theme.TEAL,
    "distillation, 4096": theme.ORANGE,
    "SAS, 4096": theme.BLUE,
}
SCORES = {"accuracy": ("accuracy (%)", 100), "mse": ("mean squared error", 1), "bpc": ("bits per character", 1)}


def column_name(column: int | str) -> str:
    return f"T = {column}" if isinstance(column, int) else COLUMNS.get(column, column)


def gate_chart(record: Stored) -> tuple[Chart, str]:
    losses = {label: mean(result["losses"]) for label, result in trial(record, "loss").items()}
    above = {label: loss - losses["dense"] for label, loss in losses.items()}
    chart = Chart("<b>Measured:</b> lower is better", {"": above}, "row", axis("loss above dense (nats)"), digits=".2f")
    return chart, "SmolLM2-135M, {steps} steps of {length} tokens, one seed.".format(**record["settings"])


def sab_chart(record: Stored, scale: dict[str, Any]) -> tuple[Chart, str]:
    series: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    runs = [run for run in record["values"] if "test" in run]
    key, recipe = next(key for key in SCORES if key in runs[0]["test"]), runs[0]["recipe"]
    for run in runs:
        column = run["recipe"]["length"] if recipe["task"] in ("copying", "adding") else recipe["task"]
        label = "SAB" if record["name"] == "pfashion" and run["label"].startswith("SAB") else run["label"]
        series[column_name(column)][label].append(run["test"][key] * SCORES[key][1])
    several = any(len(each) > 1 for column in series.values() for each in column.values())
    seeds = "Whiskers span the seeds." if several else "One seed."
    chart = Chart("<b>Measured</b>", series, "row", axis(SCORES[key][0], **scale), digits=None if scale else ".3g")
    return chart, f"{' or '.join(dict.fromkeys(str(run['recipe']['hidden_size']) for run in runs))} units. {seeds}"


def table_figure(name: str, load: Load = records.load) -> go.Figure:
    table, ours, finding = TABLES[name]
    columns = [c for c in dict.fromkeys(c for row in table.rows.values() for c in row) if c != "tokens"]
    scale = {"type": "log", "exponentformat": "power", "dtick": 2, "range": [-8, -1]} if name == "adding" else {}
    series: dict[str, Any] = {
        column_name(c) if len(columns) > 1 or isinstance(c, int) else "": {
            method: row[c] for method, row in table.rows.items() if c in row
        }
        for c in columns
    }
    if not ours:
        chart = Chart(f"<b>Reported:</b> {table.unit}", table.rows, "bar", digits=".4~g", reported=True)
        return side_by_side([chart], finding, theme.reported(f"{table.source}. We have no run."), 460, COLOURS)
    if name == "sas/ablations":
        unit, (measured, how) = "GPQA accuracy (%)", gate_chart(load(ours))
    else:
        unit = table.unit.split(",")[0].replace(" on the last 10 symbols", "")
        measured, how = sab_chart(load(ours), scale)
    digits = None if scale else ".3g"
    reported = Chart("<b>Reported</b>", series, "row", axis(unit, **scale), digits=digits, reported=True)
    stamp = f"{theme.reported(table.source)}<br>{theme.measured(how)}"
    return side_by_side([reported, measured], finding, stamp, 560, margin={"l": 215})
