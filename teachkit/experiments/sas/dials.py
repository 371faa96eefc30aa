"""A constructed toy, with three dials that make each way of training a selector win or fail.

One query asks about a topic. Each token of its history gives some topic's answer, and one token, the fact, has the
topic that is asked about. Sinks draw more attention than the fact, and have an empty value. So has the own token.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot, pad

from teachkit import checks, sas
from teachkit.experiments import records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.study import Job, Measurement
from teachkit.sas import ablations, baselines
from teachkit.sas.gates import GateFunction

NAME = "dials"
BLOCKS = 16
BLOCK_SIZE = 4
HISTORY = BLOCKS * BLOCK_SIZE
ANSWERS = 8
DIM = 24  # a coordinate for each topic, and the last for the tokens that are empty
FACT_LOGIT = 4  # any other topic has 0
SINK_LOGIT = 5
MARGIN = 5  # by which the dense model's logit for the right answer leads
STEPS = 200
BATCH = 64
RATE = 0.01
SEEDS = range(20, 25)  # the toy was designed on seeds 0 to 2
VARIANTS = {  # the label, the gate and the scope. As in the paper, the other gates have full scope.
    "sas": ("SAS", "softmax", "sparse"),
    "full-scope": ("full scope", "softmax", "full"),
    "outer": ("outer gate", "outer", "full"),
    "sigmoid": ("sigmoid gate", "sigmoid", "full"),
    "raw": ("raw scores", "raw", "full"),
    "straight-through": ("straight-through", "straight-through", "full"),
}
METHODS = {key: label for key, (label, _, _) in VARIANTS.items()} | {"distillation": "distillation"}

Attention = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, int], Tensor]  # q, k, v, W_q, W_k, top_k -> output


class Dials(NamedTuple):
    sinks: int = 3
    top_k: int = 2
    own_share: float = 0.4  # of dense attention, on the token that is always read

    @property
    def history_total(self) -> float:
        """The sum of e^logit over the history."""
        return math.exp(FACT_LOGIT) + self.sinks * math.exp(SINK_LOGIT) + HISTORY - 1 - self.sinks

    @property
    def own_logit(self) -> float:
        return math.log(self.history_total * self.own_share / (1 - self.own_share))

    @property
    def fact_share(self) -> float:
        return math.exp(FACT_LOGIT) / self.history_total * (1 - self.own_share)


OFFERED = {"sinks": (0, 1, 3), "top_k": (2, 4), "own_share": (0.01, 0.1, 0.4)}


class Questions(NamedTuple):
    q: Tensor  # [batch, DIM]
    k: Tensor  # [batch, HISTORY + 1, DIM]
    v: Tensor
    answer: Tensor  # [batch]
    fact: Tensor  # its place, [batch]
    sinks: Tensor  # their places, [batch, sinks]


def questions(count: int, dials: Dials) -> Questions:
    rows = torch.arange(count)[:, None]
    asked = torch.randint(DIM - 1, [count, 1])
    topics = (asked + torch.randint(1, DIM - 1, [count, HISTORY + 1])) % (DIM - 1)  # any but the one that is asked
    answers = torch.randint(ANSWERS, [count, HISTORY + 1])
    places = BLOCK_SIZE * torch.rand(count, BLOCKS).argsort(1) + torch.randint(BLOCK_SIZE, [count, BLOCKS])
    fact = places[:, :1]
    sinks = places[:, 1 : 1 + dials.sinks]  # each in a block of its own
    topics[rows, fact] = asked

    axes = torch.eye(DIM)
    q = DIM**0.5 * (axes[asked[:, 0]] + axes[-1])  # it matches its topic, and every empty token
    k = FACT_LOGIT * axes[topics]
    v = axes[answers]
    k[rows, sinks] = SINK_LOGIT * axes[-1]
    v[rows, sinks] = 0
    k[:, -1] = dials.own_logit * axes[-1]
    v[:, -1] = 0
    return Questions(q, k, v, answers[rows, fact][:, 0], fact[:, 0], sinks)


def dense_weights(batch: Questions) -> Tensor:
    return ((batch.k @ batch.q[:, :, None])[..., 0] / DIM**0.5).softmax(-1)


def model_loss(output: Tensor, batch: Questions, dials: Dials) -> Tensor:
    """The toy's next-token loss. Its targets are the dense model's predictions, so nothing beats dense attention."""
    dense_output = (dense_weights(batch)[:, None] @ batch.v)[:, 0]
    gain = MARGIN / dials.fact_share
    return cross_entropy(gain * output[:, :ANSWERS], (gain * dense_output[:, :ANSWERS]).softmax(-1))


def block_scores(q: Tensor, k: Tensor, query_weight: Tensor, key_weight: Tensor) -> Tensor:
    """AttnGate without its norms and RoPE, [batch, BLOCKS]."""
    blocks = k[:, :HISTORY].unflatten(1, (BLOCKS, BLOCK_SIZE))
    summaries = torch.cat([blocks.amax(2), blocks.amin(2), blocks.mean(2)], -1) @ key_weight
    return sas.score_blocks((q @ query_weight)[:, None], summaries)[:, 0]


def for_the_package(q: Tensor, k: Tensor, query_weight: Tensor, key_weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """q, k and the scores, with axes for one head and one query, and a score for the own block, which is ignored."""
    scores = pad(block_scores(q, k, query_weight, key_weight), (0, 1))
    return q[:, None, None], k[:, None], scores[:, None, None]


def with_gate(gate: str | GateFunction, scope: str = "sparse") -> Attention:
    """The package's attention in training, with a gate by its name or as a function of (scores, top_k)."""

    def attention(q: Tensor, k: Tensor, v: Tensor, query_weight: Tensor, key_weight: Tensor, top_k: int) -> Tensor:
        q, k, scores = for_the_package(q, k, query_weight, key_weight)
        sizes = (BLOCK_SIZE, top_k)
        return sas.ablated_attention(q, k, v[:, None], scores, *sizes, "reference", gate=gate, scope=scope)[:, 0, 0]

    return attention


