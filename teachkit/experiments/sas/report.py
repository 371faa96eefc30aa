"""SAS's results and records as Markdown tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any

from teachkit.experiments import paired
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sas import results
from teachkit.experiments.sas.results import DENSE, GateRecord, Result, Run, Trial

Cells = dict[str, str]  # one row, by column
NOUNS = {results.Generation: "prompt", results.Lookups: "validation sequence"}


def sequences(result: Result) -> str:
    """How many sequences were run, and their true length."""
    noun = NOUNS.get(type(result), "test sequence")
    counted = f"1 {noun}" if result.count == 1 else f"{result.count or 'some'} {noun}s"
    if not any(result.tokens):
        return f"{counted} of unrecorded length"
    lengths = " to ".join(f"{length:,}" for length in sorted({min(result.tokens), max(result.tokens)}))
    return f"{counted} of {lengths} tokens"


def listed(layers: Sequence[int]) -> str:
    return ",".join(map(str, layers)) or "none"


def against(values: list[float], reference: list[float], spec: str) -> str:
    """A paired difference with its interval."""
    if values is reference:
        return ""
    return "the same" if values == reference else format(paired.difference(values, reference), spec)


def count_found(needles: results.Needles) -> str:
    return f"{sum(map(sum, needles.found))} of {sum(map(len, needles.found))}"


def cells(result: Result, dense: Any) -> Cells:
    """`dense` is the dense model's result of the same measure, or None."""
    match result:
        case results.Tradeoff():
            row = {"keys read": f"{result.keys_read:.0%}", "loss (nats)": f"{result.loss:.3f}"}
            if dense:
                row["above dense (95% interval)"] = against(result.losses, dense.losses, "+.3f")
            row["needles found"] = count_found(result.needles) if result.needles else "text too short"
            if result.milliseconds:
                row["ms a token"] = f"{result.milliseconds:.1f}"
                row["speed-up"] = f"{dense.milliseconds / result.milliseconds:.2f}×"
        case results.Losses():
            row = {"loss (nats)": f"{result.loss:.3f}", "accuracy (%)": f"{100 * result.accuracy:.1f}"}
            if dense:
                row["loss above dense (95% interval)"] = against(result.losses, dense.losses, "+.3f")
            if isinstance(result, results.MeanLosses) and len(result.by_seed) > 1:
                row["loss of each seed"] = ", ".join(f"{loss:.3f}" for loss in result.by_seed)
        case results.Needles():
            row = {"needles found": count_found(result), "share (95% interval)": f"{result.share:.0%}"}
            if dense and result is not dense:
                row["difference from dense (95% interval)"] = against(result.by_text, dense.by_text, "+.0%")
        case results.NeedleShares():
            row = {
                f"{length} tokens at most": ", ".join(f"{share:.0%} at depth {depth}" for depth, share in found.items())
                for length, found in result.found.items()
            }
        case results.Coverage():
            row = {
                "attention mass": f"{mean(result.mass):.1%}",
                "mass weighted by values": f"{mean(result.value_mass):.1%}",
                "union recall": f"{result.recall:.1%}",
                "union size": f"{result.union:.1%}",
                "oracle's union size": f"{result.oracle_union:.1%}",
            }
        case results.Generation():
            capped = [length >= result.cap for length in result.lengths]
            row = {
                "mean tokens written": f"{mean(result.lengths):.1f}",
                f"reached the cap of {result.cap}": f"{sum(capped)} of {result.count}",
                "share (95% interval)": f"{results.share_of(capped, result.count):.0%}",
            }
    return row


def table(rows: Mapping[str, Cells]) -> str:
    header = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[label, *(row.get(column, "") for column in header)] for label, row in rows.items()]
    return markdown(["method", *header], lines)


def table_of(by_label: Mapping[str, Result]) -> str:
    """The results of one measure, each compared with that of the row "dense"."""
    dense = by_label.get(DENSE)
    if isinstance(dense, results.Lookups):
        rows = [[layer, f"{score:.1%}"] for layer, score in enumerate(dense.scores)]
        advice = f"To keep the layers that score highest dense: --dense-layers {listed(dense.chosen)}"
        return markdown(["layer", "its best head's attention on the fact"], rows) + f"\n\n{advice}"
    return table({label: cells(result, dense) for label, result in by_label.items()})


def study(stored: Stored) -> str:
    """Any study of gates: first the tables that join several trials, and then each trial."""
    record = results.parse(stored)
    labels = {run.method: run.label for run in record.values}
    labels |= {run.method: f"{run.label} ({listed(run.dense_layers)})" for run in record.values if run.dense_layers}
    sections = []
    for length in dict.fromkeys(trial.length for trial in results.trials_of(record, "loss")):
        sections += loss_by_budget(record, labels, length)
    for trial in dict.fromkeys(each._replace(text="") for each in results.trials_of(record, "tradeoff")):
        pooled = results.tradeoffs(record, trial.length)
        sections.append(section(trial, {labels[method]: result for method, result in pooled.items()}))
    sections += [section(trial, rows_of(record, labels, trial)) for trial in results.trials_of(record)]
    sections += [f"{run.label}, seed {run.seed}: training diverged." for run in record.values if run.diverged]
    return "\n\n".join(sections)


def rows_of(record: GateRecord, labels: dict[str, str], trial: Trial) -> dict[str, Result]:
    """A method's seeds share a row of losses. In any other measure, each seed has its own."""
    if trial.measure == "loss":
        return {labels[method]: each for method, each in results.losses(record, trial.length, trial.top_k).items()}
    rows = {}
    for run in record.values:
        seed = f", seed {run.seed}" if len(results.runs_of(record, run.method)) > 1 else ""
        if trial in run.results:
            rows[labels[run.method] + seed] = run.results[trial]
    return rows


def section(trial: Trial, by_label: Mapping[str, Result]) -> str:
    budget = "" if trial.measure == "lookups" else f" at top_k {trial.top_k}"
    texts = sequences(next(iter(by_label.values()))) + (f" of {trial.text}" if trial.text else "")
    return f"**{trial.measure.capitalize()}{budget}, on {texts}**\n\n{table_of(by_label)}"


def loss_by_budget(record: GateRecord, labels: dict[str, str], length: int) -> list[str]:
    """Each method's test loss at each top_k, as the mean over its seeds. With one top_k, there is no such table."""
    top_ks = [trial.top_k for trial in results.trials_of(record, "loss") if trial.length == length]
    if len(top_ks) == 1:
        return []
    rows: dict[str, Cells] = defaultdict(dict)
    for top_k in top_ks:
        tested = results.losses(record, length, top_k)
        for method, losses in tested.items():
            rows[labels[method]][f"top_k {top_k}"] = f"{losses.loss:.3f}"
        for sas, distillation in results.RIVALS:
            if sas in tested and distillation in tested:
                gain = paired.difference(tested[distillation].losses, tested[sas].losses)
                rows[f"**gain of {labels[sas]}**"][f"top_k {top_k}"] = f"{gain:+.3f}"
    note = "A gain is distillation's loss minus SAS's, with its 95% interval. Above zero, SAS is better."
    return [f"**Test loss in nats, on {sequences(losses)}**", table(rows), note]


def final_training_loss(run: Run) -> float:
    """The mean over the last quarter of the steps."""
    return mean(run.training_losses[-len(run.training_losses) // 4 :])
