"""SmolLM2's dense attention on one text, with the blocks that each method would choose from the same q and k."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from teachkit.experiments import records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sas import example
from teachkit.experiments.sas.example import BLOCK_SIZE, METHODS, TOP_KS
from teachkit.experiments.sas.packing import pack, unpack
from teachkit.experiments.study import Job, Measurement
from teachkit.sas.gates import select

LAYERS = (0, 10, 20, 29)
HEADS = 9
GROUP = 3  # heads that share one choice of blocks
ROOT = 5  # a weight is kept as 255 times its fifth root, which rounds 1 by up to 1% and 0.001 by up to 4%


@dataclass(frozen=True)
class Maps:
    pieces: list[str]
    codes: np.ndarray  # the dense weights, rounded to bytes, [LAYERS, HEADS, queries, keys]
    blocks: dict[str, np.ndarray]  # by method, best first: [LAYERS, kv_heads, queries, slots], with -1 in empty slots

    def dense(self, layer: int, head: int) -> np.ndarray:
        """The attention weights, [queries, keys]."""
        weights = (self.codes[LAYERS.index(layer), head] / 255) ** ROOT
        return weights / weights.sum(1, keepdims=True)

    def read(self, layer: int, head: int, method: str, top_k: int) -> np.ndarray:
        """Whether each key is in a block that the query chose, or in the query's own block, [queries, keys]."""
        chosen = self.blocks[method][LAYERS.index(layer), head // GROUP, :, :top_k]  # [queries, top_k]
        block_of = np.arange(len(self.pieces)) // BLOCK_SIZE
        return (chosen[:, :, None] == block_of).any(1) | (block_of[:, None] == block_of)


def ranked_blocks(layer: Any) -> torch.Tensor:
    """Each query's best blocks in order, [kv_heads, queries, slots]. The first top_k of them are its choice."""
    scores = layer.scores(slice(0, layer.q.shape[2]))[0]  # [kv_heads, queries, blocks]
    chosen = select(scores, layer.history, max(TOP_KS), pinned=True).sort().values
    standing = scores.gather(-1, chosen.clamp(min=0)).masked_fill(chosen == 0, torch.inf)
    order = standing.masked_fill(chosen < 0, -torch.inf).argsort(descending=True, stable=True)
    return chosen.gather(-1, order)


@torch.no_grad()
def observe(tokens: torch.Tensor, method: str) -> tuple[np.ndarray, np.ndarray]:
    """The dense weights as bytes, and this method's ranked blocks, while the model runs dense."""
    weights = []
    blocks = []

    def note(layer: Any) -> None:
        if layer.layer in LAYERS:
            weights.append(layer.weights()[0])
            blocks.append(ranked_blocks(layer))

    with example.sparsified(method, max(TOP_KS)) as handle, handle.using(note, mode="dense"):
        handle.model.model(tokens, use_cache=False)
    codes = (255 * torch.stack(weights) ** (1 / ROOT)).round()
    return codes.to(torch.uint8).numpy(), torch.stack(blocks).to(torch.int8).numpy()


def maps_of(text: str = example.TEXT) -> Maps:
    tokens, pieces = example.encode(text)
    blocks = {}
    for method in METHODS:
        codes, blocks[method] = observe(tokens, method)
    return Maps(pieces, codes, blocks)


def measure(job: Job) -> Stored:
    """The maps' record. The model is small, and runs on the CPU."""
    maps = maps_of()
    settings = {"model": example.SMOLLM2, "block_size": BLOCK_SIZE, "layers": list(LAYERS)}
    blocks = {method: pack(each) for method, each in maps.blocks.items()}
    return records.make("sas-attention", settings, {"pieces": maps.pieces, "codes": pack(maps.codes), "blocks": blocks})


def parse(values: Stored) -> Maps:
    blocks = {method: unpack(each) for method, each in values["blocks"].items()}
    return Maps(values["pieces"], unpack(values["codes"]), blocks)


@cache
def recorded() -> Maps:
    return parse(records.load("sas-attention")["values"])


def table(stored: Stored) -> str:
    """The share of dense attention that each method keeps, as a mean over the layers, heads and queries."""
    maps = parse(stored["values"])
    heads = [(layer, head) for layer in LAYERS for head in range(HEADS)]

    def kept(method: str, top_k: int) -> str:
        return f"{np.mean([(maps.dense(*each) * maps.read(*each, method, top_k)).sum(1) for each in heads]):.1%}"

    rows = [[example.LABELS[method], *(kept(method, top_k) for top_k in TOP_KS)] for method in maps.blocks]
    return markdown(["attention mass kept", *(f"top_k {top_k}" for top_k in TOP_KS)], rows)


STUDY = Measurement("Dense attention on one text, and the blocks that each method chooses", measure, table)
