"""Records as Markdown tables, for the terminal and for docs/."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from teachkit.experiments.records import Record
from teachkit.experiments.studies import STUDIES

METRICS = {  # the name, and how to print a value
    "accuracy": ("accuracy (%)", lambda value: f"{100 * value:.1f}"),
    "mse": ("mean squared error", lambda value: f"{value:.1e}"),
    "bpc": ("bits per character", lambda value: f"{value:.3f}"),
}


def scores(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {show(values[key])}" for key, (name, show) in METRICS.items() if key in values)


def markdown(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def table(record: Record) -> str:
    if record["name"] == "bench-sab":
        return sab_timings(record)
    return decode_timings(record) if record["name"] == "bench-decode" else study(record)


def study(record: Record) -> str:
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
                cells[run["label"], length].append(show(value) + "*" * bool(run["rewinds"]))

    header = ["method", "delay" if task == "copying" else "length", f"measured here: {metric}, by seed"]
    rows: list[list[Any]] = [[label, length, ", ".join(values)] for (label, length), values in cells.items()]
    if paper:
        header.append(f"reported: {paper.source}")
        for row in rows:
            reported = paper.rows.get(row[0], {})
            row.append(reported.get(row[1], reported.get(task, "")))
    rewound = any(run.get("rewinds") for run in runs)
    return (
        markdown(header, rows)
        + "\n\n\\* Its gradient kept overflowing, and it went back to its best weights." * rewound
    )


def sab_timings(record: Record) -> str:
    header = ["delay", "batch", "units", "autograd (ms)", "fused (ms)", "speed-up", "nn.LSTM (ms)"]
    rows = [
        [r["delay"], r["batch"], r["units"], r["autograd"], r["fused"], f"{r['autograd'] / r['fused']:.1f}×", r["lstm"]]
        for r in record["values"]
    ]
    return markdown(header, rows)


def decode_timings(record: Record, budget: int = 2048) -> str:
    header = ["context", "dense (ms)", "score (ms)", "Top-K (ms)", f"attend to {budget} (ms)", "speed-up"]
    rows = [
        [f"{r['context'] // 1024}K", r["dense"], *stages, f"{r['dense'] / sum(stages):.1f}×"]
        for r in record["values"]
        if r["budget"] == budget
        for stages in [(r["score"], r["top_k"], r["attend"])]
    ]
    return markdown(header, rows)
