"""SAS's results and records as Markdown tables."""

from collections.abc import Mapping
from statistics import mean, median
from typing import Any

from teachkit.experiments import paired
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored, slug
from teachkit.experiments.sas import methods, runs
from teachkit.experiments.sas.recipes import budget_tokens
from teachkit.experiments.sas.results import Coverage, Generation, Losses, Needles, NeedleShares, Result, share_of
from teachkit.experiments.sas.runs import GateRecord, Run, Trial
from teachkit.papers import sas as paper


def sequences(result: Losses | Needles | Coverage | Generation) -> str:
    """How many sequences were run, and their true length."""
    noun = "prompt" if isinstance(result, Generation) else "test sequence"
    counted = f"{result.count} {noun}{'' if result.count == 1 else 's'}"
    if not result.tokens:
        return f"{counted} of unrecorded length" if result.count else "test sequences of unrecorded length"
    shortest = min(result.tokens)
    longest = max(result.tokens)
    return (
        f"{counted} of {longest:,} tokens"
        if shortest == longest
        else f"{counted} of {shortest:,} to {longest:,} tokens"
    )


def against(values: list[float], reference: list[float] | None, spec: str) -> str:
    """A paired difference with its interval."""
    if reference is None or values is reference:
        return ""
    return "the same" if values == reference else format(paired.difference(values, reference), spec)


def loss_table(results: Mapping[str, Losses], dense: str) -> str:
    reference = results[dense].losses if dense in results else None
    rows = [
        [label, f"{each.loss:.3f}", f"{100 * each.accuracy:.1f}", against(each.losses, reference, "+.3f")]
        for label, each in results.items()
    ]
    header = ["method", "loss (nats)", "accuracy (%)", "loss above dense (95% interval)"]
    return markdown(header, rows) if reference else markdown(header[:-1], [row[:-1] for row in rows])


def needles_table(results: Mapping[str, Needles], dense: str) -> str:
    reference = results[dense].by_text if dense in results else None
    rows = [
        [
            label,
            f"{sum(map(sum, each.found))} of {sum(map(len, each.found))}",
            f"{each.share:.0%}",
            "" if label == dense else against(each.by_text, reference, "+.0%"),
        ]
        for label, each in results.items()
    ]
    return markdown(["method", "needles found", "share (95% interval)", "difference from dense (95% interval)"], rows)


def needle_shares_table(results: Mapping[str, NeedleShares], dense: str) -> str:
    rows = [
        [label, length, ", ".join(f"{share:.0%} at depth {depth}" for depth, share in by_depth.items())]
        for label, each in results.items()
        for length, by_depth in each.found.items()
    ]
    return markdown(["method", "tokens, at most", "needles found"], rows)


def coverage_table(results: Mapping[str, Coverage], dense: str) -> str:
    header = [
        "method",
        "attention mass",
        "mass weighted by values",
        "union recall",
        "union size",
        "oracle's union size",
    ]
    rows = []
    for label, each in results.items():
        shares = [mean(each.mass), mean(each.value_mass), each.recall, each.union, each.oracle_union]
        rows.append([label, *(f"{share:.1%}" for share in shares)])
    return markdown(header, rows)


def generation_table(results: Mapping[str, Generation], dense: str) -> str:
    cap = next(iter(results.values())).cap
    rows = [
        [
            label,
            f"{mean(each.lengths):.1f}",
            f"{sum(each.capped)} of {each.count}",
            f"{share_of(each.capped, each.count):.0%}",
        ]
        for label, each in results.items()
    ]
    return markdown(["method", "mean tokens written", f"reached the cap of {cap}", "share (95% interval)"], rows)


TABLES: dict[type, Any] = {
    Losses: loss_table,
    Needles: needles_table,
    NeedleShares: needle_shares_table,
    Coverage: coverage_table,
    Generation: generation_table,
}


def table_of(results: Mapping[str, Result], dense: str) -> str:
    """The results of one measure, by label. `dense` is the label of the row that the others are compared with."""
    return TABLES[type(next(iter(results.values())))](results, dense)


def every_trial(stored: Stored) -> str:
    """One table for all the needles of a study, and one for each of its other trials."""
    record = runs.parse(stored)
    needle_trials = [trial for trial in runs.trials_of(record) if runs.by_seed(record, trial, Needles)]
    sections = [needles_section(record, needle_trials)] if needle_trials else []
    sections += [trial_section(record, trial) for trial in runs.trials_of(record) if trial not in needle_trials]
    sections += [f"{row_label(record, run)}: training diverged." for run in record.values if run.diverged]
    return "\n\n".join(sections)


