"""SAS's records as Markdown tables."""

from collections import defaultdict
from collections.abc import Callable
from statistics import mean, median
from typing import Any

from teachkit.experiments import paired
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sas.studies import DENSE, FLOOR, SAS
from teachkit.papers import sas as paper

Results = dict[str, dict[str, Any]]  # a label, and what a measure returned for it


def trial(record: Stored, name: str) -> Results:
    return {row["label"]: row["trials"][name] for row in record["values"] if name in row["trials"]}


def losses(results: Results, against: str = DENSE) -> str:
    """With the share of the gap from first block + window to dense, where both were measured."""
    by_label = {label: result["losses"] for label, result in results.items()}
    header = ["method", "loss (nats)", "accuracy (%)", f"less that of {against} (95% interval)"]
    floor, dense, rows = by_label.get(FLOOR), by_label.get(DENSE), []
    for label, each in by_label.items():
        difference = "" if label == against else f"{paired.difference(each, by_label[against]):+.3f}"
        rows.append([label, f"{mean(each):.3f}", f"{100 * mean(results[label]['accuracies']):.1f}", difference])
        if floor and dense:
            between = mean(dense) < mean(each) < mean(floor)
            rows[-1].append(f"{paired.gap_closed(each, floor, dense):.0%}" if between else "")
    return markdown([*header, "gap closed"] if floor and dense else header, rows)


def needles(results: Results) -> str:
    found = {label: result["found"] for label, result in results.items()}
    lengths = next(iter(found.values()))
    depths = ", ".join(next(iter(lengths.values())))
    rows = [
        [label, *(", ".join(f"{share:.0%}" for share in by[n].values()) for n in lengths)]
        for label, by in found.items()
    ]
    return markdown([f"found at depths {depths}", *(f"{n} tokens" for n in lengths)], rows)


def coverage(results: Results) -> str:
    header = ["method", "mass", "value-weighted", "union recall", "union, of the history", "oracle's union"]
    rows = [
        [
            label,
            *(f"{x:.1%}" for x in (mean(r["mass"]), mean(r["value_mass"]), r["recall"], r["union"], r["oracle_union"])),
        ]
        for label, r in results.items()
    ]
    return markdown(header, rows)


def capped(result: dict[str, Any]) -> float:
    return mean(length >= result["cap"] for length in result["lengths"])


def generation(results: Results) -> str:
    rows = [
        [label, f"{mean(r['lengths']):.1f}", f"{capped(r):.0%} of {len(r['lengths'])}", r["cap"]]
        for label, r in results.items()
    ]
    return markdown(["method", "mean tokens", "hit the cap", "cap"], rows)


MEASURES: dict[str, Callable[..., str]] = {
    "loss": losses,
    "needles": needles,
    "coverage": coverage,
    "generation": generation,
}


def main_study(record: Stored) -> str:
    covered = {
        f"{label}, top_k {k}": r for k in (3, 7, 15) for label, r in trial(record, f"coverage at top_k {k}").items()
    }
    tables = {
        **{
            name.capitalize(): losses(trial(record, name), SAS)
            for name in ("loss", "loss at top_k 3", "loss at top_k 15")
        },
        "Loss at 4,096 tokens, top_k 31": losses(trial(record, "loss at 4096"), SAS),
        "Needles": needles(trial(record, "needles")),
        "Coverage": coverage(covered),
        "Generation": generation(trial(record, "generation")),
    }
    return "\n\n".join(f"**{title}**\n\n{table}" for title, table in tables.items())


def ablations(record: Stored) -> str:
    header = [
        "method",
        "training loss, last quarter",
        "median gradient norm",
        "hard Top-K test loss",
        "less that of full scope",
    ]
    rows, full = [], trial(record, "loss")["softmax gate, full scope"]["losses"]
    for run in record["values"]:
        curve, tested = run.get("curve"), run["trials"].get("loss", {}).get("losses")
        training, test = ["", ""], ["diverged", ""]
        if curve:
            training = [f"{mean(x for x, _ in curve[-len(curve) // 4 :]):.3f}", f"{median(x for _, x in curve):.3g}"]
        if tested:
            test = [f"{mean(tested):.3f}", "" if tested == full else f"{paired.difference(tested, full):+.3f}"]
        rows.append([run["label"], *training, *test, paper.ABLATIONS.rows.get(run["label"], {}).get("GPQA", "")])
    return markdown([*header, "reported: GPQA (%)"], rows)


def recall(record: Stored) -> str:
    by_label = defaultdict(list)
    for run in record["values"]:
        by_label[run["label"]].append(
            "diverged" if run.get("diverged") else f"{100 * mean(run['trials']['loss']['accuracies']):.1f}"
        )
    return markdown(
        ["method", "hard Top-K accuracy (%), by seed"], [[label, ", ".join(each)] for label, each in by_label.items()]
    )


def example(record: Stored) -> str:
    rows = [[label, f"{mean(each['odds']):.3f}"] for label, each in record["values"]["methods"].items()]
    return markdown(["method", "mean probability of the next token"], rows)


TABLES: dict[str, Callable[[Stored], str]] = {
    "smollm2-135m": main_study,
    "sas-ablations": ablations,
    "sas-recall": recall,
    "recall-tiny": lambda record: markdown(["test loss", "test accuracy"], [list(record["values"].values())]),
    "sas-example": example,
}
