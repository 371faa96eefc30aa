"""Decides whether SAS's kernels can serve a call, and makes them PyTorch operators.

torch.compile cannot look inside Numba. It keeps an operator whole, and asks its "fake" for the shapes of its results.
"""

from typing import Any

import torch
from torch import Tensor

from teachkit import backends
from teachkit.sas import families, gates
from teachkit_kernels.pairs import Pairs, invert

TRITON_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
CPU_DECODE_DTYPES = (torch.float32, torch.float64, torch.bfloat16)
CPU_TRAINING_DTYPES = (*CPU_DECODE_DTYPES, torch.float16)
TRITON_LARGEST_DIM = 256
CPU_DECODE_LANES = 16


def training_package(backend: str, q: Tensor) -> str | None:
    """The package whose training kernels serve this call, or None for the readable path."""
    return backends.choose(backend, q, lambda name: training_obstacle(name, q))


def decode_package(backend: str, *inputs: Tensor) -> str | None:
    """The package whose decode kernels serve this call, or None for the readable path."""
    return backends.choose(backend, inputs[0], lambda name: decode_obstacle(name, inputs))


def training_obstacle(backend: str, q: Tensor) -> str | None:
    if backend == "triton":
        return triton_obstacle(q)
    return None if q.dtype in CPU_TRAINING_DTYPES else f"it does not take {q.dtype}"


def decode_obstacle(backend: str, inputs: tuple[Tensor, ...]) -> str | None:
    for x in inputs:
        reason = triton_obstacle(x) if backend == "triton" else cpu_decode_obstacle(x)
        if reason:
            return reason
        if x.requires_grad and torch.is_grad_enabled():
            return "the decode kernels give no gradient: call them under torch.no_grad()"
    return None


def triton_obstacle(x: Tensor) -> str | None:
    if x.dtype not in TRITON_DTYPES:
        return f"it does not take {x.dtype}"
    if x.dtype == torch.bfloat16 and backends.interpreting():
        return "Triton's interpreter is silently wrong in bfloat16"
    if x.shape[-1] > TRITON_LARGEST_DIM:
        return f"dim may be {TRITON_LARGEST_DIM} at most, got {x.shape[-1]}"
    return None


def cpu_decode_obstacle(x: Tensor) -> str | None:
    if x.dtype not in CPU_DECODE_DTYPES:
        return f"it does not take {x.dtype}"
    if x.shape[-1] % CPU_DECODE_LANES:
        return f"dim and gate_dim must be multiples of {CPU_DECODE_LANES}, got {x.shape[-1]}"
    return None


def select(scores: Tensor, history: Tensor, top_k: int, pinned: bool, backend: str) -> Tensor:
    """`gates.select` for many queries at once. On a GPU they fill the card, so it needs no kernel there."""
    if scores.is_cpu and backend in ("auto", "cpu"):
        return torch.ops.teachkit.sas_select(scores.detach(), history, top_k, bool(pinned))
    return gates.select(scores, history, top_k, pinned)


def attend(package: str, q: Tensor, k: Tensor, v: Tensor, slots: Tensor, log_gates: Tensor, block_size: int) -> Tensor:
    """Attention over the blocks in `slots`. The kernels see one axis of units, which are the KV heads of all rows."""
    grouped = q.unflatten(1, (k.shape[1], -1))  # [batch, kv_heads, group, queries, dim]
    by_unit = [each.flatten(0, 1) for each in (grouped, k, v, log_gates, slots)]
    return BlockAttention.apply(*by_unit, block_size, package).reshape(q.shape)


class BlockAttention(torch.autograd.Function):
    """The training kernels as one node of the autograd graph.

    It keeps the output and its log-sum-exp. The backward pass makes the attention weights again from those.
    """

    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, slots: Tensor, block_size: int, package: str
    ) -> Tensor:
        out, lse, order, bounds = torch.ops.teachkit.sas_forward(q, k, v, log_gates, slots, block_size, package)
        ctx.save_for_backward(q, k, v, log_gates, out, lse, order, bounds)
        ctx.block_size = block_size
        ctx.package = package
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        gradients = torch.ops.teachkit.sas_backward(*ctx.saved_tensors, d_out, ctx.block_size, ctx.package)
        return *gradients, None, None, None


def count_blocks(k: Tensor, block_size: int) -> int:
    return -(-k.shape[1] // block_size)


def select_kernel(scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> Tensor:
    return families.cpu_decode().select(scores, history, top_k, pinned)


def select_fake(scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> Tensor:
    return scores.new_empty(*scores.shape[:-1], torch.sym_min(top_k, scores.shape[-1]), dtype=torch.long)


def forward_kernel(
    q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, slots: Tensor, block_size: int, package: str
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    kernels = families.training(package)
    blocks = count_blocks(k, block_size)
    pairs = invert(slots, blocks, kernels.span(q, blocks, slots.shape[2]))
    out, lse = kernels.forward(q, k, v, log_gates, pairs, block_size)
    return out.to(q.dtype), lse, pairs.order, pairs.bounds


def forward_fake(
    q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, slots: Tensor, block_size: int, package: str
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    blocks = count_blocks(k, block_size)
    spans = -(-q.shape[2] // families.training(package).span(q, blocks, slots.shape[2]))
    order = slots.new_empty(slots.numel(), dtype=torch.long)
    bounds = slots.new_empty(q.shape[0] * spans * blocks + 1, dtype=torch.long)
    return q.new_empty(q.shape), log_gates.new_empty(q.shape[:3]), order, bounds


def backward_kernel(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    log_gates: Tensor,
    out: Tensor,
    lse: Tensor,
    order: Tensor,
    bounds: Tensor,
    d_out: Tensor,
    block_size: int,
    package: str,
) -> list[Tensor]:
    blocks = count_blocks(k, block_size)
    spans = (len(bounds) - 1) // (len(q) * blocks)
    pairs = Pairs(order, bounds, spans, blocks)
    delta = out.to(lse.dtype, copy=True).mul_(d_out).sum(-1)
    return list(families.training(package).backward(q, k, v, log_gates, pairs, block_size, lse, delta, d_out))


def backward_fake(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, *_: Any) -> list[Tensor]:
    return [log_gates.new_empty(each.shape) for each in (q, k, v, log_gates)]


def summary_kernel(
    k: Tensor, extents: Tensor, cos: Tensor, sin: Tensor, weight: Tensor, norm: Tensor, summaries: Tensor
) -> None:
    families.gpu_summaries().update_summaries(k, extents, cos, sin, weight, norm, summaries)


def register(name: str, kernel: Any, fake: Any, writes: tuple[str, ...] = ()) -> None:
    """Makes `kernel` the operator torch.ops.teachkit.NAME. `writes` names the arguments that it changes in place.

    torch.library.custom_op does the same, but its first call imports the compiler, which takes over a second.
    """
    full_name = f"teachkit::{name}"
    torch.library.define(full_name, torch.library.infer_schema(kernel, mutates_args=writes))
    torch.library.impl(full_name, "default", kernel)
    torch.library.register_fake(full_name, fake)


register("sas_select", select_kernel, select_fake)
register("sas_forward", forward_kernel, forward_fake)
register("sas_backward", backward_kernel, backward_fake)
register("sas_update_summaries", summary_kernel, lambda *_: None, writes=("summaries",))
