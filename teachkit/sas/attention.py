"""Block-sparse attention, for training and for inference.

q is [batch, heads, queries, dim]; k and v are [batch, kv_heads, time, dim];
scores is [batch, kv_heads, queries, blocks]. The queries are the last of the `time` positions.
Each reads its own block causally, and top_k earlier blocks.
"""

import torch
from torch import Tensor

from teachkit.sas import fused, shapes
from teachkit.sas.gates import gated_blocks, log_gates, of_blocks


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
) -> Tensor:
    """Training: softmax(q Kᵀ + log g) V over the selected blocks. The loss reaches the scores through log g."""
    shapes.check_attention(q, k, v, scores, block_size, top_k)
    history = positions(q, k) // block_size
    blocks = fused.select(scores, history, top_k, pinned, backend)
    gates = log_gates(scores, gated_blocks(scores, history, pinned))
    return block_attention(q, k, v, blocks, of_blocks(gates, blocks), block_size, backend)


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
    blocks = fused.select(scores, positions(q, k) // block_size, top_k, pinned, backend)
    return block_attention(q, k, v, blocks, None, block_size, backend)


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
    own = (positions(q, k) // block_size)[:, None].expand(*blocks.shape[:3], 1)
    slots = torch.cat([own, blocks.masked_fill((blocks < 0) | (blocks >= own), -1)], -1)
    gates = torch.zeros_like(slots, dtype=torch.promote_types(q.dtype, torch.float32))
    if log_gates is not None:
        gates[..., 1:] = log_gates  # the query's own block keeps log 1 = 0
    if kernels := fused.kernels("training", backend, q):
        return fused.attend(kernels, q, k, v, slots, gates, block_size)
    return mix(attention_weights(q, k, per_token(by_block(slots, gates, k, block_size), k, block_size)), v)


def positions(q: Tensor, k: Tensor) -> Tensor:
    return torch.arange(k.shape[2] - q.shape[2], k.shape[2], device=q.device)


def by_block(slots: Tensor, gates: Tensor, k: Tensor, block_size: int) -> Tensor:
    """Each block's log-gate, and log 0 = -∞ for a block that was not selected."""
    count = -(-k.shape[2] // block_size)  # empty slots go to one more column, which is dropped
    closed = gates.new_full((*slots.shape[:3], count + 1), -torch.inf)
    return closed.scatter(-1, slots % (count + 1), gates)[..., :count]


def per_token(by_block: Tensor, k: Tensor, block_size: int) -> Tensor:
    """[batch, kv_heads, queries, blocks] -> [batch, kv_heads, 1, queries, time]: a group of query heads shares it."""
    return by_block.repeat_interleave(block_size, -1)[:, :, None, :, : k.shape[2]]


def attention_logits(q: Tensor, k: Tensor) -> Tensor:
    """q Kᵀ / √dim as [batch, kv_heads, group, queries, time], in float32 at least, and -∞ for later tokens."""
    exact = torch.promote_types(q.dtype, torch.float32)
    logits = (q.unflatten(1, (k.shape[1], -1)).to(exact) / q.shape[-1] ** 0.5) @ k[:, :, None].to(exact).mT
    return logits.masked_fill_(torch.arange(k.shape[2], device=q.device) > positions(q, k)[:, None], -torch.inf)


def attention_weights(q: Tensor, k: Tensor, bias: Tensor | None = None) -> Tensor:
    logits = attention_logits(q, k)
    return (logits if bias is None else logits + bias).softmax(-1)


def mix(weights: Tensor, v: Tensor) -> Tensor:
    return (weights @ v[:, :, None].to(weights.dtype)).flatten(1, 2).to(v.dtype)
