"""SAB's records as Markdown tables."""

from collections import defaultdict
from typing import Any

from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sab.studies import STUDIES

METRICS = {  # the name, and how to print a value
    "accuracy": ("accuracy (%)", lambda value: f"{100 * value:.1f}"),
    "mse": ("mean squared error", lambda value: f"{value:.1e}"),
    "bpc": ("bits per character", lambda value: f"{value:.3f}"),
}


def scores(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {show(values[key])}" for key, (name, show) in METRICS.items() if key in values)


def study(record: Stored) -> str:
    """A row for each method and length, with every seed in order."""
    runs, paper = record["values"], STUDIES[record["name"]].paper
    task, lengths = runs[0]["recipe"]["task"], STUDIES[record["name"]].test_lengths
    key = next((key for key in METRICS for run in runs if key in run.get("test", {})), "accuracy")
    (metric, show), cells = METRICS[key], defaultdict(list)
    for run in runs:
        for length in lengths or [run["recipe"]["length"]]:
            if run.get("diverged"):
                cells[run["label"], length].append("diverged")
            else:
                value = run["transfer"][str(length)] if lengths else run["test"][key]
                cells[run["label"], length].append(show(value) + ("*" if run["rewinds"] else ""))

    header = ["method", "delay" if task == "copying" else "length", f"measured here: {metric}, by seed"]
    rows: list[list[Any]] = [[label, length, ", ".join(values)] for (label, length), values in cells.items()]
    if paper:
        header.append(f"reported: {paper.source}")
        for row in rows:
            reported = paper.rows.get(row[0], {})
            row.append(reported.get(row[1], reported.get(task, "")))
    note = "\n\n\\* Its gradient kept overflowing, and it went back to its best weights."
    return markdown(header, rows) + (note if any(run.get("rewinds") for run in runs) else "")
