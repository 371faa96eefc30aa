"""Held-out measurements of a sparsified model. Each runs hard Top-K or dense attention, and never the gates."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import mean
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from teachkit import sas
from teachkit.data import generator
from teachkit.experiments.sas.corpus import IGNORED, Batch, Corpus, Recall, Source, encode, render
from teachkit.experiments.sas.losses import held_out_losses, token_losses
from teachkit.experiments.sas.recipes import budget_tokens
from teachkit.experiments.sas.results import Coverage, Generation, Lookups, Losses, Needles, Result, Tradeoff
from teachkit.sas.ablations import as_mask
from teachkit.sas.attention import attention_weights
from teachkit.sas.baselines import in_blocks, peak_attention
from teachkit.sas.gates import select

# Each measure's usual number of sequences.
SIZES = {"tradeoff": 32, "loss": 32, "needles": 8, "lookups": 4, "coverage": 8, "generation": 8}
CAP = 96  # generated tokens
PROMPTS_AT_ONCE = 16
LAST_QUERIES = slice(-64, None)  # coverage counts these, which have the most blocks to choose from

Seen = TypeVar("Seen")


def prepare(
    measure: str, source: Source, size: int, cap: int = CAP, by_passage: bool = False, needle_texts: int | None = None
) -> Callable[["sas.Handle"], Result]:
    """A measure with its sequences, ready for any number of methods.

    The sequences have exactly the source's length. With `by_passage`, each is one passage, and may be shorter.
    """
    if measure in ("loss", "coverage"):
        if by_passage or isinstance(source, Recall):
            sequences = source.held_out("test", size)
        else:
            sequences = source.full_sequences(size)
        return partial(loss if measure == "loss" else coverage, sequences=sequences)
    if isinstance(source, Recall):
        raise ValueError(f"measure {measure!r} needs a model with a tokenizer, and text")
    if measure == "tradeoff":
        tests = []
        with suppress(TooShortError):
            tests = quizzes(source, needle_texts or min(size, SIZES["needles"]))
        return partial(tradeoff, sequences=source.full_sequences(size), tests=tests)
    if measure == "needles":
        return partial(find_needles, tests=quizzes(source, size))
    if measure == "lookups":
        return partial(find_lookups, tests=quizzes(source, size, "validation"))
    chats = [each for each in source.documents["test"] if not isinstance(each, str)][:size]
    if chats:
        questions = [chat[:-1] if chat[-1]["role"] == "assistant" and chat[:-1] else chat for chat in chats]
        prompts = [encode(source.tokenizer, render(source.tokenizer, each, as_prompt=True)) for each in questions]
    else:
        prompts = [each.tokens for each in source.full_sequences(size)]
    return partial(generation, tokenizer=source.tokenizer, prompts=prompts, cap=cap, one_line=not chats)


def loss(handle: "sas.Handle", sequences: list[Batch]) -> Losses:
    losses, accuracies = held_out_losses(handle.model, sequences)
    return Losses(rounded(losses), rounded(accuracies), tokens=[len(each.tokens) for each in sequences])


class Wording(NamedTuple):
    needle: str
    question: str
    subjects: tuple[str, ...]  # every text gets one needle about each


WORDINGS = {  # they share no sentence, so layers that are chosen on one are fairly tested on the other
    "test": Wording(
        "\nThe {subject} is {number}.\n",
        "\nAs was said above, the {subject} is",
        (
            "secret number",
            "password of the safe",
            "winning lottery ticket",
            "postcode of the lighthouse",
            "serial number of the violin",
            "population of the island",
            "price of the painting",
            "key to the garden gate",
        ),
    ),
    "validation": Wording(
        "\n{subject} was marked {number}.\n",
        "\nRemember that {subject} was marked",
        ("Mira's locker", "Osgood's parcel", "Yuki's badge", "Pablo's invoice", "Ingrid's cabin", "Tariq's file"),
    ),
}


class TooShortError(ValueError):
    """The text has no room for the needles."""


class Quiz(NamedTuple):
    """A text with needles at even depths, and then a question about each. Needles are counted from its start."""

    example: Batch  # only the answers are labelled
    hidden: Tensor  # [time]: the needle that each token is a part of, or -1
    asked: Tensor  # [time]: the needle that each label is a part of the answer to, or -1


def quizzes(corpus: Corpus, size: int, split: str = "test") -> list[Quiz]:
    return [
        hide(corpus.tokenizer, text.tokens, WORDINGS[split], generator(corpus.length, split, index))
        for index, text in enumerate(corpus.full_sequences(size, split))
    ]


def hide(tokenizer: Any, haystack: Tensor, wording: Wording, random: torch.Generator) -> Quiz:
    """A quiz that is as long as the haystack."""
    subjects = [wording.subjects[index] for index in torch.randperm(len(wording.subjects), generator=random)]
    numbers = torch.randint(10_000, 100_000, [len(subjects)], generator=random).tolist()
    needles = [
        encode(tokenizer, wording.needle.format(subject=subject, number=number))
        for subject, number in zip(subjects, numbers, strict=True)
    ]

    ending = []
    asked = []
    for index in torch.randperm(len(subjects), generator=random).tolist():
        question = encode(tokenizer, wording.question.format(subject=subjects[index]))
        answer = encode(tokenizer, f" {numbers[index]}")
        ending += [question, answer]
        asked += [-1] * len(question) + [index] * len(answer)

    room = len(haystack) + 1 - sum(map(len, needles + ending))  # the last token is only a label
    if room < 2 * len(needles):
        least = len(haystack) - room + 2 * len(needles)
        raise TooShortError(f"length must be at least {least} to hold the needles and questions, got {len(haystack)}")
    parts = []
    hidden = []
    for index, stretch in enumerate(haystack[:room].tensor_split(len(needles))):
        before, after = stretch.tensor_split([len(stretch) // 2])
        parts += [before, needles[index], after]
        hidden += [-1] * len(before) + [index] * len(needles[index]) + [-1] * len(after)

    tokens = torch.cat(parts + ending)
    asked_at = torch.tensor([-1] * (len(haystack) - len(asked)) + asked)
    hidden_at = torch.tensor(hidden + [-1] * (len(haystack) - len(hidden)))
    return Quiz(Batch(tokens[:-1], tokens[1:].masked_fill(asked_at < 0, IGNORED)), hidden_at, asked_at)


@torch.no_grad()
def find_needles(handle: "sas.Handle", tests: list[Quiz]) -> Needles:
    """A needle is found if every token of its number is the model's likeliest."""
    found = []
    for quiz in tqdm(tests, "needles", leave=False, disable=None, unit="text", delay=5):
        _, right = token_losses(handle.model, Batch.of([quiz.example], handle.model.device))
        right = right[0].cpu()  # [time]
        found.append([bool(right[quiz.asked == needle].all()) for needle in range(quiz.asked.max() + 1)])
    return Needles(found, tokens=[len(quiz.asked) for quiz in tests])


