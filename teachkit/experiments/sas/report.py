"""SAS's results and records as Markdown tables."""

from collections.abc import Mapping, Sequence
from statistics import mean, median

from teachkit.experiments import paired
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored, slug
from teachkit.experiments.sas import results
from teachkit.experiments.sas.results import (
    DENSE,
    Coverage,
    GateRecord,
    Generation,
    Lookups,
    Losses,
    Needles,
    NeedleShares,
    Result,
    Run,
    Tradeoff,
    Trial,
)
from teachkit.papers import sas as paper

Cells = dict[str, str]  # one row, by column


def sequences(result: Result) -> str:
    """How many sequences were run, and their true length."""
    if isinstance(result, NeedleShares) or not result.count:
        return "test sequences of unrecorded length"
    noun = {Generation: "prompt", Lookups: "validation sequence"}.get(type(result), "test sequence")
    counted = f"{result.count} {noun}{'' if result.count == 1 else 's'}"
    if not result.tokens:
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


def cells(result: Result, dense: Result | None) -> Cells:
    match result:
        case Tradeoff():
            row = {"keys read": f"{result.keys_read:.0%}", "loss (nats)": f"{result.loss:.3f}"}
            if isinstance(dense, Tradeoff):
                row["above dense (95% interval)"] = against(result.losses, dense.losses, "+.3f")
            found = result.needles.found if result.needles else None
            row["needles found"] = f"{sum(map(sum, found))} of {sum(map(len, found))}" if found else "text too short"
            if isinstance(dense, Tradeoff) and result.milliseconds and dense.milliseconds:
                row["ms a token"] = f"{result.milliseconds:.1f}"
                row["speed-up"] = f"{dense.milliseconds / result.milliseconds:.2f}×"
        case Losses():
            row = {"loss (nats)": f"{result.loss:.3f}", "accuracy (%)": f"{100 * result.accuracy:.1f}"}
            if isinstance(dense, Losses):
                row["loss above dense (95% interval)"] = against(result.losses, dense.losses, "+.3f")
        case Needles():
            row = {"needles found": f"{sum(map(sum, result.found))} of {sum(map(len, result.found))}"}
            row["share (95% interval)"] = f"{result.share:.0%}"
            if isinstance(dense, Needles) and result is not dense:
                row["difference from dense (95% interval)"] = against(result.by_text, dense.by_text, "+.0%")
        case NeedleShares():
            row = {
                f"{length} tokens at most": ", ".join(f"{share:.0%} at depth {depth}" for depth, share in found.items())
                for length, found in result.found.items()
            }
        case Coverage():
            row = {
                "attention mass": f"{mean(result.mass):.1%}",
                "mass weighted by values": f"{mean(result.value_mass):.1%}",
                "union recall": f"{result.recall:.1%}",
                "union size": f"{result.union:.1%}",
                "oracle's union size": f"{result.oracle_union:.1%}",
            }
        case Generation():
            row = {
                "mean tokens written": f"{mean(result.lengths):.1f}",
                f"reached the cap of {result.cap}": f"{sum(result.capped)} of {result.count}",
                "share (95% interval)": f"{results.share_of(result.capped, result.count):.0%}",
            }
    return row


def table(rows: Mapping[str, Cells]) -> str:
    header = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[label, *(row.get(column, "") for column in header)] for label, row in rows.items()]
    return markdown(["method", *header], lines)


def table_of(by_label: Mapping[str, Result]) -> str:
    """The results of one measure, each compared with that of the row "dense"."""
    dense = by_label.get(DENSE)
    if isinstance(dense, Lookups):
        rows = [[layer, f"{score:.1%}"] for layer, score in enumerate(dense.scores)]
        advice = f"To keep the layers that score highest dense: --dense-layers {listed(dense.chosen)}"
        return markdown(["layer", "its best head's attention on the fact"], rows) + f"\n\n{advice}"
    return table({label: cells(result, dense) for label, result in by_label.items()})


def every_trial(stored: Stored) -> str:
    record = results.parse(stored)
    sections = [trial_section(record, trial) for trial in results.trials_of(record)]
    sections += [f"{row_label(record, run)}: training diverged." for run in record.values if run.diverged]
    return "\n\n".join(sections)


