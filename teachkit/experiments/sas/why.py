"""Why does SAS beat distillation on SmolLM2? Three measurements, with one free block for each head group.

1. What each selector reads, layer by layer.
2. A swap: SAS's selectors in some layers, and distillation's in the others.
3. A cure: distillation is barred from the blocks that hold a sink. Its control bars as many blocks at random.
"""

from collections import defaultdict
from collections.abc import Collection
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
from teachkit.experiments.paired import Estimate
from teachkit.experiments.records import Stored
from teachkit.experiments.sas import example
from teachkit.experiments.sas.example import BLOCK_SIZE, SINK_LAYERS, TOP_K, is_sink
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


@dataclass(frozen=True)
class Reads:
    """What one layer's free block is like, as a mean over the head groups and the queries."""

    sink: float  # how often its most attended token is a sink
    previous: float  # how often it is the block just before the query's own
    mass: float  # the share of dense attention that it holds
    on_sinks: float  # the share of dense attention on all the sinks outside the first block


@dataclass(frozen=True)
class Why:
    losses: dict[str, list[float]]  # of each text, for "distillation" and for each condition
    reads: dict[str, list[Reads]]  # of each layer, for "distillation" and "sas"
    sink_words: dict[str, float]  # each word's share of the attention that the sinks get
    barred: float  # the share of blocks that hold a sink

    def gain(self, condition: str) -> Estimate:
        """Over distillation, in nats."""
        return paired.difference(self.losses["distillation"], self.losses[condition])

    def in_sink_layers(self, method: str, quantity: str) -> float:
        return mean(getattr(self.reads[method][layer], quantity) for layer in SINK_LAYERS)


def score_without(barred: Tensor, queries: Tensor, summaries: Tensor) -> Tensor:
    """Scores that put the `barred` blocks last. `barred` is [batch, kv_heads, blocks]."""
    return sas.score_blocks(queries, summaries) - 1e4 * barred[:, :, None, : summaries.shape[2]]


def describe(layer: Any) -> tuple[Reads, Tensor]:
    """What the last queries read, and the dense attention that each sink gets from them, [time]."""
    time = layer.k.shape[2]
    dense = attention_weights(layer.q[:, :, -QUERIES:], layer.k)[0].mean(1)  # [kv_heads, queries, time]
    free = layer.blocks[0, :, -QUERIES:].amax(-1)  # [kv_heads, queries]: the other block is the pinned one
    block_of = torch.arange(time) // BLOCK_SIZE
    inside = dense * (block_of == free[..., None])
    sinks = is_sink(layer.v[0]) & (block_of > 0)  # [kv_heads, time]
    by_token = (dense * sinks[:, None]).mean((0, 1))
    reads = Reads(
        sink=sinks.gather(1, inside.argmax(-1)).float().mean().item(),
        previous=(free == block_of[-QUERIES:] - 1).float().mean().item(),
        mass=inside.sum(-1).mean().item(),
        on_sinks=by_token.sum().item(),
    )
    return reads, by_token


