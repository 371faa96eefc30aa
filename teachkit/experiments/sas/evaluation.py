"""Tests trained gates, a baseline or a selector class with hard Top-K, beside the dense model."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from teachkit import checks, sas, storage
from teachkit.experiments import records
from teachkit.experiments.bench import generate
from teachkit.experiments.sas import backbones, measures, report, training
from teachkit.experiments.sas.corpus import Corpus, Source
from teachkit.experiments.sas.recipes import LAPTOP, PRECISIONS, RECALL, RECALL_MODEL, budget_tokens
from teachkit.experiments.sas.results import DENSE
from teachkit.sas.hf import files, methods
from teachkit.sas.selector import Selector

Given = str | Path | type[Selector]  # gates, the key of a baseline, or a selector class that needs no training
TIGHT_SHARE = 8  # where the default budget reads everything, one that reads an eighth is tested too


class Candidate:
    """Something to test, with what its folder says of it. `classes` are the user's selectors, by their keys."""

    def __init__(self, given: Given, classes: dict[str, type[Selector]]) -> None:
        self.name = given.__name__ if isinstance(given, type) else Path(given).name or str(given)
        self.gates = None if isinstance(given, type) or given in methods.BASELINES else given
        self.options: dict[str, Any] = {"method": given}  # of `sparsify`. The model is added last, after all checks.
        self.backbone: str | None = None
        self.is_joint = False
        if self.gates:
            _, description = files.read(self.gates)
            key = description["settings"]["method"]
            if key.startswith(methods.OWN) and key not in classes:
                own = key.removeprefix(methods.OWN)
                raise ValueError(
                    f"these gates need your selector {own}: in Python, pass method={own}, or a list with it"
                )
            self.options = {"gates": given, "method": classes.get(key)}
            self.is_joint = description["joint"]
            self.backbone = str(self.file(files.BACKBONE)) if self.is_joint else description["backbone"]["name"]

    def file(self, name: str) -> Path:
        return files.folder_of(self.gates or "") / name

    def settings_in(self, name: str) -> dict[str, Any]:
        """The settings of one of a run's records, if it is a run."""
        return records.load(self.file(name))["settings"] if self.gates and self.file(name).exists() else {}

    def settle(self, **options: Any) -> "sas.Handle":
        """Takes more options, and tries them now, so that a refusal comes before any measurement."""
        self.options |= options
        with backbones.sparsified(**self.options) as handle:
            if not self.gates and list(handle.parameters()):
                raise ValueError(f"{self.name} has untrained parameters: train it with train(..., method={self.name})")
            return handle


class Evaluation(dict[str, Any]):
    """Each method's result, by name. It prints as a table, under lines that say what was run."""

    def __init__(self, model: str, hardware: str) -> None:
        self.model = model
        self.hardware = hardware
        self.heading = ""
        self.rows: dict[str, tuple[str, int]] = {}  # the method and top_k of each result but the dense one

    def __repr__(self) -> str:
        return f"{self.heading}\n\n{report.table_of(self)}"

    def _repr_markdown_(self) -> str:
        return repr(self)


def evaluate(
    source: Given,
    data: str | Path | None = None,
    measure: str | None = None,
    top_k: int | Sequence[int] | None = None,
    length: int | None = None,
    size: int | None = None,
    *,
    beside: Sequence[Given] = (),
    method: type[Selector] | Sequence[type[Selector]] | None = None,
    model: str | None = None,
    block_size: int | None = None,
    dense_layers: Sequence[int] | None = None,
    same_weights: bool = True,
    column: str | None = None,
    cap: int | None = None,
    precision: str = "float32",
    device: str = "cpu",
) -> Evaluation:
    """One measure on `size` test sequences of `length` tokens, at each `top_k`.

    Those `beside` the source get its block size, budgets and dense layers.
    `method` is the class that the gates need, or a list of the classes if they need several.
    """
    measure = measure or ("loss" if data is None else "tradeoff")
    top_ks = [top_k] if isinstance(top_k, int) else list(top_k or [])
    others = [beside] if isinstance(beside, str | Path | type) else list(beside)
    checks.one_of(measures.SIZES, measure=measure)
    checks.one_of(PRECISIONS, precision=precision)
    checks.device(device)
    checks.at_least(1, size=size, cap=cap, block_size=block_size, or_none=True)
    checks.at_least(16, length=length, or_none=True)
    for blocks in top_ks:
        checks.at_least(1, top_k=blocks)
    listed = method if isinstance(method, Sequence) else [method]
    classes = {methods.method_of(each).key: each for each in listed if isinstance(each, type)}
    candidates = [Candidate(each, classes) for each in (source, *others)]
    first = candidates[0]
    arguments = {"cap": cap, "method": method, "top_k": top_ks, "block_size": block_size, "dense_layers": dense_layers}
    check_effects(measure, candidates, beside=others, same_weights=not same_weights, **arguments)

    model = model or first.backbone or (RECALL_MODEL if data is None else LAPTOP.model)
    recipe = RECALL if model == RECALL_MODEL else LAPTOP
    length = length or first.settings_in(storage.RESULT_FILE).get("length", recipe.length)
    examples = unseen_source(candidates, model, data, length, column)
    test = measures.prepare(measure, examples, size or measures.SIZES[measure], cap or measures.CAP)
    if isinstance(examples, Corpus):
        print(examples.summary, file=sys.stderr)

    load = cache(lambda name: backbones.load_model(name, precision, device))
    if isinstance(source, type) or (recipe is RECALL and not first.gates):  # as in training
        first.options |= {"block_size": recipe.block_size, "top_k": recipe.top_k}
    if isinstance(source, type):
        first.options["pinned"] = recipe.pinned
    for each in candidates:
        each.options["model"] = load(each.backbone if each.is_joint and each is not first else model)
        each.options["same_weights"] = same_weights
    leader = first.settle(block_size=block_size or first.options.get("block_size"), dense_layers=dense_layers)
    for other in candidates[1:]:
        if not other.gates and not methods.method_of(other.options["method"]).pinning_is_fixed:
            other.options["pinned"] = leader.pinned
        other.settle(block_size=leader.block_size, dense_layers=leader.dense_layers)
    top_ks = top_ks or usual_top_ks(leader, length)

    evaluation = Evaluation(model, records.hardware(device))
    options = options_by_name(candidates)
    for name, top_k in product(options, top_ks) if measure != "lookups" else ():
        label = name if len(top_ks) == 1 else f"{name}, top_k {top_k}"
        evaluation.rows[label] = (name, top_k)
        with backbones.sparsified(**options[name]) as handle, handle.using(mode="sparse", top_k=top_k):
            evaluation[label] = test(handle)
    if measure != "coverage":
        with backbones.sparsified(**first.options) as handle, handle.using(mode="dense"):
            evaluation[DENSE] = test(handle)
    if measure == "tradeoff":
        add_times(evaluation, options, load(model), length)
    evaluation.heading = heading(measure, evaluation, top_ks, leader)
    return evaluation


