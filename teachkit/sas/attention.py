"""The one path from block scores to attention's output. Lessons, ablations and real models all train through it.

    g = softmax(s)                          a gate for each earlier block, from the selector's scores s
    o = softmax(q Kᵀ / √dim + log g) V      over the query's own block and the top_k best earlier blocks

q is [batch, heads, queries, dim]; k and v are [batch, kv_heads, time, dim];
scores is [batch, kv_heads, queries, blocks]. The queries are the last of the `time` positions.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit import checks
from teachkit.backends import sas_select, sas_training, shapes
from teachkit.sas.gates import MASKABLE, GateFunction, at_least_float32, history_gates, of_blocks, select

Attention = TypeVar("Attention", bound=Callable[..., Tensor])
SCOPES = ("sparse", "full", "noise")


def softmax_gate(scores: Tensor, top_k: int) -> Tensor:
    """SAS's gates: a softmax over the scores of all earlier blocks, whether they are selected or not."""
    return scores.softmax(-1)


MASKABLE.append(softmax_gate)


def safe_log(gates: Tensor) -> Tensor:
    """log g. A gate of exactly 0 gives -∞ and gets no gradient, where `gates.log()` would give it NaN."""
    closed = gates == 0
    return gates.masked_fill(closed, 1).log().masked_fill(closed, -torch.inf)


def gated_softmax(logits: Tensor, log_gates: Tensor) -> Tensor:
    """Attention weights with the gates inside the softmax: each token's e^logit is multiplied by its block's gate."""
    return (logits + log_gates).softmax(-1)


def checked_and_fused(attention: Attention) -> Attention:
    """Checks the arguments. On a GPU, and for the paper's own gate and scope, one kernel then selects and gates."""

    @wraps(attention)
    def call(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        scores: Tensor,
        block_size: int = 64,
        top_k: int = 32,
        backend: str = "auto",
        **options: Any,
    ) -> Tensor:
        shapes.check_attention(q, k, v, scores, block_size, top_k)
        if not (sas_select.has_softmax_kernel(backend, scores) and is_as_published(top_k, **options)):
            return attention(q, k, v, scores, block_size, top_k, backend, **options)
        history = positions(q, k) // block_size
        blocks, log_gates = sas_select.SoftmaxSelection.apply(scores, history, top_k, bool(options.get("pinned")))
        return block_attention(q, k, v, blocks, log_gates, block_size, backend)

    return cast(Attention, call)


def is_as_published(top_k: int, pinned: bool = False, gate: GateFunction = softmax_gate, scope: str = "sparse") -> bool:
    """Whether the gate kernel gives these options' answer. It tries the gate, since a reader may have edited it."""
    scores = torch.linspace(-30, 30, 9, device="cpu")
    return scope == "sparse" and gate is softmax_gate and torch.equal(gate(scores, top_k), scores.softmax(-1))


@checked_and_fused
def gated_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scores: Tensor,
    block_size: int = 64,
    top_k: int = 32,
    backend: str = "auto",
    *,
    pinned: bool = False,
    gate: GateFunction = softmax_gate,
    scope: str = "sparse",
) -> Tensor:
    """Training: softmax(q Kᵀ + log g) V over the selected blocks. The loss reaches the scores through log g."""
    history = positions(q, k) // block_size  # how many blocks come before each query's own
    gates = history_gates(gate, scores, history, top_k, pinned)  # g = softmax(s), over the history
    blocks = in_scope(scores, history, top_k, scope, pinned, backend)  # the top_k best blocks
    log_gates = safe_log(of_blocks(gates, blocks))  # log g, of those blocks
    return block_attention(q, k, v, blocks, log_gates, block_size, backend)  # softmax(q Kᵀ + log g) V


def sparse_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scores: Tensor,
    block_size: int = 64,
    top_k: int = 32,
    backend: str = "auto",
    *,
    pinned: bool = False,
) -> Tensor:
    """Inference: the same blocks with no gates. Only the ranking matters, so the scores get no gradient."""
    shapes.check_attention(q, k, v, scores, block_size, top_k)
    history = positions(q, k) // block_size
    blocks = select(scores, history, top_k, pinned, backend)
    return block_attention(q, k, v, blocks, None, block_size, backend)


