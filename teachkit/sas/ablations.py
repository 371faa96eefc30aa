"""The paper's Table 1: each way to train the selector is a `gate` and a `scope`. SAS is ("softmax", "sparse").

The "capped" gate is not in that table: it is our recipe's.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from teachkit import checks
from teachkit.sas import fused, shapes
from teachkit.sas.attention import attention_logits, attention_weights, block_attention, mix, per_token, positions
from teachkit.sas.gates import gated_blocks, log_gates, of_blocks


def capped_log_gates(scores: Tensor, gated: Tensor, budget: int) -> Tensor:
    """Ours: g = min(1, budget × softmax(s)). The gates share out the budget of blocks, where SAS's share out 1.

    So the best blocks keep the weight that they have under hard Top-K, and a frozen backbone is disturbed less.
    """
    return (log_gates(scores, gated) + math.log(max(budget, 1))).clamp(max=0)


INNER = {  # log g, added to the logits of the blocks that have a gate
    "softmax": lambda scores, gated, _: log_gates(scores, gated),
    "sigmoid": lambda scores, gated, _: logsigmoid(scores.where(gated, 0)).where(gated, 0),
    "raw": lambda scores, gated, _: scores.where(gated, 0),
    "capped": capped_log_gates,
}
GATES, SCOPES = (*INNER, "outer", "straight-through"), ("sparse", "full", "noise")


def ablated_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scores: Tensor,
    block_size: int = 64,
    top_k: int = 32,
    backend: str = "auto",
    *,
    gate: str = "softmax",
    scope: str = "sparse",
    pinned: bool = False,
) -> Tensor:
    """The outer and straight-through gates have no kernel, and hold a [queries, time] matrix for each head."""
    shapes.check_attention(q, k, v, scores, block_size, top_k)
    checks.one_of(GATES, gate=gate)
    checks.one_of(SCOPES, scope=scope)
    history = positions(q, k) // block_size
    if gate in INNER:
        blocks, gates = selection(scores, history, top_k, gate, scope, pinned, backend)
        return block_attention(q, k, v, blocks, gates, block_size, backend)
    if backend not in ("auto", "reference"):
        raise ValueError(f"backend={backend!r} cannot serve this call: the {gate} gate has no kernel")

    def tokens(by_block: Tensor) -> Tensor:
        return per_token(by_block, k, block_size)

    g = log_gates(scores, gated_blocks(scores, history, pinned)).exp()
    taking_part = as_mask(in_scope(scores, history, top_k, scope, pinned, backend), history, scores)
    if gate == "outer":
        return outer(q, k, v, tokens(g), tokens(taking_part))
    chosen = taking_part
    if scope == "full":
        chosen = as_mask(fused.select(scores, history, top_k, pinned, backend), history, scores)
    return straight_through(q, k, v, tokens(chosen), tokens((g - g.detach()) * taking_part))


def selection(
    scores: Tensor, history: Tensor, top_k: int, gate: str, scope: str, pinned: bool, backend: str
) -> tuple[Tensor, Tensor]:
    """The blocks and their log-gates, for a gate inside the softmax."""
    blocks = in_scope(scores, history, top_k, scope, pinned, backend)
    return blocks, of_blocks(INNER[gate](scores, gated_blocks(scores, history, pinned), top_k - pinned), blocks)


def in_scope(scores: Tensor, history: Tensor, top_k: int, scope: str, pinned: bool, backend: str) -> Tensor:
    """The blocks that take part in a training step."""
    if scope == "full":
        return torch.arange(scores.shape[-1], device=scores.device).expand_as(scores)
    if scope == "noise":
        scores = scores - torch.empty_like(scores).exponential_().log()  # Gumbel noise: a draw from the gates
    return fused.select(scores, history, top_k, pinned, backend)


def as_mask(blocks: Tensor, history: Tensor, like: Tensor) -> Tensor:
    """1 for these blocks and for the query's own, else 0."""
    own = history[:, None].expand(*blocks.shape[:3], 1)
    return torch.zeros_like(like).scatter(-1, torch.cat([own, blocks.where(blocks >= 0, own)], -1), 1)


def outer(q: Tensor, k: Tensor, v: Tensor, g: Tensor, taking_part: Tensor) -> Tensor:
    """softmax(q Kᵀ)(g ⊙ V). A gate can shrink a block's values, but cannot move attention to another block."""
    return mix(attention_weights(q, k, taking_part.log()) * g, v)


def straight_through(q: Tensor, k: Tensor, v: Tensor, chosen: Tensor, soft: Tensor) -> Tensor:
    """Hard Top-K forward: `soft` is 0, with the gate's gradient. A dropped token's factor has no upper bound."""
    logits = attention_logits(q, k)
    factors = (logits - (logits + chosen.log()).logsumexp(-1, keepdim=True).detach()).clamp(max=40).exp()
    weights = (chosen + soft) * factors
    return mix(weights / weights.sum(-1, keepdim=True), v)
