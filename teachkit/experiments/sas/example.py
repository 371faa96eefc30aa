"""One text through a model: where dense attention goes, what each selector reads, and what the model then writes."""

import base64
import lzma
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from teachkit import sas
from teachkit.experiments import records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sas import backbones
from teachkit.experiments.sas.recipes import SMOLLM2
from teachkit.experiments.study import Job, Measurement

NAME = "sas-example"
GATES = {"distillation": "smollm2-135m-distilled", "sas": "smollm2-135m"}
BLOCK_SIZE = 16
TOP_K = 2  # the first block, which is pinned, and one free block
SINK_LAYERS = range(3, 11)  # in which SmolLM2 has attention sinks all through a text
SINK_NORM = 0.3  # a sink's value is shorter than this share of the median
MAPPED_LAYERS = (0, 5, 20)  # whose attention weights and scores are kept
GROUP = 3  # heads that share one choice of blocks
ROOT = 5  # a weight is kept as 255 times its fifth root, which rounds 1 by up to 1% and 0.001 by up to 4%
SCORE_STEP = 0.1  # to which scores are rounded
MOST_TOKENS = 640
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


@dataclass(frozen=True)
class Predictions:
    """What the model does at each token but the last."""

    odds: list[float]  # the probability that it gives to the true next token
    guess: list[str]  # the next token that it thinks most likely

    @property
    def loss(self) -> float:
        return -np.log(np.maximum(self.odds, 5e-5)).mean()  # the odds are rounded


