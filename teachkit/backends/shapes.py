"""Checks on the arguments of SAS's attention functions. A kernel checks no bounds, so it relies on these."""

import torch
from torch import Tensor

from teachkit import checks


def check_group(heads: int, kv_heads: int) -> None:
    if heads % kv_heads:
        raise ValueError(f"heads must be a multiple of kv_heads, got {heads} heads and {kv_heads} kv_heads")


def check_common(q: Tensor, k: Tensor, v: Tensor, block_size: int) -> None:
    checks.at_least(1, block_size=block_size)
    checks.shape("q", q, batch=None, heads=None, time=None, dim=None)
    checks.shape("k", k, batch=len(q), kv_heads=None, time=None, dim=q.shape[3])
    checks.shape("v", v, batch=len(q), kv_heads=k.shape[1], time=k.shape[2], dim=q.shape[3])
    if k.numel() == 0:
        raise ValueError(f"k must not be empty, got shape {list(k.shape)}")
    if not 1 <= q.shape[2] <= k.shape[2]:
        raise ValueError(f"q must have from 1 to {k.shape[2]} positions, as k has, got shape {list(q.shape)}")
    check_group(q.shape[1], k.shape[1])
    checks.same("dtype", q=q, k=k, v=v)


def check_attention(q: Tensor, k: Tensor, v: Tensor, scores: Tensor, block_size: int, top_k: int) -> None:
    check_common(q, k, v, block_size)
    checks.at_least(1, top_k=top_k)
    batch, kv_heads, time, _ = k.shape
    checks.shape("scores", scores, batch=batch, kv_heads=kv_heads, time=q.shape[2], blocks=-(-time // block_size))
    checks.same("device", q=q, k=k, v=v, scores=scores)


def check_selection(q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, log_gates: Tensor | None, block_size: int) -> None:
    check_common(q, k, v, block_size)
    axes = {"batch": len(q), "kv_heads": k.shape[1], "time": q.shape[2]}
    checks.shape("blocks", blocks, integer=True, **axes, top_k=None)
    checks.same("device", q=q, k=k, v=v, blocks=blocks)
    if log_gates is not None:
        checks.shape("log_gates", log_gates, integer=False, **axes, top_k=blocks.shape[3])
        checks.same("device", q=q, log_gates=log_gates)


def check_decode(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate_query: Tensor,
    summaries: Tensor,
    block_size: int,
    top_k: int,
    starts: Tensor | None,
    lengths: Tensor | None,
) -> Tensor:
    """Returns each row's start and end, [batch, 2]. On a GPU they go unchecked: a check would wait for it."""
    check_common(q, k, v, block_size)
    checks.at_least(1, top_k=top_k)
    batch, kv_heads, time, dim = k.shape
    whole_rows = starts is None and lengths is None
    history = (time - 1) // block_size if whole_rows else None
    checks.shape("q", q, batch=batch, heads=None, time=1, dim=dim)
    checks.shape("gate_query", gate_query, batch=batch, kv_heads=kv_heads, gate_dim=None)
    checks.shape("summaries", summaries, batch=batch, kv_heads=kv_heads, blocks=history, gate_dim=gate_query.shape[2])
    checks.same("dtype", gate_query=gate_query, summaries=summaries)
    checks.same("device", q=q, k=k, v=v, gate_query=gate_query, summaries=summaries)
    extents = torch.arange(0, time + 1, time, device=q.device).expand(batch, 2).contiguous()  # each row is (0, time)
    for column, (name, given) in enumerate([("starts", starts), ("lengths", lengths)]):
        if given is not None:
            checks.shape(name, given, integer=True, batch=batch)
            checks.same("device", q=q, **{name: given})
            extents[:, column] = given
    can_look = not whole_rows and q.is_cpu and not torch.compiler.is_compiling()
    for start, end in extents.tolist() if can_look else []:
        if not 0 <= start < end <= time:
            raise ValueError(f"starts and lengths must satisfy 0 <= start < length <= {time}, got {start} and {end}")
        history = (end - start - 1) // block_size
        if history > summaries.shape[2]:
            raise ValueError(f"summaries must have {history} blocks at least, got shape {list(summaries.shape)}")
    return extents
