"""Records as Markdown tables, for the terminal and for docs/."""

from collections import defaultdict
from typing import Any

from teachkit import checks
from teachkit.experiments import report_sas
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Record
from teachkit.experiments.studies import STUDIES

METRICS = {  # the name, and how to print a value
    "accuracy": ("accuracy (%)", lambda value: f"{100 * value:.1f}"),
    "mse": ("mean squared error", lambda value: f"{value:.1e}"),
    "bpc": ("bits per character", lambda value: f"{value:.3f}"),
}


def scores(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {show(values[key])}" for key, (name, show) in METRICS.items() if key in values)


def table(record: Record) -> str:
    checks.one_of([*STUDIES, *TABLES], record=record["name"])
    return study(record) if record["name"] in STUDIES else TABLES[record["name"]](record)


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


def sab_timings(record: Record) -> str:
    header = ["delay", "batch", "units", "autograd (ms)", "fused (ms)", "speed-up", "nn.LSTM (ms)"]
    rows = [
        [r["delay"], r["batch"], r["units"], r["autograd"], r["fused"], f"{r['autograd'] / r['fused']:.1f}×", r["lstm"]]
        for r in record["values"]
    ]
    return markdown(header, rows)


def decode_timings(record: Record, budget: int = 2048) -> str:
    header = ["shape", "context", "dense (ms)", "plain gather (ms)", "ours (ms)", "over dense", "over plain"]
    rows = [
        [r["shape"], tokens(r), r["dense"], r["plain"], r["step"], *gains(r, "step", "dense", "plain"), shares(r)]
        for r in record["values"]
        if r["budget"] == budget and r["batch"] == 1 and r["context"] // 1024 in (8, 64, 512)
    ]
    return markdown([*header, "score, Top-K, attend"], rows)


def attention_timings(record: Record) -> str:
    peers = [peer for peer in ("dense", "flex") if peer in record["values"][0]]
    timed = [*peers, "ours"]
    header = ["shape", "batch", "context", "budget", *(f"{name} (ms)" for name in timed)]
    header += [f"over {peer}" for peer in peers]
    rows = [
        [r["shape"], r["batch"], tokens(r), r["budget"], *(r[name] for name in timed), *gains(r, "ours", *peers)]
        for r in record["values"]
    ]
    return markdown(header, rows)


def tokens(row: Record) -> str:
    return f"{row['context'] // 1024}K" if row["context"] % 1024 == 0 else str(row["context"])


def gains(row: Record, ours: str, *peers: str) -> list[str]:
    return [f"{row[peer] / row[ours]:.{1 + (row[peer] < 2 * row[ours])}f}×" for peer in peers]


def shares(row: Record) -> str:
    stages = [row[stage] for stage in ("score", "top_k", "attend")]
    return ", ".join(f"{stage / sum(stages):.0%}" for stage in stages)


TABLES = {
    "bench-sab": sab_timings,
    "bench-decode": decode_timings,
    "bench-attention": attention_timings,
    "bench-generate": attention_timings,
    **report_sas.TABLES,
}