@dataclass(frozen=True)
class Example:
    pieces: list[str]  # the text of each token
    methods: dict[str, Predictions]  # for "dense", and then for each selector
    blocks: np.ndarray  # what each selector reads, with -1 for none: [selectors, layers, kv_heads, queries, top_k]
    sinks: np.ndarray  # whether a token is a sink in the dense model, [layers, kv_heads, tokens]
    codes: np.ndarray  # the dense model's attention weights, as bytes: [mapped, heads, queries, keys]
    steps: np.ndarray  # the last selector's scores there, in SCORE_STEPs: [mapped, kv_heads, queries, blocks]
    mapped: Sequence[int] = MAPPED_LAYERS
    model: str = "SmolLM2-135M"
    block_size: int = BLOCK_SIZE
    top_k: int = TOP_K

    @property
    def selectors(self) -> list[str]:
        return list(self.methods)[1:]

    def read_by(self, method: str) -> np.ndarray:
        return self.blocks[self.selectors.index(method)]

    def attention(self, layer: int, head: int, token: int) -> np.ndarray:
        """One query's weights, [token + 1]."""
        weights = (self.codes[self.mapped.index(layer), head, token, : token + 1] / 255) ** ROOT
        return weights / weights.sum()

    def scores(self, layer: int, group: int, token: int) -> np.ndarray:
        """One query's scores for the blocks of its history."""
        return SCORE_STEP * self.steps[self.mapped.index(layer), group, token, : token // self.block_size]


@cache
def language_model() -> Any:
    return backbones.load_model(SMOLLM2)


@cache
def tokenizer() -> Any:
    return backbones.load_part("Tokenizer", SMOLLM2)


def sparsified(method: str) -> AbstractContextManager["sas.Handle"]:
    return backbones.sparsified(language_model(), top_k=TOP_K, gates=GATES[method], dense_layers=())


def is_sink(v: Tensor) -> Tensor:
    """Whether each token's value is nearly empty, beside the others of its head: [..., time, dim] -> [..., time]."""
    norms = v.norm(dim=-1)
    return norms < SINK_NORM * norms.median(-1, keepdim=True).values


def encode(text: str, tokenizer: Any) -> tuple[Tensor, list[str]]:
    """The tokens [1, time], and the text of each. A character that takes several tokens goes with the first."""
    encoded = tokenizer(text, return_offsets_mapping=True, truncation=True, max_length=MOST_TOKENS + 1)
    ends = list(accumulate((end for _, end in encoded["offset_mapping"]), max))  # an added token's end is 0
    if len(ends) > MOST_TOKENS:
        fits = len(text[: ends[MOST_TOKENS - 1]].split())
        raise ValueError(f"This text is too long. The first {fits:,} words of it would fit ({MOST_TOKENS} tokens).")
    if len(ends) < 2:
        raise ValueError("This text is too short: it needs two words or more.")
    pieces = [text[start:end] for start, end in pairwise([0, *ends])]
    return torch.tensor([encoded["input_ids"]]), pieces


@torch.no_grad()
def predict(model: Any, tokenizer: Any, tokens: Tensor) -> Predictions:
    tokens = tokens.to(model.device)
    probabilities = model(tokens[:, :-1], use_cache=False).logits[0].float().softmax(-1)  # [queries, vocabulary]
    of_the_truth = probabilities.gather(-1, tokens[0, 1:, None])[:, 0].cpu()
    guesses = tokenizer.batch_decode(probabilities.argmax(-1)[:, None])
    return Predictions(of_the_truth.double().round(decimals=4).tolist(), guesses)


def run(handle: "sas.Handle", tokenizer: Any, text: str, name: str, mapped: Sequence[int]) -> Example:
    """One dense pass, and one with the handle's selectors, which get this `name`."""
    tokens, pieces = encode(text, tokenizer)
    blocks = []
    config = handle.model.config
    sinks = torch.zeros(config.num_hidden_layers, config.num_key_value_heads, len(pieces) - 1, dtype=torch.bool)
    codes = []
    steps = []

    def note_dense(layer: Any) -> None:
        sinks[layer.layer] = is_sink(layer.v[0])
        if layer.layer in mapped:
            codes.append((255 * layer.weights()[0] ** (1 / ROOT)).round().to(torch.uint8))
            steps.append((layer.scores()[0] / SCORE_STEP).round().to(torch.int16))

    def note_sparse(layer: Any) -> None:
        if layer.layer in handle.sparse_layers:
            blocks.append(layer.blocks[0].sort().values.to(torch.int16))

    with handle.using(note_dense, mode="dense"):
        methods = {"dense": predict(handle.model, tokenizer, tokens)}
    with handle.using(note_sparse, mode="sparse"):
        methods[name] = predict(handle.model, tokenizer, tokens)
    noted = {"blocks": [torch.stack(blocks)], "sinks": list(sinks), "codes": codes, "steps": steps}
    arrays: dict[str, Any] = {key: torch.stack(each).cpu().numpy() for key, each in noted.items()}
    model = handle.model.name_or_path.split("/")[-1] or "your model"
    return Example(
        pieces, methods, **arrays, mapped=mapped, model=model, block_size=handle.block_size, top_k=handle.top_k
    )


def with_both(text: str = TEXT) -> Example:
    """SmolLM2 with distillation's selectors, and with SAS's."""
    examples = []
    for method in GATES:
        with sparsified(method) as handle:
            examples.append(run(handle, tokenizer(), text, method, MAPPED_LAYERS))
    first, last = examples
    return replace(last, methods=first.methods | last.methods, blocks=np.concatenate([first.blocks, last.blocks]))


def pack(array: np.ndarray) -> Stored:
    """An array of small whole numbers as text, so that a record can hold a large one."""
    data = base64.b85encode(lzma.compress(array.tobytes())).decode()
    return {"dtype": str(array.dtype), "shape": list(array.shape), "lzma_base85": data}


def unpack(stored: Stored) -> np.ndarray:
    data = lzma.decompress(base64.b85decode(stored["lzma_base85"]))
    return np.frombuffer(data, stored["dtype"]).reshape(stored["shape"])


def measure(job: Job) -> Stored:
    """The example's record. The model is small, and runs on the CPU."""
    example = with_both()
    methods = {method: vars(each) for method, each in example.methods.items()}
    arrays = {name: pack(each) for name, each in vars(example).items() if isinstance(each, np.ndarray)}
    settings = {"model": SMOLLM2, "block_size": BLOCK_SIZE, "top_k": TOP_K}
    return records.make(NAME, settings, {"pieces": example.pieces, "methods": methods, "arrays": arrays})


@cache
def recorded() -> Example:
    values = records.load(NAME)["values"]
    methods = {method: Predictions(**each) for method, each in values["methods"].items()}
    arrays: dict[str, Any] = {name: unpack(each) for name, each in values["arrays"].items()}
    return Example(values["pieces"], methods, **arrays)


def table(stored: Stored) -> str:
    """The loss on the whole text."""
    methods = stored["values"]["methods"]
    rows = [[method, f"{Predictions(each['odds'], each['guess']).loss:.2f}"] for method, each in methods.items()]
    return markdown(["method", "loss on the text (nats)"], rows)


STUDY = Measurement("What each selector reads of the lessons' story, and what the model then writes", measure, table)