def training_loss(method: str | Attention, batch: Questions, weights: list[Tensor], dials: Dials) -> Tensor:
    query_weight, key_weight = weights
    if method == "distillation":
        q, k, scores = for_the_package(batch.q, batch.k, query_weight, key_weight)
        return baselines.distillation_loss(scores, q, k, BLOCK_SIZE, backend="reference").mean()
    attention = method if callable(method) else with_gate(*VARIANTS[method][1:])
    return model_loss(attention(batch.q, batch.k, batch.v, query_weight, key_weight, dials.top_k), batch, dials)


@dataclass(frozen=True)
class Outcome:
    """A trained selector on 1,000 new questions, with hard Top-K."""

    accuracy: float
    mass: float  # the share of dense attention that it reads
    sinks_read: float  # for each question
    shown: list[float]  # its scores for `shown_question`


def shown_question(dials: Dials) -> Questions:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return questions(1, dials)


@torch.no_grad()
def test(weights: list[Tensor], dials: Dials) -> Outcome:
    batch = questions(1000, dials)
    chosen = one_hot(sas.top_blocks(block_scores(batch.q, batch.k, *weights), dials.top_k), BLOCKS).sum(1)
    is_read = pad(chosen.repeat_interleave(BLOCK_SIZE, 1), (0, 1), value=1)  # [batch, HISTORY + 1]
    kept = dense_weights(batch) * is_read
    said = (kept[:, None] @ batch.v)[:, 0].argmax(-1)
    example = shown_question(dials)
    return Outcome(
        accuracy=round((said == batch.answer).float().mean().item(), 3),
        mass=round(kept.sum(1).mean().item(), 3),
        sinks_read=round(is_read.gather(1, batch.sinks).sum(1).float().mean().item(), 2),
        shown=block_scores(example.q, example.k, *weights)[0].double().round(decimals=2).tolist(),
    )


def train(
    method: str | Attention, dials: Dials, seed: int = 0, watch: Callable[[list[Tensor]], None] = lambda weights: None
) -> Outcome:
    """Trains a selector from random weights. `method` is one of METHODS, or a function for attention in training."""
    if not callable(method):
        checks.one_of(METHODS, method=method)
    checks.at_least(0, sinks=dials.sinks)
    checks.at_least(1, top_k=dials.top_k)
    if dials.sinks >= BLOCKS or dials.top_k > BLOCKS or not 0 < dials.own_share < 1:
        raise ValueError(f"dials must fit in {BLOCKS} blocks, with an own_share between 0 and 1, got {dials}")
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        weights = [(0.05 * torch.randn(rows, DIM)).requires_grad_() for rows in (DIM, 3 * DIM)]  # W_q and W_k
        optimizer = torch.optim.Adam(weights, RATE)
        for _ in range(STEPS):
            watch(weights)
            optimizer.zero_grad()
            training_loss(method, questions(BATCH, dials), weights, dials).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1)
            optimizer.step()
        return test(weights, dials)


def gates_in_training(method: str) -> list[list[float]]:
    """The gates of `shown_question`, before each step of training, with the dials as they start."""
    gate = ablations.INNER[VARIANTS[method][1]]
    example = shown_question(Dials())
    history = []

    def watch(weights: list[Tensor]) -> None:
        gates = gate(block_scores(example.q, example.k, *weights)[0].detach(), Dials().top_k)
        history.append(gates.double().round(decimals=3).tolist())

    train(method, Dials(), SEEDS[0], watch)
    return history


def row_of(run: tuple[str, Dials, int]) -> Stored:
    method, dials, seed = run
    return {"method": method, "dials": list(dials), "seed": seed, "outcome": asdict(train(method, dials, seed))}


def measure(job: Job) -> Stored:
    settings = [Dials._make(each) for each in product(*OFFERED.values())]
    rows = job.map(row_of, [(method, dials, seed) for dials in settings for method in METHODS for seed in SEEDS])
    gates = {method: gates_in_training(method) for method in ("sigmoid", "full-scope")}
    return records.make(NAME, {"steps": STEPS, "batch": BATCH, "rate": RATE}, {"runs": rows, "gates": gates})


@cache
def recorded() -> Stored:
    return records.load(NAME)["values"]


def outcomes_of(values: Stored, method: str, dials: Dials) -> list[Outcome]:
    """One for each seed."""
    rows = [row for row in values["runs"] if row["method"] == method and Dials(*row["dials"]) == dials]
    return [Outcome(**row["outcome"]) for row in rows]


def table(stored: Stored) -> str:
    """The accuracies with the dials as they start, and with each one turned to its other end."""

    def cell(method: str, dials: Dials) -> str:
        accuracies = [100 * each.accuracy for each in outcomes_of(stored["values"], method, dials)]
        low, high = round(min(accuracies)), round(max(accuracies))
        return str(low) if low == high else f"{low} to {high}"

    turned = {
        "3 sinks, top_k 2, own token 40%": Dials(),
        "no sinks": Dials(sinks=0),
        "top_k 4": Dials(top_k=4),
        "own token 1%": Dials(own_share=0.01),
    }
    rows = [[label, *(cell(method, dials) for dials in turned.values())] for method, label in METHODS.items()]
    return markdown(["accuracy (%), over the seeds", *turned], rows)


STUDY = Measurement("A toy on which each way to train a selector can be made to win or fail", measure, table)