class Experiment:
    """SmolLM2 with either selector in each layer."""

    def __init__(self, handle: "sas.Handle", weights: dict[str, list[dict[str, Tensor]]]) -> None:
        self.handle = handle
        self.weights = weights  # of each method's selector in each layer
        self.reads: dict[str, list[list[Reads]]] = {method: [[] for _ in LAYERS] for method in weights}
        self.sink_words: dict[str, float] = defaultdict(float)
        self.barred: list[float] = []
        self.random = torch.Generator().manual_seed(0)

    def loss(self, tokens: Tensor, sas_layers: Collection[int], *observers: Any) -> float:
        for layer in LAYERS:
            method = "sas" if layer in sas_layers else "distillation"
            selector: Any = self.handle.selectors[str(layer)]
            selector.load_state_dict(self.weights[method][layer])
            selector.score = sas.score_blocks  # with no block barred
        with self.handle.using(*observers), torch.no_grad():
            return round(self.handle.model(tokens, labels=tokens, use_cache=False).loss.item(), 5)

    def watched_loss(self, tokens: Tensor, method: str) -> float:
        def watch(layer: Any) -> None:
            reads, by_token = describe(layer)
            self.reads[method][layer.layer].append(reads)
            if layer.layer in SINK_LAYERS:
                for place in by_token.nonzero()[:, 0].tolist():
                    self.sink_words[example.tokenizer().decode(tokens[0, place])] += by_token[place].item()

        return self.loss(tokens, LAYERS if method == "sas" else (), watch)

    def barred_loss(self, tokens: Tensor, at_random: bool) -> float:
        def bar(layer: Any) -> None:
            if layer.layer in SINK_LAYERS:
                barred = layer.selector.whole_blocks(is_sink(layer.v)).any(-1)  # [batch, kv_heads, blocks]
                self.barred.append(barred.float().mean().item())
                order = torch.randperm(barred.shape[2], generator=self.random)
                layer.selector.score = partial(score_without, barred[..., order] if at_random else barred)

        return self.loss(tokens, (), bar)

    def losses(self, tokens: Tensor) -> dict[str, float]:
        return {
            "distillation": self.watched_loss(tokens, "distillation"),
            "sas": self.watched_loss(tokens, "sas"),
            "sink-layers": self.loss(tokens, SINK_LAYERS),
            "other-layers": self.loss(tokens, set(LAYERS) - set(SINK_LAYERS)),
            "sinks-barred": self.barred_loss(tokens, at_random=False),
            "control": self.barred_loss(tokens, at_random=True),
        }


def mean_reads(texts: list[Reads]) -> Reads:
    return Reads(*(round(mean(column), 4) for column in zip(*(vars(each).values() for each in texts), strict=True)))


def measure(job: Job) -> Stored:
    if job.data is None:
        raise ValueError(f"{NAME} needs the corpus: give --data")
    documents = loader.load(job.data).split()["test"][DOCUMENTS]
    texts = [example.tokenizer()(each, return_tensors="pt", verbose=False).input_ids[:, :LENGTH] for each in documents]
    weights = {}
    for method in ("distillation", "sas"):
        with example.sparsified(method) as handle:
            weights[method] = [selector.state_dict() for selector in handle.selectors.values()]
    with example.sparsified("sas") as handle:
        experiment = Experiment(handle, weights)
        rows = [experiment.losses(tokens) for tokens in tqdm(texts, NAME, leave=False, unit="text")]
    total = sum(experiment.sink_words.values())
    commonest = sorted(experiment.sink_words.items(), key=lambda each: -each[1])[:5]
    why = Why(
        losses={condition: [row[condition] for row in rows] for condition in rows[0]},
        reads={method: [mean_reads(layer) for layer in layers] for method, layers in experiment.reads.items()},
        sink_words={word: round(mass / total, 4) for word, mass in commonest},
        barred=round(mean(experiment.barred), 4),
    )
    settings = {"model": example.SMOLLM2, "block_size": BLOCK_SIZE, "top_k": TOP_K, "length": LENGTH}
    return records.make(NAME, settings, asdict(why))


def parse(values: Stored) -> Why:
    reads = {method: [Reads(**layer) for layer in layers] for method, layers in values["reads"].items()}
    return Why(values["losses"], reads, values["sink_words"], values["barred"])


@cache
def recorded() -> Why:
    return parse(records.load(NAME)["values"])


def table(stored: Stored) -> str:
    why = parse(stored["values"])
    quantities = {
        "sink": "its most attended token is a sink",
        "previous": "it is the block just before the query's own",
        "mass": "the dense attention that it holds",
    }
    reads = [
        [words, *(f"{why.in_sink_layers(method, quantity):.0%}" for method in ("distillation", "sas"))]
        for quantity, words in quantities.items()
    ]
    gains = [[label, f"{why.gain(condition):+.3f}"] for condition, label in CONDITIONS.items()]
    first = markdown(["the free block, in layers 3 to 10", "distillation", "SAS"], reads)
    second = markdown(["selectors", "gain over distillation, in nats (95% interval)"], gains)
    return f"{first}\n\n{second}"


STUDY = Measurement("Where SAS's gain over distillation comes from", measure, table, needs_data=True)
