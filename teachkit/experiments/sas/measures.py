"""Held-out measurements of a sparsified model. Each runs hard Top-K or dense attention, and never the gates."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import mean
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from teachkit.experiments.sas import needles
from teachkit.experiments.sas.corpus import Batch, Corpus, Source, encode, render
from teachkit.experiments.sas.losses import held_out_losses
from teachkit.experiments.sas.recipes import budget_tokens
from teachkit.experiments.sas.results import Coverage, Generation, Losses, Result, Tradeoff
from teachkit.sas.ablations import as_mask
from teachkit.sas.attention import attention_weights
from teachkit.sas.baselines import in_blocks, peak_attention
from teachkit.sas.gates import select

if TYPE_CHECKING:
    from teachkit.sas import Handle

# Each measure's usual number of sequences.
SIZES = {"tradeoff": 32, "loss": 32, "needles": 8, "lookups": 4, "coverage": 8, "generation": 8}
CAP = 96  # generated tokens
PROMPTS_AT_ONCE = 16
LAST_QUERIES = slice(-64, None)  # coverage counts these, which have the most blocks to choose from


def prepare(
    measure: str, source: Source, size: int, cap: int = CAP, by_passage: bool = False, needle_texts: int | None = None
) -> Callable[["Handle"], Result]:
    """A measure with its sequences, ready for any number of methods.

    The sequences have exactly the source's length. With `by_passage`, each is one passage, and may be shorter.
    """
    if measure in ("loss", "coverage"):
        sequences = source.held_out("test", size) if by_passage else source.full_sequences(size)
        return partial(loss if measure == "loss" else coverage, sequences=sequences)
    if not isinstance(source, Corpus):
        raise ValueError(f"measure {measure!r} needs a model with a tokenizer, and text")
    if measure == "tradeoff":
        quizzes = None
        with suppress(needles.TooShortError):
            quizzes = needles.quizzes(source, needle_texts or min(size, SIZES["needles"]))
        return partial(tradeoff, sequences=source.full_sequences(size), quizzes=quizzes)
    if measure == "needles":
        return partial(needles.find_needles, tests=needles.quizzes(source, size))
    if measure == "lookups":
        return partial(needles.find_lookups, tests=needles.quizzes(source, size, "validation"))
    chats = [each for each in source.documents["test"] if not isinstance(each, str)][:size]
    if chats:
        questions = [chat[:-1] if chat[-1]["role"] == "assistant" and chat[:-1] else chat for chat in chats]
        prompts = [encode(source.tokenizer, render(source.tokenizer, each, as_prompt=True)) for each in questions]
    else:
        prompts = [each.tokens for each in source.full_sequences(size)]
    return partial(generation, tokenizer=source.tokenizer, prompts=prompts, cap=cap, one_line=not chats)


def loss(handle: "Handle", sequences: list[Batch]) -> Losses:
    losses, accuracies = held_out_losses(handle.model, sequences)
    return Losses(rounded(losses), rounded(accuracies), [len(each.tokens) for each in sequences])


def tradeoff(handle: "Handle", sequences: list[Batch], quizzes: list[needles.Quiz] | None) -> Tradeoff:
    return Tradeoff(
        **vars(loss(handle, sequences)),
        needles=needles.find_needles(handle, quizzes) if quizzes else None,
        keys_read=keys_read(handle, len(sequences[0].tokens)),
    )


def keys_read(handle: "Handle", length: int) -> float:
    """The keys that the last token reads, as a share of all those in the full-attention layers."""
    in_sparse_layer = min(1, budget_tokens(handle.top_k, handle.block_size) / length)
    shares = [1 if layer in handle.dense_layers else in_sparse_layer for layer in handle.layers]
    return 1 if handle.mode == "dense" else round(mean(shares), 4)


def generation(handle: "Handle", tokenizer: Any, prompts: list[Tensor], cap: int, one_line: bool) -> Generation:
    """How many tokens greedy decoding writes after a dense prefill. With `one_line`, a newline ends the output."""
    end = tokenizer.eos_token_id
    stop = {"stop_strings": ["\n"], "tokenizer": tokenizer} if one_line else {}
    lengths = []
    for start in range(0, len(prompts), PROMPTS_AT_ONCE):
        batch = prompts[start : start + PROMPTS_AT_ONCE]
        padded = pad_sequence(batch, batch_first=True, padding_value=-1, padding_side="left").to(handle.model.device)
        with handle.using(mode="dense" if handle.mode == "dense" else "decode"):
            output = handle.model.generate(
                padded.clamp(min=0),
                attention_mask=padded >= 0,
                max_new_tokens=cap,
                do_sample=False,
                eos_token_id=end,
                pad_token_id=end,
                **stop,
            )
        written = output[:, padded.shape[1] :]  # [batch, up to cap]
        lengths += (written != end).cumprod(1).sum(1).tolist()
    return Generation(lengths, cap, [len(prompt) for prompt in prompts])


class Choice(NamedTuple):
    """What one layer reads for the last queries of a sequence. The masks are [1, kv_heads, queries, blocks]."""

    mass: float
    value_mass: float
    read: Tensor  # the earlier blocks that the layer reads
    best: Tensor  # those that the oracle would read
    earlier: Tensor  # all that it could choose from


def choice_of(layer: Any, handle: "Handle") -> Choice:
    q = layer.q[:, :, LAST_QUERIES]
    history = layer.history[LAST_QUERIES]
    peaks = peak_attention(q, layer.k, handle.block_size)  # [1, kv_heads, queries, blocks]
    read = as_mask(layer.blocks[:, :, LAST_QUERIES], history, peaks).bool()  # with the query's own block
    best = as_mask(select(peaks, history, handle.top_k, handle.pinned), history, peaks).bool()
    earlier = torch.arange(peaks.shape[-1], device=q.device) < history[:, None]

    def share_read(weights: Tensor) -> float:
        by_block = in_blocks(weights, handle.block_size).sum(-1)  # [1, kv_heads, group, queries, blocks]
        return float(((by_block * read[:, :, None]).sum(-1) / by_block.sum(-1)).mean())

    weights = attention_weights(q, layer.k)  # [1, kv_heads, group, queries, time]
    value_norms = layer.v.float().norm(dim=-1)[:, :, None, None]  # [1, kv_heads, 1, 1, time]
    mass = share_read(weights)
    value_mass = share_read(weights * value_norms)
    return Choice(mass, value_mass, read & earlier, best & earlier, earlier.expand_as(read))


def choices_of(handle: "Handle", sequence: Batch) -> list[Choice]:
    choices: list[Choice] = []

    def observe(layer: Any) -> None:
        if layer.layer in handle.sparse_layers:
            choices.append(choice_of(layer, handle))

    with handle.using(observe, mode="sparse"):
        handle.model.base_model(input_ids=sequence.tokens[None].to(handle.model.device), use_cache=False)
    return choices


@torch.no_grad()
def coverage(handle: "Handle", sequences: list[Batch]) -> Coverage:
    """What the sparse layers read."""
    if handle.method.attention:
        raise ValueError(f"coverage is counted in whole blocks, and method {handle.method.key!r} reads a part of one")
    masses = []
    counts = []
    for sequence in sequences:
        layers = choices_of(handle, sequence)
        union = torch.stack([layer.read for layer in layers]).any(0)
        oracle_union = torch.stack([layer.best for layer in layers]).any(0)
        masses.append([[layer.mass, layer.value_mass] for layer in layers])
        counts.append([int(mask.sum()) for mask in (union & oracle_union, union, oracle_union, layers[0].earlier)])
    mass, value_mass = torch.tensor(masses).unbind(-1)  # each [sequences, layers]
    shared, read, best, earlier = torch.tensor(counts).unbind(-1)  # each [sequences]
    return Coverage(
        mass=rounded(mass.mean(0)),
        value_mass=rounded(value_mass.mean(0)),
        recall=ratio(shared, best),
        union=ratio(read, earlier),
        oracle_union=ratio(best, earlier),
        mass_by_sequence=rounded(mass.mean(1)),
        recall_by_sequence=rounded(shared / best.clamp(min=1)),
        tokens=[len(sequence.tokens) for sequence in sequences],
    )


def ratio(part: Tensor, whole: Tensor) -> float:
    return round(int(part.sum()) / max(int(whole.sum()), 1), 4)


def rounded(values: Tensor) -> list[float]:
    return values.double().round(decimals=4).tolist()