def options_by_name(candidates: list[Candidate]) -> dict[str, dict[str, Any]]:
    """If two would have one name, all are numbered."""
    if len({DENSE, *(each.name for each in candidates)}) > len(candidates):
        return {each.name: each.options for each in candidates}
    return {f"{number}. {each.name}": each.options for number, each in enumerate(candidates, 1)}


def add_times(evaluation: Evaluation, options: dict[str, dict[str, Any]], stock: Any, length: int) -> None:
    """The time that `generate` takes for a token at the end of a text. The dense row's is the stock model's."""
    stopwatch = generate.Stopwatch(length)
    for _ in range(generate.ROUNDS):
        stopwatch.time(DENSE, stock)
        for label, (name, top_k) in evaluation.rows.items():
            with backbones.sparsified(**options[name]) as handle, handle.using(mode="decode", top_k=top_k):
                if handle.method.key != methods.RETRIEVAL.key:  # which cannot start from a cache that is filled
                    stopwatch.time(label, handle.model)
    for label in {label for label, _ in stopwatch.gaps}:
        evaluation[label] = replace(evaluation[label], milliseconds=stopwatch.fastest(label))


def check_effects(measure: str, candidates: list[Candidate], **given: Any) -> None:
    """Refuses an argument that was given and would not be used."""
    unused = {}
    if measure != "generation":
        unused["cap"] = f"the measure {measure!r} writes no text"
    if measure == "lookups":
        unused |= dict.fromkeys(["beside", "top_k", "block_size", "dense_layers"], "'lookups' runs the dense model")
    if not any(each.gates and each.options["method"] for each in candidates):
        unused["method"] = "no gates need it. To test a class with no parameters, give it as the source"
    if not any(each.gates for each in candidates):
        unused["same_weights"] = "no gates are tested"
    for name, reason in unused.items():
        if given[name]:
            raise ValueError(f"{name} would have no effect, since {reason}")


def unseen_source(
    candidates: list[Candidate], model: str, data: str | Path | None, length: int, column: str | None
) -> Source:
    """The data, without the test text that any of the candidates was trained on."""
    run_column = candidates[0].settings_in(storage.TRAINED_ON_FILE).get("column")
    try:
        source = backbones.load_source(model, data, length, column=column or run_column)
    except ValueError:
        if column or not run_column:
            raise
        source = backbones.load_source(model, data, length)  # other data need not have the run's column
    if not isinstance(source, Corpus):
        return source
    for each in candidates:
        run = each.settings_in(storage.RESULT_FILE)
        if not run.get("data") or each.file(storage.TRAINED_ON_FILE).exists():
            continue
        if Corpus(source.data, source.tokenizer, run["length"], column=column).describe() != run["data"]:
            raise ValueError(
                f"{each.gates} was trained on other data than {data}, and does not say which text that held. "
                "Repeat its train command, which adds that and trains nothing."
            )
    if trained_on := set().union(*(training.trained_on(each.gates) for each in candidates)):
        source.leave_out(trained_on)
    return source


def usual_top_ks(handle: "sas.Handle", length: int) -> list[int]:
    if budget_tokens(handle.top_k, handle.block_size) < length:
        return [handle.top_k]
    tight = max(1 + handle.pinned, length // TIGHT_SHARE // handle.block_size - 1)
    return [tight, handle.top_k] if budget_tokens(tight, handle.block_size) < length else [handle.top_k]


def heading(measure: str, evaluation: Evaluation, top_ks: list[int], handle: "sas.Handle") -> str:
    result = next(iter(evaluation.values()))
    opening = f"{measure.capitalize()} on {report.sequences(result)}"
    if measure == "lookups":
        return f"{opening}: each layer's attention on a distant fact, while the model repeats that fact."
    lines = [f"{opening}, with blocks of {handle.block_size} tokens and top_k {', '.join(map(str, top_ks))}."]
    if handle.dense_layers:
        lines.append(f"Every method keeps these layers dense: {report.listed(handle.dense_layers)}.")
    generated = result.cap if measure == "generation" else 0
    lines += [
        f"At top_k {top_k} every block is read, which is dense attention: a smaller top_k or block size is sparse."
        for top_k in top_ks
        if budget_tokens(top_k, handle.block_size) >= max(result.tokens) + generated
    ]
    if measure == "tradeoff":
        lines.append("Keys read and time are for a token at the end of a sequence. The dense row's time is stock's.")
    return "\n".join(lines)
