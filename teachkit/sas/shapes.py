"""Checks on the arguments of the attention functions."""

from torch import Tensor

from teachkit import checks


def check_group(heads: int, kv_heads: int) -> None:
    if heads % kv_heads:
        raise ValueError(f"heads must be a multiple of kv_heads, got {heads} heads and {kv_heads} kv_heads")


def check_common(q: Tensor, k: Tensor, v: Tensor, block_size: int, top_k: int, backend: str) -> None:
    checks.at_least(1, block_size=block_size, top_k=top_k)
    checks.one_of(checks.BACKENDS, backend=backend)
    if backend in ("cpu", "triton"):
        raise ValueError(f"backend={backend!r} cannot serve this call: SAS has no such kernel. Use backend='auto'.")
    checks.shape("q", q, batch=None, heads=None, time=None, dim=None)
    checks.shape("k", k, batch=len(q), kv_heads=None, time=None, dim=q.shape[3])
    checks.shape("v", v, batch=len(q), kv_heads=k.shape[1], time=k.shape[2], dim=q.shape[3])
    if k.numel() == 0:
        raise ValueError(f"k must not be empty, got shape {list(k.shape)}")
    check_group(q.shape[1], k.shape[1])
    checks.same("dtype", q=q, k=k, v=v)


def check_attention(q: Tensor, k: Tensor, v: Tensor, scores: Tensor, block_size: int, top_k: int, backend: str) -> None:
    check_common(q, k, v, block_size, top_k, backend)
    batch, kv_heads, time, dim = k.shape
    checks.shape("q", q, batch=batch, heads=None, time=time, dim=dim)
    checks.shape("scores", scores, batch=batch, kv_heads=kv_heads, time=time, blocks=-(-time // block_size))
    checks.same("device", q=q, k=k, v=v, scores=scores)


def check_decode(
    q: Tensor, k: Tensor, v: Tensor, gate_query: Tensor, summaries: Tensor, block_size: int, top_k: int, backend: str
) -> None:
    check_common(q, k, v, block_size, top_k, backend)
    batch, kv_heads, time, dim = k.shape
    checks.shape("q", q, batch=batch, heads=None, time=1, dim=dim)
    checks.shape("gate_query", gate_query, batch=batch, kv_heads=kv_heads, gate_dim=None)
    history, gate_dim = (time - 1) // block_size, gate_query.shape[2]
    checks.shape("summaries", summaries, batch=batch, kv_heads=kv_heads, blocks=history, gate_dim=gate_dim)
    checks.same("device", q=q, k=k, v=v, gate_query=gate_query, summaries=summaries)
    checks.same("dtype", gate_query=gate_query, summaries=summaries)
