"""Block-sparse attention, for training and for inference, written for reading: it holds a [time, time] matrix.

q is [batch, heads, time, dim]; k and v are [batch, kv_heads, time, dim]; scores is [batch, kv_heads, time, blocks].
A query reads its own block causally, and the top_k earlier blocks with the highest scores.
"""

import torch
from torch import Tensor

from teachkit.sas import shapes
from teachkit.sas.gates import log_gates, top_blocks


def gated_attention(
    q: Tensor, k: Tensor, v: Tensor, scores: Tensor, block_size: int = 64, top_k: int = 32, backend: str = "auto"
) -> Tensor:
    """Training: softmax(q Kᵀ + log g) V over the selected blocks. The loss reaches the scores through log g."""
    shapes.check_attention(q, k, v, scores, block_size, top_k, backend)
    history, visible = choose(scores, block_size, top_k)
    return mix(attention_weights(q, k, visible, per_token(log_gates(scores, history), block_size)), v)


def sparse_attention(
    q: Tensor, k: Tensor, v: Tensor, scores: Tensor, block_size: int = 64, top_k: int = 32, backend: str = "auto"
) -> Tensor:
    """Inference: the same blocks with no gates. Only the ranking matters, so the scores get no gradient."""
    shapes.check_attention(q, k, v, scores, block_size, top_k, backend)
    _, visible = choose(scores, block_size, top_k)
    return mix(attention_weights(q, k, visible), v)


def outer_gated_attention(
    q: Tensor, k: Tensor, v: Tensor, scores: Tensor, block_size: int = 64, top_k: int = 32
) -> Tensor:
    """The paper's ablation: softmax(q Kᵀ)(g ⊙ V). A gate can shrink a block's values, but not move attention."""
    shapes.check_attention(q, k, v, scores, block_size, top_k, "reference")
    history, visible = choose(scores, block_size, top_k)
    return mix(attention_weights(q, k, visible) * per_token(log_gates(scores, history).exp(), block_size), v)


def choose(scores: Tensor, block_size: int, top_k: int) -> tuple[Tensor, Tensor]:
    """Which blocks are each query's history, and which tokens it reads."""
    positions = torch.arange(scores.shape[2], device=scores.device)
    blocks, own = torch.arange(scores.shape[3], device=scores.device), positions[:, None] // block_size
    history = blocks < own  # [time, blocks]
    best = top_blocks(scores.detach().masked_fill(~history, -torch.inf), top_k)
    selected = torch.zeros_like(scores, dtype=torch.bool).scatter(-1, best, True) & history
    return history, per_token(selected | (blocks == own), block_size) & (positions <= positions[:, None])


def per_token(by_block: Tensor, block_size: int) -> Tensor:
    """[batch, kv_heads, time, blocks] -> [batch, kv_heads, 1, time, time]: a group of query heads shares it."""
    return by_block[:, :, None, :, torch.arange(by_block.shape[2], device=by_block.device) // block_size]


def attention_weights(q: Tensor, k: Tensor, visible: Tensor, bias: Tensor | float = 0) -> Tensor:
    """[batch, kv_heads, group, time, time], in float32 at least."""
    exact = torch.promote_types(q.dtype, torch.float32)
    logits = q.unflatten(1, (k.shape[1], -1)).to(exact) @ k[:, :, None].to(exact).mT / q.shape[-1] ** 0.5
    return (logits + bias).masked_fill(~visible, -torch.inf).softmax(-1)


def mix(weights: Tensor, v: Tensor) -> Tensor:
    return (weights @ v[:, :, None].to(weights.dtype)).flatten(1, 2).to(v.dtype)