def tradeoff(handle: "sas.Handle", sequences: list[Batch], tests: list[Quiz]) -> Tradeoff:
    share = min(1, budget_tokens(handle.top_k, handle.block_size) / len(sequences[0].tokens))  # in a sparse layer
    keys_read = [1 if handle.mode == "dense" or layer in handle.dense_layers else share for layer in handle.layers]
    needles = find_needles(handle, tests) if tests else None
    return Tradeoff(**vars(loss(handle, sequences)), needles=needles, keys_read=round(mean(keys_read), 4))


@torch.no_grad()
def by_layer(handle: "sas.Handle", sequence: Batch, mode: str, observer: Callable[[Any], Seen]) -> dict[int, Seen]:
    """What the observer makes of each layer that runs in this mode, in one pass over the sequence."""
    seen = {}

    def observe(layer: Any) -> None:
        if mode == "dense" or layer.layer in handle.sparse_layers:
            seen[layer.layer] = observer(layer)

    with handle.using(observe, mode=mode):
        handle.model.base_model(input_ids=sequence.tokens[None].to(handle.model.device), use_cache=False)
    return seen


def attention_on_needles(quiz: Quiz, layer: Any) -> Tensor:
    """Each head's dense attention on a needle, while the model writes that needle's number."""
    first = int((quiz.asked >= 0).nonzero()[0])
    asked = quiz.asked[first:, None]  # [queries, 1]
    on_needle = (asked == quiz.hidden) & (asked >= 0)  # [queries, time]
    weights = attention_weights(layer.q[:, :, first:], layer.k).flatten(0, 2).cpu()  # [heads, queries, time]
    return weights[:, on_needle].sum(1) / (asked >= 0).sum()


def find_lookups(handle: "sas.Handle", tests: list[Quiz]) -> Lookups:
    """A layer has the score of its best head, since one head is enough to fetch a fact."""
    config = handle.model.config
    by_head = torch.zeros(config.num_hidden_layers, config.num_attention_heads)
    for quiz in tests:
        for layer, scores in by_layer(handle, quiz.example, "dense", partial(attention_on_needles, quiz)).items():
            by_head[layer] += scores
    return Lookups(rounded(by_head.amax(1) / len(tests)), tokens=[len(quiz.asked) for quiz in tests])


def generation(handle: "sas.Handle", tokenizer: Any, prompts: list[Tensor], cap: int, one_line: bool) -> Generation:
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
    return Generation(lengths, cap, tokens=[len(prompt) for prompt in prompts])


class Choice(NamedTuple):
    """What one layer reads for the last queries of a sequence. The masks are [1, kv_heads, queries, blocks]."""

    mass: float
    value_mass: float
    read: Tensor  # the earlier blocks that the layer reads
    best: Tensor  # those that the oracle would read
    earlier: Tensor  # all that it could choose from


def choice_of(handle: "sas.Handle", layer: Any) -> Choice:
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


def coverage(handle: "sas.Handle", sequences: list[Batch]) -> Coverage:
    """What the sparse layers read."""
    if handle.method.attention:
        raise ValueError(f"coverage is counted in whole blocks, and method {handle.method.key!r} reads a part of one")
    masses = []
    counts = []
    for sequence in sequences:
        layers = list(by_layer(handle, sequence, "sparse", partial(choice_of, handle)).values())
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