def needles_section(record: GateRecord, trials: list[Trial]) -> str:
    rows = []
    for trial in sorted(trials, key=lambda trial: (trial.top_k, trial.length)):
        found = runs.only(record, trial, Needles)
        first = next(iter(found.values()))
        reads_all = budget_tokens(trial.top_k, record.settings["block_size"]) >= trial.length
        cells = [f"{found[run.method].share:.0%}" if run.method in found else "not run" for run in record.values]
        top_k = f"{trial.top_k} (reads every block)" if reads_all else trial.top_k
        rows.append([top_k, f"{first.tokens[0]:,}", trial.text, sum(map(len, first.found)), *cells])
    header = ["top_k", "length of the text", "kind", "needles", *(row_label(record, run) for run in record.values)]
    return f"**Needles found, with 95% intervals**\n\n{markdown(header, rows)}"


def trial_section(record: GateRecord, trial: Trial) -> str:
    results = {row_label(record, run): run.results[trial] for run in record.values if trial in run.results}
    first = next(iter(results.values()))
    title = f"{trial.measure.capitalize()} at top_k {trial.top_k}"
    if not isinstance(first, NeedleShares):
        title += f", on {sequences(first)}"
        title += "" if first.tokens else f" (at most {trial.length:,} tokens)"
    return f"**{title}**\n\n{table_of(results, methods.LABELS[methods.DENSE])}"


def row_label(record: GateRecord, run: Run) -> str:
    return f"{run.label}, seed {run.seed}" if len(runs.runs_of(record, run.method)) > 1 else run.label


def loss_by_budget(record: GateRecord, length: int) -> str:
    """Each method's test loss at each top_k, as the mean over its seeds."""
    top_ks = [trial.top_k for trial in runs.trials_of(record, "loss") if trial.length == length]
    columns = [runs.losses(record, length, top_k) for top_k in top_ks]
    labels = {run.method: run.label for run in record.values}
    rows = [
        [label, *(f"{column[method].loss:.3f}" if method in column else "diverged" for column in columns)]
        for method, label in labels.items()
    ]
    for first, second in methods.RIVALS:
        if all(first in column and second in column for column in columns):
            gains = [paired.difference(column[second].losses, column[first].losses) for column in columns]
            rows.append([f"**gain of {labels[first]}**", *(f"{gain:+.3f}" for gain in gains)])
    return markdown(["method", *(f"top_k {top_k}" for top_k in top_ks)], rows)


def at_scale(stored: Stored) -> str:
    record = runs.parse(stored)
    sections = [
        f"**Test loss in nats, on {sequences(runs.losses(record, length)[methods.DENSE])}**\n\n"
        + loss_by_budget(record, length)
        for length in dict.fromkeys(trial.length for trial in runs.trials_of(record, "loss"))
    ]
    sections.append("A gain is distillation's loss minus SAS's, with its 95% interval. Above zero, SAS is better.")
    sections += [trial_section(record, trial) for trial in runs.trials_of(record, "coverage")]
    return "\n\n".join(sections)


def final_training_loss(run: Run) -> float:
    """The mean over the last quarter of the steps."""
    return mean(run.training_losses[-len(run.training_losses) // 4 :])


def ablations(stored: Stored) -> str:
    record = runs.parse(stored)
    tested = runs.losses(record)
    reference = tested[methods.FULL_SCOPE].losses if methods.FULL_SCOPE in tested else None
    reported = {slug(name): row["GPQA"] for name, row in paper.ABLATIONS.rows.items()}
    header = ["method", "final training loss", "median gradient norm", "test loss with hard Top-K"]
    header += ["test loss above the softmax gate's with full scope (95% interval)", "reported by the paper: GPQA (%)"]
    rows = []
    for run in record.values:
        training = ["", ""]
        if run.training_losses:
            training = [f"{final_training_loss(run):.3f}", f"{median(run.gradient_norms):.3g}"]
        test = ["diverged", ""]
        if result := tested.get(run.method):
            test = [f"{result.loss:.3f}", against(result.losses, reference, "+.3f")]
        if run.method == methods.DISTILLATION and run.training_losses:
            training[0] += " (a KL divergence)"
        rows.append([run.label, *training, *test, reported.get(run.method, "")])
    return markdown(header, rows)


def recall(stored: Stored) -> str:
    by_label: dict[str, list[str]] = {}
    for run in runs.parse(stored).values:
        accuracies = [f"{100 * each.accuracy:.1f}" for each in run.results.values() if isinstance(each, Losses)]
        by_label.setdefault(run.label, []).extend(accuracies or ["diverged"])
    rows = [[label, ", ".join(seeds)] for label, seeds in by_label.items()]
    return markdown(["method", "accuracy with hard Top-K (%), by seed"], rows)


def recall_model(stored: Stored) -> str:
    return markdown(["test loss", "test accuracy"], [[stored["values"]["loss"], stored["values"]["accuracy"]]])
