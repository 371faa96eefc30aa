"""One text through SmolLM2: the blocks that each method reads, what it predicts, and what it writes next."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from teachkit import sas
from teachkit.experiments import records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sas import backbones
from teachkit.experiments.sas.packing import pack, unpack
from teachkit.experiments.sas.recipes import SMOLLM2
from teachkit.experiments.study import Job, Measurement

DENSE = "dense"
METHODS: dict[str, dict[str, Any]] = {  # the arguments of `sparsify`. Every method always reads the first block.
    "SAS": {"gates": "smollm2-135m"},
    "distilled": {"gates": "smollm2-135m-distilled"},
    "Quest": {"method": "quest", "pinned": True},
    "oracle": {"method": "oracle", "pinned": True},
}
LABELS = {DENSE: "dense", "SAS": "SAS", "distilled": "distillation", "Quest": "Quest", "oracle": "oracle"}
BLOCK_SIZE = 16
TOP_K = 4
TOP_KS = (2, 4, 8)
MOST_TOKENS = 640
MOST_CHARACTERS = 20_000
NEW_TOKENS = 14  # in a continuation
TEXT = (
    "The observatory stood on a ridge above the town of Quillon, and its keeper was a retired surveyor named Odalys "
    "Brennan. She had come for one winter and stayed for nineteen. Every evening she wound the clock drive, wiped the "
    "dew from the mirror, and wrote the weather in a green ledger. "
    "Visitors were rare, because the road washed out each "
    "spring and nobody could agree whose job it was to mend it. The key to the dome was kept in a tin marked 7341, on "
    "the shelf behind the stove. In summer, the school sent up a cart of children, who looked at the moon for a minute "
    "each and then wanted to know where the goats slept. In autumn the fog filled the valley like milk in a bowl, and "
    "the ridge became an island. Those were the best nights, "
    "with the lamps of the town put out and the air quite still. "
    "One such night a student arrived on foot, soaked to the knees, "
    "with a letter from the university. He had been told "
    "to ask for the keeper, Odalys Brennan, and to take the key from the tin marked 7341."
)
PROMPTS = {"before the number": TEXT[: TEXT.rindex(" 7341")], "before the surname": TEXT[: TEXT.rindex(" Brennan")]}


@dataclass(frozen=True)
class Predictions:
    """What one method does at each token but the last."""

    odds: list[float]  # the probability that it gives to the true next token
    guess: list[str]  # the next token that it thinks most likely
    blocks: np.ndarray | None = None  # [layers, kv_heads, tokens, top_k], with -1 in empty slots. None if dense.


@dataclass(frozen=True)
class Example:
    pieces: list[str]  # the text of each token
    methods: dict[str, Predictions]


@dataclass(frozen=True)
class Continuation:
    ending: str  # the key of its prompt
    method: str
    top_k: int | None
    pieces: list[str]


@cache
def language_model() -> Any:
    return backbones.load_model(SMOLLM2)


@cache
def tokenizer() -> Any:
    return backbones.load_part("Tokenizer", SMOLLM2)


def encode(text: str) -> tuple[Tensor, list[str]]:
    """The tokens [1, time], and the text of each. A character that takes several tokens goes with the first."""
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"the text may have {MOST_TOKENS} tokens at most, got {len(text):,} characters")
    encoded = tokenizer()(text, return_offsets_mapping=True, verbose=False)
    ends = [end for _, end in encoded["offset_mapping"]]
    if not 2 <= len(ends) <= MOST_TOKENS:
        raise ValueError(f"the text must have from 2 to {MOST_TOKENS} tokens, got {len(ends)}")
    pieces = [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    return torch.tensor([encoded["input_ids"]]), pieces


@contextmanager
def sparsified(method: str, top_k: int) -> Iterator["sas.Handle"]:
    handle = sas.sparsify(language_model(), BLOCK_SIZE, top_k, **METHODS[method])
    try:
        yield handle
    finally:
        handle.remove()


@torch.no_grad()
def predict(tokens: Tensor) -> tuple[list[float], list[str]]:
    probabilities = language_model()(tokens[:, :-1], use_cache=False).logits[0].softmax(-1)  # [time - 1, vocabulary]
    of_the_truth = probabilities.gather(-1, tokens[0, 1:, None])[:, 0]
    guesses = tokenizer().batch_decode(probabilities.argmax(-1)[:, None])
    return of_the_truth.double().round(decimals=4).tolist(), guesses


def predict_sparsely(tokens: Tensor, method: str) -> Predictions:
    blocks = []
    with sparsified(method, TOP_K) as handle, handle.using(lambda layer: blocks.append(layer.blocks[0])):
        odds, guesses = predict(tokens)
    return Predictions(odds, guesses, torch.stack(blocks).sort().values.to(torch.int8).numpy())


def what_is_read(text: str = TEXT) -> Example:
    """Each method reads TOP_K blocks in every layer."""
    tokens, pieces = encode(text)
    dense = Predictions(*predict(tokens))
    return Example(pieces, {DENSE: dense} | {method: predict_sparsely(tokens, method) for method in METHODS})


def continuation(prompt: str, method: str, top_k: int | None) -> list[str]:
    """The text of each token that the model writes after the prompt, if it always takes the most likely one."""
    tokens, _ = encode(prompt)

    def write() -> list[int]:
        options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "pad_token_id": tokenizer().eos_token_id}
        written = language_model().generate(tokens, attention_mask=torch.ones_like(tokens), **options)
        return written[0, tokens.shape[1] :].tolist()

    if method == DENSE or top_k is None:
        written = write()
    else:
        with sparsified(method, top_k):
            written = write()
    text = tokenizer().decode(written)
    ends = [len(tokenizer().decode(written[:count])) for count in range(1, len(written) + 1)]
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def measure(job: Job) -> Stored:
    """The example's record. The model is small, and runs on the CPU."""
    example = what_is_read()
    methods = {}
    for method, each in example.methods.items():
        blocks = {} if each.blocks is None else {"blocks": pack(each.blocks)}
        methods[method] = {"odds": each.odds, "guess": each.guess, **blocks}
    writers = [(DENSE, None), *((method, top_k) for method in METHODS for top_k in TOP_KS)]
    continuations = [
        asdict(Continuation(ending, method, top_k, continuation(prompt, method, top_k)))
        for ending, prompt in PROMPTS.items()
        for method, top_k in writers
    ]
    settings = {"model": SMOLLM2, "block_size": BLOCK_SIZE, "top_k": TOP_K}
    values = {"pieces": example.pieces, "methods": methods, "continuations": continuations}
    return records.make("sas-example", settings, values)


@cache
def recorded() -> Example:
    values = records.load("sas-example")["values"]
    methods = {
        method: Predictions(each["odds"], each["guess"], unpack(each["blocks"]) if "blocks" in each else None)
        for method, each in values["methods"].items()
    }
    return Example(values["pieces"], methods)


@cache
def recorded_continuations() -> list[Continuation]:
    return [Continuation(**each) for each in records.load("sas-example")["values"]["continuations"]]


def table(stored: Stored) -> str:
    """Each method's probability for the last few tokens of the text."""
    values = stored["values"]
    last = 6
    header = ["probability of", *(repr(piece) for piece in values["pieces"][-last:])]
    rows = [
        [LABELS[method], *(f"{odds:.0%}" for odds in each["odds"][-last:])]
        for method, each in values["methods"].items()
    ]
    return markdown(header, rows)


STUDY = Measurement("What each method reads of one text, and what it writes next", measure, table)
