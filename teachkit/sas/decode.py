"""One step of decoding, in the three stages that the paper times: score, select, attend.

`score`, `select` and `attend` are the readable stages. Each backend has a module with the same three.
"""

import sys
from types import ModuleType

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from teachkit.sas import fused, shapes
from teachkit.sas.gates import select
from teachkit.sas.selector import score_blocks

__all__ = ["attend", "decode_attention", "dense_decode", "history_of", "score", "select", "stages_for", "step"]


def decode_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate_query: Tensor,
    summaries: Tensor,
    block_size: int = 64,
    top_k: int = 32,
    backend: str = "auto",
    *,
    pinned: bool = False,
    starts: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """Attention for the last of the `time` positions in k and v. Of those it reads top_k blocks and its own.

    q is [batch, heads, 1, dim]; gate_query is [batch, kv_heads, gate_dim];
    summaries is [batch, kv_heads, (time - 1) // block_size, gate_dim].
    With `starts` or `lengths`, row r is k[r, :, starts[r] : lengths[r]], and its summaries come first in its row.
    """
    extents = shapes.check_decode(q, k, v, gate_query, summaries, block_size, top_k, starts, lengths)
    return step(q, k, v, gate_query, summaries, extents, block_size, top_k, pinned, backend)


def step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate_query: Tensor,
    summaries: Tensor,
    extents: Tensor,
    block_size: int,
    top_k: int,
    pinned: bool,
    backend: str,
) -> Tensor:
    stages = stages_for(backend, q, k, v, gate_query)
    if hasattr(stages, "can_fuse") and stages.can_fuse(summaries):  # the lines below, as one CPU kernel
        return stages.fused_step(q, k, v, gate_query, summaries, extents, block_size, top_k, pinned)
    scores = stages.score(gate_query, summaries)  # grows with the context
    blocks = stages.select(scores, history_of(extents, block_size), top_k, pinned)  # grows with the context
    return stages.attend(q, k, v, blocks, extents, block_size)  # does not


def history_of(extents: Tensor, block_size: int) -> Tensor:
    """Each row's start and end, [batch, 2] -> how many blocks come before its last token's, [batch, 1]."""
    return (extents.diff() - 1).floor_divide_(block_size)


def stages_for(backend: str, *inputs: Tensor) -> ModuleType:
    return fused.kernels("decode", backend, *inputs) or sys.modules[__name__]


def score(gate_query: Tensor, summaries: Tensor) -> Tensor:
    return score_blocks(gate_query[:, :, None], summaries)[:, :, 0]


def attend(q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, extents: Tensor, block_size: int) -> Tensor:
    """blocks is [batch, kv_heads, top_k], with -1 in empty slots; extents is each row's start and end, [batch, 2]."""
    batch, kv_heads, _, _ = k.shape
    start, end = extents[:, None, None].unbind(-1)
    slots = torch.cat([history_of(extents, block_size)[:, None].expand(-1, kv_heads, 1), blocks], -1)
    tokens = start + (slots[..., None] * block_size + torch.arange(block_size, device=k.device)).flatten(2)
    visible = (start <= tokens) & (tokens < end)
    rows, heads = torch.arange(batch, device=k.device)[:, None, None], torch.arange(kv_heads, device=k.device)[:, None]
    tokens = torch.where(visible, tokens, start)
    return dense_decode(q, k[rows, heads, tokens], v[rows, heads, tokens], visible[:, :, None])


def dense_decode(q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None = None) -> Tensor:
    """A group's query heads go on the query axis, so each key is read once. That is SDPA's fastest form here."""
    return scaled_dot_product_attention(q.reshape(*k.shape[:2], -1, q.shape[3]), k, v, visible).reshape(q.shape)
