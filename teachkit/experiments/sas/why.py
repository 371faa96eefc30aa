"""Why does SAS beat distillation on SmolLM2? Three measurements, with one free block for each head group.

1. What each selector reads, layer by layer.
2. A swap: SAS's selectors in some layers, and distillation's in the others.
3. A cure: distillation is barred from the blocks that hold a sink. Its control bars as many blocks at random.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from functools import cache, partial
from statistics import mean
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from teachkit import sas
from teachkit.data import loader
from teachkit.experiments import paired, records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.sas import example
from teachkit.experiments.sas.example import BLOCK_SIZE, GATES, SINK_LAYERS, TOP_K, is_sink
from teachkit.experiments.study import Job, Measurement
from teachkit.sas.attention import attention_weights

NAME = "why-sas-wins"
LENGTH = 1024
DOCUMENTS = slice(16, 48)  # of the test split. SINK_LAYERS were chosen on the first 16.
QUERIES = 48  # the last of each text, whose reading is described
LAYERS = range(30)
CONDITIONS = {
    "sas": "SAS in all 30 layers",
    "sink-layers": "SAS in layers 3 to 10 only",
    "other-layers": "SAS in the other 22 only",
    "sinks-barred": "distillation, barred from the sinks",
    "control": "distillation, barred at random",
}
READS = {  # what is noted of a layer's free block, as a mean over the head groups and the queries
    "sink": "its most attended token is a sink",
    "previous": "it is the block just before the query's own",
    "mass": "the dense attention that it holds",
}


@dataclass(frozen=True)
class Why:
    losses: dict[str, list[float]]  # of each text, for "distillation" and for each condition
    reads: dict[str, list[dict[str, float]]]  # of each method and layer: READS, and the attention "on_sinks"
    sink_words: dict[str, float]  # each word's share of the attention that the sinks get
    barred: float  # the share of blocks that hold a sink

    def gain(self, condition: str) -> paired.Estimate:
        """Over distillation, in nats."""
        return paired.difference(self.losses["distillation"], self.losses[condition])

    def in_sink_layers(self, method: str, quantity: str) -> float:
        return mean(self.reads[method][layer][quantity] for layer in SINK_LAYERS)


def score_without(barred: Tensor, queries: Tensor, summaries: Tensor) -> Tensor:
    """Scores that put the `barred` blocks last. `barred` is [batch, kv_heads, blocks]."""
    return sas.score_blocks(queries, summaries) - 1e4 * barred[:, :, None, : summaries.shape[2]]


class Experiment:
    """SmolLM2 with either selector in each layer. `watch` and `bar` are observers."""

    def __init__(self, handle: "sas.Handle", weights: dict[str, list[dict[str, Tensor]]]) -> None:
        self.handle = handle
        self.weights = weights  # of each method's selector in each layer
        self.reads: dict[str, list[dict[str, list[float]]]] = {
            key: [defaultdict(list) for _ in LAYERS] for key in GATES
        }
        self.sink_words: dict[str, float] = defaultdict(float)
        self.barred: list[float] = []
        self.random = torch.Generator().manual_seed(0)

    def losses(self, tokens: Tensor) -> dict[str, float]:
        return {
            "distillation": self.loss(tokens, (), partial(self.watch, tokens, "distillation")),
            "sas": self.loss(tokens, LAYERS, partial(self.watch, tokens, "sas")),
            "sink-layers": self.loss(tokens, SINK_LAYERS),
            "other-layers": self.loss(tokens, set(LAYERS) - set(SINK_LAYERS)),
            "sinks-barred": self.loss(tokens, (), partial(self.bar, at_random=False)),
            "control": self.loss(tokens, (), partial(self.bar, at_random=True)),
        }

    def loss(self, tokens: Tensor, sas_layers: Collection[int], *observers: Callable[[Any], None]) -> float:
        for layer in LAYERS:
            selector: Any = self.handle.selectors[str(layer)]
            selector.load_state_dict(self.weights["sas" if layer in sas_layers else "distillation"][layer])
            selector.score = sas.score_blocks  # with no block barred
        with self.handle.using(*observers), torch.no_grad():
            return round(self.handle.model(tokens, labels=tokens, use_cache=False).loss.item(), 5)

    def watch(self, tokens: Tensor, method: str, layer: Any) -> None:
        """Notes what the last queries read, and the dense attention that they give to the sinks."""
        dense = attention_weights(layer.q[:, :, -QUERIES:], layer.k)[0].mean(1)  # [kv_heads, queries, time]
        free = layer.blocks[0, :, -QUERIES:].amax(-1)  # [kv_heads, queries]: the other block is the pinned one
        block_of = torch.arange(tokens.shape[1]) // BLOCK_SIZE
        inside = dense * (block_of == free[..., None])
        sinks = is_sink(layer.v[0]) & (block_of > 0)  # [kv_heads, time]
        on_sinks = (dense * sinks[:, None]).mean((0, 1))  # [time]
        reads = self.reads[method][layer.layer]
        reads["sink"].append(sinks.gather(1, inside.argmax(-1)).float().mean().item())
        reads["previous"].append((free == block_of[-QUERIES:] - 1).float().mean().item())
        reads["mass"].append(inside.sum(-1).mean().item())
        reads["on_sinks"].append(on_sinks.sum().item())
        if layer.layer in SINK_LAYERS:
            for place in on_sinks.nonzero()[:, 0].tolist():
                self.sink_words[example.tokenizer().decode(tokens[0, place])] += on_sinks[place].item()

    def bar(self, layer: Any, at_random: bool) -> None:
        if layer.layer in SINK_LAYERS:
            barred = layer.selector.whole_blocks(is_sink(layer.v)).any(-1)  # [batch, kv_heads, blocks]
            self.barred.append(barred.float().mean().item())
            order = torch.randperm(barred.shape[2], generator=self.random)
            layer.selector.score = partial(score_without, barred[..., order] if at_random else barred)


def means(lists: dict[str, list[float]]) -> dict[str, float]:
    return {name: round(mean(values), 4) for name, values in lists.items()}


def measure(job: Job) -> Stored:
    if job.data is None:
        raise ValueError(f"{NAME} needs the corpus: give --data")
    documents = loader.load(job.data).split()["test"][DOCUMENTS]
    texts = [example.tokenizer()(each, return_tensors="pt", verbose=False).input_ids[:, :LENGTH] for each in documents]
    weights = {}
    for method in GATES:
        with example.sparsified(method) as handle:
            weights[method] = [selector.state_dict() for selector in handle.selectors.values()]
    with example.sparsified("sas") as handle:
        experiment = Experiment(handle, weights)
        rows = [experiment.losses(tokens) for tokens in tqdm(texts, NAME, leave=False, unit="text")]
    total = sum(experiment.sink_words.values())
    commonest = sorted(experiment.sink_words.items(), key=lambda each: -each[1])[:5]
    why = Why(
        losses={condition: [row[condition] for row in rows] for condition in rows[0]},
        reads={method: [means(layer) for layer in layers] for method, layers in experiment.reads.items()},
        sink_words={word: round(mass / total, 4) for word, mass in commonest},
        barred=round(mean(experiment.barred), 4),
    )
    settings = {"model": example.SMOLLM2, "block_size": BLOCK_SIZE, "top_k": TOP_K, "length": LENGTH}
    return records.make(NAME, settings, asdict(why))


@cache
def recorded() -> Why:
    return Why(**records.load(NAME)["values"])


def table(stored: Stored) -> str:
    why = Why(**stored["values"])
    reads = [[words, *(f"{why.in_sink_layers(each, name):.0%}" for each in GATES)] for name, words in READS.items()]
    gains = [[label, f"{why.gain(condition):+.3f}"] for condition, label in CONDITIONS.items()]
    first = markdown(["the free block, in layers 3 to 10", "distillation", "SAS"], reads)
    second = markdown(["selectors", "gain over distillation, in nats (95% interval)"], gains)
    return f"{first}\n\n{second}"


STUDY = Measurement("Where SAS's gain over distillation comes from", measure, table, needs_data=True)