def trial_section(record: GateRecord, trial: Trial) -> str:
    return section(trial, {row_label(record, run): run.results[trial] for run in record.values if trial in run.results})


def section(trial: Trial, by_label: Mapping[str, Result]) -> str:
    budget = "" if trial.measure == "lookups" else f" at top_k {trial.top_k}"
    texts = sequences(next(iter(by_label.values()))) + (f" of {trial.text}" if trial.text else "")
    return f"**{trial.measure.capitalize()}{budget}, on {texts}**\n\n{table_of(by_label)}"


def row_label(record: GateRecord, run: Run) -> str:
    label = f"{run.label} ({listed(run.dense_layers)})" if run.dense_layers else run.label
    return f"{label}, seed {run.seed}" if len(results.runs_of(record, run.method)) > 1 else label


def dense_layers(stored: Stored) -> str:
    """All kinds of text together at each length, and then every trial."""
    record = results.parse(stored)
    sections = []
    for trial in dict.fromkeys(each._replace(text="") for each in results.trials_of(record, "tradeoff")):
        pooled = results.tradeoffs(record, trial.length)
        runs = [run for run in record.values if run.method in pooled]
        sections.append(section(trial, {row_label(record, run): pooled[run.method] for run in runs}))
    return "\n\n".join([*sections, every_trial(stored)])


def loss_by_budget(record: GateRecord, length: int) -> str:
    """Each method's test loss at each top_k, as the mean over its seeds."""
    labels = results.labels(record)
    rows: dict[str, Cells] = {label: {} for label in labels.values()}
    for top_k in [trial.top_k for trial in results.trials_of(record, "loss") if trial.length == length]:
        tested = results.losses(record, length, top_k)
        for method, label in labels.items():
            rows[label][f"top_k {top_k}"] = f"{tested[method].loss:.3f}" if method in tested else "diverged"
        for first, second in results.RIVALS:
            if first in tested and second in tested:
                gain = paired.difference(tested[second].losses, tested[first].losses)
                rows.setdefault(f"**gain of {labels[first]}**", {})[f"top_k {top_k}"] = f"{gain:+.3f}"
    return f"**Test loss in nats, on {sequences(tested[DENSE])}**\n\n{table(rows)}"


def at_scale(stored: Stored) -> str:
    record = results.parse(stored)
    lengths = dict.fromkeys(trial.length for trial in results.trials_of(record, "loss"))
    sections = [loss_by_budget(record, length) for length in lengths]
    sections.append("A gain is distillation's loss minus SAS's, with its 95% interval. Above zero, SAS is better.")
    sections += [trial_section(record, trial) for trial in results.trials_of(record, "coverage")]
    return "\n\n".join(sections)


def final_training_loss(run: Run) -> float:
    """The mean over the last quarter of the steps."""
    return mean(run.training_losses[-len(run.training_losses) // 4 :])


def ablations(stored: Stored) -> str:
    record = results.parse(stored)
    tested = results.losses(record)
    reported = {slug(name): row["GPQA"] for name, row in paper.ABLATIONS.rows.items()}
    rows = {}
    for run in record.values:
        row = {"test loss": f"{tested[run.method].loss:.3f}" if run.method in tested else "diverged"}
        if {run.method, results.FULL_SCOPE} <= tested.keys():
            excess = against(tested[run.method].losses, tested[results.FULL_SCOPE].losses, "+.3f")
            row["above the softmax gate (95% interval)"] = excess
        row["the paper's GPQA (%)"] = str(reported.get(run.method, ""))
        if run.training_losses and run.method != results.DISTILLATION:  # whose loss is another quantity
            row["final training loss"] = f"{final_training_loss(run):.3f}"
            row["median gradient norm"] = f"{median(run.gradient_norms):.3g}"
        rows[run.label] = row
    return table(rows)


def recall_model(stored: Stored) -> str:
    return markdown(["test loss", "test accuracy"], [[stored["values"]["loss"], stored["values"]["accuracy"]]])
