"""The pieces from which a reader builds SAS for one query. The right answer to each is what the package computes."""

from random import Random

import torch
from torch import Tensor

from teachkit import sas
from teachkit.exercises.judge import Case, Exercise, Mistake
from teachkit.exercises.sab import is_among_best

BATCH = 2
DIM = 4


def summarise_blocks(k: Tensor, key_weight: Tensor, block_size: int) -> Tensor:
    """AttnGate's summaries for one head, without its normalization."""
    selector = sas.AttnGate(heads=1, kv_heads=1, dim=k.shape[-1], block_size=block_size)
    selector.add_module("key_norm", torch.nn.Identity())
    del selector.key_weight
    selector.register_buffer("key_weight", key_weight)  # the caller's own tensor, so that its gradient arrives
    return selector.summarise(k[:, None])[:, 0]


def summary_case(random: Random) -> Case:
    block_size = random.randint(2, 5)
    return torch.randn(BATCH, block_size * random.randint(2, 4), DIM), torch.randn(3 * DIM, DIM), block_size


def summarise_interleaved(k: Tensor, key_weight: Tensor, block_size: int) -> Tensor:
    return summarise_blocks(k.unflatten(1, (block_size, -1)).transpose(1, 2).flatten(1, 2), key_weight, block_size)


def score_blocks(q: Tensor, query_weight: Tensor, summaries: Tensor) -> Tensor:
    return sas.score_blocks((q @ query_weight)[:, None], summaries)[:, 0]


def close_dropped(log_gates: Tensor, scores: Tensor, top_k: int, closed: float = -torch.inf) -> Tensor:
    return log_gates.masked_fill(~is_among_best(scores, top_k), closed)


def block_log_gates(scores: Tensor, top_k: int) -> Tensor:
    return close_dropped(sas.safe_log(sas.softmax_gate(scores, top_k)), scores, top_k)


def attend(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, block_size: int) -> Tensor:
    blocks = torch.arange(log_gates.shape[1]).where(log_gates.isfinite(), -1)
    q, blocks, log_gates = (each[:, None, None] for each in (q, blocks, log_gates))  # one head, and one query
    output = sas.block_attention(q, k[:, None], v[:, None], blocks, log_gates, block_size, "reference")
    return output[:, 0, 0]


def attention_case(random: Random) -> Case:
    block_size = random.randint(2, 5)
    history = random.randint(3, 5)
    k, v = torch.randn(2, BATCH, history * block_size + random.randint(1, block_size), DIM)
    return torch.randn(BATCH, DIM), k, v, block_log_gates(torch.randn(BATCH, history), 2), block_size


EXERCISES = {
    "summarise_blocks": Exercise(
        summarise_blocks,
        "a tensor [batch, blocks, dim]",
        summary_case,
        mistakes=[
            Mistake(
                summarise_interleaved,
                "Your blocks mix tokens from far apart. Reshape to [batch, blocks, block_size, dim], and pool axis 2.",
            )
        ],
    ),
    "score_blocks": Exercise(
        score_blocks,
        "a tensor [batch, blocks]",
        lambda random: (torch.randn(BATCH, DIM), torch.randn(DIM, DIM), torch.randn(BATCH, random.randint(3, 6), DIM)),
        mistakes=[
            Mistake(lambda *case: score_blocks(*case) * DIM**0.5, "Nearly. Divide by the square root of dim."),
            Mistake(lambda q, w, summaries: score_blocks(q, w.T, summaries), "The gate query is q @ query_weight."),
        ],
    ),
    "block_log_gates": Exercise(
        block_log_gates,
        "a tensor [batch, blocks]",
        lambda random: (2 * torch.randn(BATCH, random.randint(4, 6)), random.randint(1, 3)),
        [(torch.tensor([[1.5, 1.0, 0.5, 0.0]]), 2)],
        [
            Mistake(
                lambda scores, k: close_dropped(scores, scores, k).log_softmax(-1),
                "You took the softmax after Top-K. SAS takes it over all the scores first.",
            ),
            Mistake(
                lambda scores, k: close_dropped(scores.log_softmax(-1), scores, k, closed=0),
                "A log-gate of 0 is a gate of 1, which is wide open. A dropped block needs log 0 = -inf.",
            ),
            Mistake(lambda scores, k: block_log_gates(scores, k).exp(), "Those are the gates. Return their logs."),
            Mistake(lambda scores, k: close_dropped(scores, scores, k), "Those are raw scores. Take log_softmax."),
        ],
    ),
    "attend": Exercise(
        attend,
        "a tensor [batch, dim]",
        attention_case,
        mistakes=[
            Mistake(lambda q, *rest: attend(q * DIM**0.5, *rest), "Nearly. Divide q·k by the square root of dim."),
            Mistake(
                lambda q, k, v, log_gates, size: attend(q, k, v, log_gates / DIM**0.5, size),
                "Divide only q·k by the square root of dim, and add the log-gates afterwards.",
            ),
        ],
    ),
}
