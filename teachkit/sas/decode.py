"""One step of decoding, in the three stages that the paper times: score, select, attend.

`extents` is each row's start and end in k and v, [batch, 2].
"""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from teachkit import backends
from teachkit.backends import sas_decode, shapes
from teachkit.sas import gates
from teachkit.sas.selector import score_blocks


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
    """Attention for the last of the `time` positions in k and v. It reads top_k blocks, and its own.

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
    scores: Tensor | None = None,
) -> Tensor:
    """Score, select, attend. A selector whose score is not a plain product passes the `scores` that it has made."""
    inputs = (q, k, v, gate_query) if scores is None else (q, k, v)
    package = sas_decode.package(backend, *inputs)
    if package is not None and torch.compiler.is_compiling():
        tensors = (q, k, v, gate_query, summaries, extents)
        return torch.ops.teachkit.sas_decode_step(*tensors, block_size, top_k, pinned, backend, scores)  # kept whole

    stages = stages_of(package)
    if scores is None:
        scores = stages.score(gate_query, summaries)  # grows with the context
    blocks = stages.select(scores, extents, block_size, top_k, pinned)  # grows with the context
    return stages.attend(q, k, v, blocks, extents, block_size)  # does not


backends.register("sas_decode_step", step, lambda q, *_: q.new_empty(q.shape))


class ReferenceStages:
    """The three stages in plain PyTorch."""

    def score(self, gate_query: Tensor, summaries: Tensor) -> Tensor:
        return score_blocks(gate_query[:, :, None], summaries)[:, :, 0]

    def select(self, scores: Tensor, extents: Tensor, block_size: int, top_k: int, pinned: bool = False) -> Tensor:
        return gates.select(scores, history_of(extents, block_size), top_k, pinned)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, extents: Tensor, block_size: int) -> Tensor:
        batch, kv_heads, _, _ = k.shape
        start, end = extents[:, None, None].unbind(-1)  # each [batch, 1, 1]
        own = history_of(extents, block_size)[:, None].expand(-1, kv_heads, 1)
        slots = torch.cat([own, blocks], -1)  # [batch, kv_heads, 1 + top_k]
        within = torch.arange(block_size, device=k.device)
        tokens = start + (slots[..., None] * block_size + within).flatten(2)  # [batch, kv_heads, tokens read]
        visible = (start <= tokens) & (tokens < end)  # an empty slot lies before the start
        tokens = tokens.where(visible, start)
        rows = torch.arange(batch, device=k.device)[:, None, None]
        heads = torch.arange(kv_heads, device=k.device)[:, None]
        return dense_decode(q, k[rows, heads, tokens], v[rows, heads, tokens], visible[:, :, None])


def stages_of(package: str | None) -> sas_decode.DecodeStages:
    return ReferenceStages() if package is None else backends.kernels(package, "sas_decode")


def history_of(extents: Tensor, block_size: int) -> Tensor:
    """How many blocks come before the block of each row's last token, [batch, 1]."""
    return (extents.diff() - 1).floor_divide_(block_size)


def dense_decode(q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None = None) -> Tensor:
    """Dense attention for one token. A group's heads go on SDPA's query axis, so each key is read once."""
    batch, kv_heads, _, dim = k.shape
    grouped = q.reshape(batch, kv_heads, -1, dim)  # [batch, kv_heads, group, dim]
    return scaled_dot_product_attention(grouped, k, v, visible).reshape(q.shape)
