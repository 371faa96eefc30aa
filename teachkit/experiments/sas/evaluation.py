"""Held-out measurements of a sparsified model. Each runs hard Top-K or dense attention, and never the gates."""

from itertools import product
from pathlib import Path
from typing import Any

import torch

from teachkit import checks, sas
from teachkit.data import generator
from teachkit.experiments import folders, records
from teachkit.experiments.sas import analysis, backbones
from teachkit.experiments.sas.corpus import IGNORED, Batch, Corpus, Source
from teachkit.experiments.sas.recipes import OURS, RECALL, RECALL_MODEL
from teachkit.sas.hf import files

BASELINES: dict[str, dict[str, Any]] = {
    "window": {"method": "window", "pinned": False},
    "streaming": {"method": "streaming", "pinned": False},
    "first-and-window": {"method": "window", "pinned": True},
    "quest": {"method": "quest", "pinned": True},
    "oracle": {"method": "oracle", "pinned": True},
}
NEEDLE, QUESTION = "\nThe secret number is {}.\n", "\nAs was said above, the secret number is"
DEPTHS = (0.1, 0.5, 0.9)


def rounded(values: torch.Tensor) -> list[float]:
    return values.double().round(decimals=4).tolist()


def loss(handle: "sas.Handle", source: Source, size: int) -> dict[str, list[float]]:
    """Each sequence's own, so that two methods can be compared pair by pair."""
    losses, accuracies = backbones.held_out_losses(handle.model, source.held_out("test", size))
    return {"losses": rounded(losses), "accuracies": rounded(accuracies)}


def coverage(handle: "sas.Handle", source: Source, size: int) -> dict[str, Any]:
    return analysis.coverage(handle, [each.tokens for each in source.held_out("test", size)])


def needles(handle: "sas.Handle", source: Source, size: int) -> dict[str, Any]:
    """A five-digit number is hidden in held-out text, and asked for at the end. Each digit must be the likeliest."""
    corpus = text_of(source, "needles")
    found: dict[str, dict[str, float]] = {}

    def encode(text: str) -> torch.Tensor:
        return torch.tensor(corpus.tokenizer(text, add_special_tokens=False)["input_ids"])

    for length, depth in product((corpus.length // 4, corpus.length // 2, corpus.length), DEPTHS):
        examples = []
        for trial, text in enumerate(corpus.held_out("test", size)):
            number = int(torch.randint(10_000, 100_000, (), generator=generator(length, "test", trial)))
            needle, question, answer = encode(NEEDLE.format(number)), encode(QUESTION), encode(f" {number}")
            haystack = text.tokens[: max(2, length - len(needle) - len(question) - len(answer))]
            at = max(1, int(depth * len(haystack)))
            tokens = torch.cat([haystack[:at], needle, haystack[at:], question, answer])
            examples.append(
                Batch(tokens[:-1], torch.cat([torch.full([len(tokens) - 1 - len(answer)], IGNORED), answer]))
            )
        right = backbones.held_out_losses(handle.model, examples)[1] == 1
        found.setdefault(str(length), {})[str(depth)] = float(right.float().mean())
    return {"found": found}


def generation(handle: "sas.Handle", source: Source, size: int, cap: int = 96) -> dict[str, Any]:
    """Greedy, after a dense prefill. A chat is answered; text goes on from its first quarter to the end of a line."""
    corpus, lengths = text_of(source, "generation"), []
    tokenizer, passages = corpus.tokenizer, corpus.passages["test"][:size]
    for at in range(0, len(passages), 16):
        batch = passages[at : at + 16]
        prompts = [
            corpus.encode(each)[: corpus.length // 4]
            if isinstance(each, str)
            else corpus.encode(each[:-1] or each, prompt=True)
            for each in batch
        ]
        ids = torch.nn.utils.rnn.pad_sequence(prompts, True, -1, "left").to(handle.model.device)
        stop = {"stop_strings": ["\n"], "tokenizer": tokenizer} if isinstance(batch[0], str) else {}
        with handle.using(mode="dense" if handle.mode == "dense" else "decode"):
            out = handle.model.generate(
                ids.clamp(min=0),
                attention_mask=ids >= 0,
                max_new_tokens=cap,
                do_sample=False,
                eos_token_id=tokenizer.eos_token_id,
                pad_token_id=tokenizer.eos_token_id,
                **stop,
            )
        lengths += (out[:, ids.shape[1] :] != tokenizer.eos_token_id).cumprod(1).sum(1).tolist()
    return {"lengths": lengths, "cap": cap}


def text_of(source: Source, measure: str) -> Corpus:
    if not isinstance(source, Corpus):
        raise ValueError(f"measure {measure!r} needs a model with a tokenizer, and text")
    return source


MEASURES = {"loss": loss, "needles": needles, "coverage": coverage, "generation": generation}


def is_sas(source: str | Path) -> bool:
    return source in BASELINES or files.holds_gates(source)


def backbone_of(source: str | Path) -> str:
    """Gates bring their backbone's name, and a baseline takes SmolLM2."""
    if source in BASELINES:
        return OURS.model
    description = files.read(source)[1]
    return str(Path(source) / files.BACKBONE) if description["joint"] else description["backbone"]["name"]


def open_handle(
    source: str | Path,
    model: str | None = None,
    precision: str = "float32",
    device: str = "cpu",
    block_size: int | None = None,
) -> "sas.Handle":
    """A baseline gets the budget of our recipe."""
    checks.device(device)
    checks.one_of(("float32", "bfloat16"), precision=precision)
    checks.at_least(1, block_size=block_size, or_none=True)
    backbone = backbones.load_model(model or backbone_of(source), precision, device)
    if source in BASELINES:
        like = RECALL if model == RECALL_MODEL else OURS
        return sas.sparsify(backbone, block_size or like.block_size, like.top_k, **BASELINES[str(source)])
    return sas.sparsify(backbone, block_size, gates=source)


def evaluate(
    source: str | Path,
    data: str | Path | None = None,
    measure: str = "loss",
    top_k: list[int] | None = None,
    length: int | None = None,
    size: int | None = None,
    cap: int | None = None,
    model: str | None = None,
    **options: Any,
) -> dict[str, dict[str, Any]]:
    """One measure of gates or a baseline at each `top_k`, and of the dense model. `options` go to `open_handle`."""
    checks.one_of(MEASURES, measure=measure)
    checks.at_least(1, size=size, cap=cap, or_none=True)
    checks.at_least(16, length=length, or_none=True)
    for budget in top_k or ():
        checks.at_least(1, top_k=budget)
    model, result = model or backbone_of(source), Path(source) / folders.RESULT
    usual = (RECALL if model == RECALL_MODEL else OURS).length
    length = length or (records.load(result)["settings"]["length"] if result.exists() else usual)
    examples = backbones.load_source(model, data, length)
    handle = open_handle(source, model, **options)
    settings: dict[str, dict[str, Any]] = {f"top_k {k}": {"top_k": k} for k in top_k or [handle.top_k]}
    results, extra = {}, {"cap": cap} if cap and measure == "generation" else {}
    for label, changes in (settings | ({} if measure == "coverage" else {"dense": {"mode": "dense"}})).items():
        with handle.using(**changes):
            results[label] = MEASURES[measure](handle, examples, size or (32 if measure == "loss" else 8), **extra)
    return results
