"""Tests trained gates, a baseline or a selector class with hard Top-K, beside the dense model."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from teachkit import checks, sas
from teachkit.experiments import folders, records
from teachkit.experiments.sas import backbones, measures, report
from teachkit.experiments.sas.methods import DENSE
from teachkit.experiments.sas.recipes import LAPTOP, PRECISIONS, RECALL, RECALL_MODEL, SMOLLM2, budget_tokens
from teachkit.sas import baselines
from teachkit.sas.hf import files
from teachkit.sas.selector import Selector

Candidate = str | Path | type[Selector]  # gates, the name of a baseline, or a selector that needs no training
PINNING_IS_FIXED = ("window", "streaming", "first-and-window")
TIGHT_SHARE = 8  # where the default budget reads everything, one that reads an eighth is tested too


class Evaluation(dict[str, Any]):
    """Each method's result, by name. It prints as a table, under a line that says what was run."""

    heading = ""

    def __repr__(self) -> str:
        return f"{self.heading}\n\n{report.table_of(self, DENSE)}"

    def _repr_markdown_(self) -> str:
        return repr(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def evaluate(
    source: Candidate,
    data: str | Path | None = None,
    measure: str = "loss",
    top_k: int | Sequence[int] | None = None,
    length: int | None = None,
    size: int | None = None,
    *,
    beside: Sequence[Candidate] = (),
    method: type[Selector] | None = None,
    model: str | None = None,
    block_size: int | None = None,
    column: str | None = None,
    cap: int | None = None,
    precision: str = "float32",
    device: str = "cpu",
) -> Evaluation:
    """One measure on `size` test sequences of `length` tokens, at each `top_k`.

    Those `beside` the source get its block size and budgets. `method` is the class of gates that need one to load.
    """
    top_ks = [top_k] if isinstance(top_k, int) else list(top_k or [])
    others = [beside] if isinstance(beside, str | Path | type) else list(beside)
    checks.one_of(measures.SIZES, measure=measure)
    checks.at_least(1, size=size, cap=cap, block_size=block_size, or_none=True)
    checks.at_least(16, length=length, or_none=True)
    for each in top_ks:
        checks.at_least(1, top_k=each)

    model = model or backbone_of(source)
    length = length or usual_length(source, model)
    examples = backbones.load_source(model, data, length, column=column)
    test = measures.prepare(measure, examples, size or measures.SIZES[measure], cap or measures.CAP)
    if examples.summary:
        print(examples.summary, file=sys.stderr)

    handle = open_handle(source, model, precision, device, block_size, method=method)
    handles = [handle]
    for other in others:
        pinned = None if holds_gates(other) or other in PINNING_IS_FIXED else handle.pinned
        backbone = backbone_of(other) if holds_gates(other) and is_joint(other) else model
        handles.append(open_handle(other, backbone, precision, device, handle.block_size, pinned, method))

    top_ks = top_ks or usual_top_ks(handle, length)
    evaluation = Evaluation()
    for name, each_handle in zip(names_of([source, *others]), handles, strict=True):
        for each in top_ks:
            with each_handle.using(top_k=each):
                evaluation[name if len(top_ks) == 1 else f"{name}, top_k {each}"] = test(each_handle)
    evaluation.heading = heading(measure, evaluation, handle.block_size, top_ks)
    if measure != "coverage":
        with handle.using(mode="dense"):
            evaluation[DENSE] = test(handle)
    return evaluation


def open_handle(
    source: Candidate,
    model: str | None = None,
    precision: str = "float32",
    device: str = "cpu",
    block_size: int | None = None,
    pinned: bool | None = None,
    method: type[Selector] | None = None,
) -> "sas.Handle":
    """A freshly loaded backbone, sparsified. What is not given has the default of `sas.sparsify`."""
    checks.device(device)
    checks.one_of(PRECISIONS, precision=precision)
    backbone = backbones.load_model(model or backbone_of(source), precision, device)
    if isinstance(source, type) or source in baselines.FIXED:
        handle = sas.sparsify(backbone, block_size, method=source, pinned=pinned)
    else:
        _, description = files.read(source)
        needs_class = description["settings"]["method"].startswith("own:")
        handle = sas.sparsify(backbone, block_size, gates=source, method=method if needs_class else None)
    handle.mode = "sparse"
    return handle


def is_sas(source: str | Path) -> bool:
    return source in baselines.FIXED or files.holds_gates(source)


def holds_gates(source: Candidate) -> bool:
    return not isinstance(source, type) and source not in baselines.FIXED


def is_joint(source: Any) -> bool:
    _, description = files.read(source)
    return description["joint"]


def backbone_of(source: Any) -> str:
    """Gates bring their backbone's name, and anything else takes SmolLM2."""
    if not holds_gates(source):
        return SMOLLM2
    _, description = files.read(source)
    return str(Path(source).expanduser() / files.BACKBONE) if description["joint"] else description["backbone"]["name"]


def usual_length(source: Any, model: str) -> int:
    """The length that a run was trained at, or else that of the model's default recipe."""
    if holds_gates(source) and (result := Path(source).expanduser() / folders.RESULT).exists():
        return records.load(result)["settings"]["length"]
    return RECALL.length if model == RECALL_MODEL else LAPTOP.length


def usual_top_ks(handle: "sas.Handle", length: int) -> list[int]:
    if budget_tokens(handle.top_k, handle.block_size) < length:
        return [handle.top_k]
    tight = max(1 + handle.pinned, length // TIGHT_SHARE // handle.block_size - 1)
    return [tight, handle.top_k] if budget_tokens(tight, handle.block_size) < length else [handle.top_k]


def names_of(candidates: list[Candidate]) -> list[str]:
    """Short names, unless two would be the same."""
    names = [each.__name__ if isinstance(each, type) else Path(each).name or str(each) for each in candidates]
    return names if len({*names, DENSE}) > len(names) else [f"{number}. {name}" for number, name in enumerate(names, 1)]


def heading(measure: str, evaluation: Evaluation, block_size: int, top_ks: list[int]) -> str:
    result = next(iter(evaluation.values()))
    generated = result.cap if measure == "generation" else 0
    lines = [
        f"{measure.capitalize()} on {report.sequences(result)}, "
        f"with blocks of {block_size} tokens and top_k {', '.join(map(str, top_ks))}."
    ]
    lines += [
        f"At top_k {top_k} every block is read, which is dense attention: a smaller top_k or block size is sparse."
        for top_k in top_ks
        if budget_tokens(top_k, block_size) >= max(result.tokens) + generated
    ]
    return "\n".join(lines)