def in_scope(scores: Tensor, history: Tensor, top_k: int, scope: str, pinned: bool, backend: str) -> Tensor:
    """The blocks that take part in a training step: the best top_k, all of them, or top_k drawn at random."""
    checks.one_of(SCOPES, scope=scope)
    if scope == "full":
        return torch.arange(scores.shape[-1], device=scores.device).expand_as(scores)
    if scope == "noise":
        scores = scores - torch.empty_like(scores).exponential_().log()  # Gumbel noise: a draw from softmax(s)
    return select(scores, history, top_k, pinned, backend)


def block_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    blocks: Tensor,
    log_gates: Tensor | None = None,
    block_size: int = 64,
    backend: str = "auto",
) -> Tensor:
    """Attention over a given selection: distinct `blocks` and their `log_gates`, [batch, kv_heads, queries, top_k].

    An entry that is not in the query's history, such as -1, is an empty slot.
    """
    shapes.check_selection(q, k, v, blocks, log_gates, block_size)
    package = sas_training.package(backend, q)
    if package is None:
        return mix(block_weights(q, k, blocks, log_gates, block_size), v)
    slots, slot_log_gates = with_own_block(q, k, blocks, log_gates, block_size)
    return sas_training.attend(package, q, k, v, slots, slot_log_gates, block_size)  # with no [queries, time] matrix


def block_weights(q: Tensor, k: Tensor, blocks: Tensor, log_gates: Tensor | None, block_size: int) -> Tensor:
    """The attention weights of a selection, [batch, kv_heads, group, queries, time]."""
    slots, slot_log_gates = with_own_block(q, k, blocks, log_gates, block_size)
    by_block = sas_training.by_block(slots, slot_log_gates, -(-k.shape[2] // block_size))
    return gated_softmax(attention_logits(q, k), per_token(by_block, k, block_size))


def with_own_block(
    q: Tensor, k: Tensor, blocks: Tensor, log_gates: Tensor | None, block_size: int
) -> tuple[Tensor, Tensor]:
    """The blocks and their log-gates, after one more slot for the query's own block, whose gate is 1.

    An empty slot gets the block -1 and a gate of 0.
    """
    own = (positions(q, k) // block_size)[:, None].expand(*blocks.shape[:3], 1)
    is_empty = (blocks < 0) | (blocks >= own)
    slots = torch.cat([own, blocks.masked_fill(is_empty, -1)], -1)  # [batch, kv_heads, queries, 1 + top_k]
    dtype = torch.promote_types(q.dtype, torch.float32)
    log_gates = torch.zeros_like(blocks, dtype=dtype) if log_gates is None else log_gates.to(dtype)
    return slots, pad(log_gates.masked_fill(is_empty, -torch.inf), (1, 0))


def positions(q: Tensor, k: Tensor) -> Tensor:
    """Each query's position among the keys, [queries]."""
    return torch.arange(k.shape[2] - q.shape[2], k.shape[2], device=q.device)


def per_token(by_block: Tensor, k: Tensor, block_size: int) -> Tensor:
    """[batch, kv_heads, queries, blocks] -> [batch, kv_heads, 1, queries, time]: a group of query heads shares it."""
    return by_block.repeat_interleave(block_size, -1)[:, :, None, :, : k.shape[2]]


def attention_logits(q: Tensor, k: Tensor) -> Tensor:
    """q Kᵀ / √dim, with -∞ for the tokens after the query: [batch, kv_heads, group, queries, time]."""
    _, kv_heads, time, dim = k.shape
    grouped = at_least_float32(q).unflatten(1, (kv_heads, -1))  # [batch, kv_heads, group, queries, dim]
    keys = at_least_float32(k)[:, :, None]  # [batch, kv_heads, 1, time, dim]
    logits = (grouped / dim**0.5) @ keys.mT
    later = torch.arange(time, device=q.device) > positions(q, k)[:, None]
    return logits.masked_fill_(later, -torch.inf)


def attention_weights(q: Tensor, k: Tensor) -> Tensor:
    """Dense causal attention's weights, [batch, kv_heads, group, queries, time]."""
    return attention_logits(q, k).softmax(-1)


def mix(weights: Tensor, v: Tensor) -> Tensor:
    """The weighted sum of the values, [batch, heads, queries, dim]."""
    grouped = weights @ v[:, :, None].to(weights.dtype)  # [batch, kv_heads, group, queries, dim]
    return grouped.flatten(1, 2).to(v.dtype)
