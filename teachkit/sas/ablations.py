"""The paper's Table 1: each way to train the selector is a `gate` and a `scope`. SAS is ("softmax", "sparse").

Most variants are a gate function for `gated_attention`. The outer and straight-through gates act outside its softmax.
"""

import torch
from torch import Tensor

from teachkit import backends
from teachkit.backends import shapes
from teachkit.sas import attention
from teachkit.sas.attention import attention_logits, gated_softmax, in_scope, per_token, positions, softmax_gate
from teachkit.sas.gates import MASKABLE, GateFunction, history_gates, of_blocks, select


def sigmoid_gate(scores: Tensor, top_k: int) -> Tensor:
    """g = sigmoid(s): each block has a gate of its own, and the blocks do not compete."""
    return scores.sigmoid()


def raw_gate(scores: Tensor, top_k: int) -> Tensor:
    """g = e^s: the scores are added to the logits as they are."""
    if scores.is_mps:  # which has no float64
        return scores.clamp(max=88).exp()
    return scores.double().clamp(max=700).exp()  # float32 would overflow at a score of 89


def capped_gate(scores: Tensor, top_k: int) -> Tensor:
    """g = min(1, top_k × softmax(s)), which is not in the paper. These gates share out top_k, where SAS's share out 1.

    So the best blocks keep the weight that they have under hard Top-K, and a frozen backbone is disturbed less.
    """
    return (top_k * scores.softmax(-1)).clamp(max=1)


INNER: dict[str, GateFunction] = {
    "softmax": softmax_gate,
    "sigmoid": sigmoid_gate,
    "raw": raw_gate,
    "capped": capped_gate,
}
MASKABLE.extend([sigmoid_gate, raw_gate, capped_gate])
GATES = (*INNER, "outer", "straight-through")


def check_gate(gate: object) -> None:
    if not callable(gate) and gate not in GATES:
        raise ValueError(f"gate must be one of {', '.join(GATES)}, or a function of (scores, top_k), got {gate!r}")


def has_kernel(gate: str | GateFunction) -> bool:
    """Whether the gate acts inside the softmax. The others hold a [queries, time] matrix for each head."""
    return callable(gate) or gate in INNER


def ablated_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scores: Tensor,
    block_size: int = 64,
    top_k: int = 32,
    backend: str = "auto",
    *,
    gate: str | GateFunction = "softmax",
    scope: str = "sparse",
    pinned: bool = False,
) -> Tensor:
    """Training with any variant. `gate` is a name from GATES, or a gate function."""
    check_gate(gate)
    if has_kernel(gate):
        function = INNER[gate] if isinstance(gate, str) else gate
        return attention.gated_attention(
            q, k, v, scores, block_size, top_k, backend, pinned=pinned, gate=function, scope=scope
        )
    shapes.check_attention(q, k, v, scores, block_size, top_k)
    backends.choose(backend, q, lambda _: f"the {gate} gate has no kernel")  # refuses a kernel that is named
    weights = ablated_weights(q, k, scores, block_size, top_k, backend, gate=gate, scope=scope, pinned=pinned)
    return attention.mix(weights.unflatten(1, (k.shape[1], -1)), v)


def ablated_weights(
    q: Tensor,
    k: Tensor,
    scores: Tensor,
    block_size: int = 64,
    top_k: int = 32,
    backend: str = "reference",
    *,
    gate: str | GateFunction = "softmax",
    scope: str = "sparse",
    pinned: bool = False,
) -> Tensor:
    """What `ablated_attention` multiplies each value by, [batch, heads, queries, time]."""
    shapes.check_attention(q, k, k, scores, block_size, top_k)
    check_gate(gate)
    history = positions(q, k) // block_size
    blocks = in_scope(scores, history, top_k, scope, pinned, backend)
    function = INNER.get(gate, softmax_gate) if isinstance(gate, str) else gate
    gates = history_gates(function, scores, history, top_k, pinned)

    def by_token(by_block: Tensor) -> Tensor:
        return per_token(by_block, k, block_size)

    if has_kernel(gate):
        weights = attention.block_weights(q, k, blocks, attention.safe_log(of_blocks(gates, blocks)), block_size)
    elif gate == "outer":
        taking_part = as_mask(blocks, history, gates)
        weights = outer(attention_logits(q, k), by_token(taking_part), by_token(gates))
    else:
        best = select(scores, history, top_k, pinned, backend) if scope == "full" else blocks
        hard = as_mask(best, history, gates)
        soft = (gates - gates.detach()) * as_mask(blocks, history, gates)
        weights = straight_through(attention_logits(q, k), by_token(hard), by_token(soft))
    return weights.flatten(1, 2)


def as_mask(blocks: Tensor, history: Tensor, like: Tensor) -> Tensor:
    """1 for these blocks and for the query's own, else 0, in the shape and dtype of `like`."""
    own = history[:, None].expand(*blocks.shape[:3], 1)
    slots = torch.cat([own, blocks.where(blocks >= 0, own)], -1)
    return torch.zeros_like(like).scatter(-1, slots, 1)


def outer(logits: Tensor, taking_part: Tensor, gates: Tensor) -> Tensor:
    """softmax(q Kᵀ) ⊙ g. A gate can shrink a block's values, but cannot move attention to another block."""
    return gated_softmax(logits, taking_part.log()) * gates


def straight_through(logits: Tensor, hard: Tensor, soft: Tensor) -> Tensor:
    """Hard Top-K forwards: `soft` is 0, with the gates' gradient. A dropped token's factor can be far above 1."""
    log_total = (logits + hard.log()).logsumexp(-1, keepdim=True).detach()
    factors = (logits - log_total).clamp(max=40).exp()
    weights = (hard + soft) * factors
    return weights / weights.sum(-1, keepdim=True)
