"""The CPU's kernels for passes that read every block, as PyTorch operators: full scope, and distillation's target.

The kernels see one axis of units, which are the KV heads of all rows.
"""

from typing import Any

import torch
from torch import Tensor

from teachkit.backends import register
from teachkit.sas import families

SHORTEST = 512  # tokens. On fewer, these kernels would not win back the time that they take to compile.


def serves(package: str | None, k: Tensor) -> bool:
    return package == "cpu" and k.shape[-2] >= SHORTEST


def attend(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, slots: Tensor, block_size: int) -> Tensor:
    """What `fused.BlockAttention` computes from the same arguments, by going through all the blocks."""
    blocks = -(-k.shape[1] // block_size)
    closed = log_gates.new_full((*slots.shape[:2], 1 + blocks), -torch.inf)  # the first column takes the empty slots
    return DenseAttention.apply(q, k, v, closed.scatter(-1, 1 + slots, log_gates)[..., 1:], block_size)


def peaks(q: Tensor, k: Tensor, block_size: int) -> Tensor:
    """What `baselines.peak_attention` computes, with no [queries, time] matrix."""
    grouped = q.unflatten(1, (k.shape[1], -1))  # [batch, kv_heads, group, queries, dim]
    by_unit = torch.ops.teachkit.sas_dense_peaks(grouped.flatten(0, 1), k.flatten(0, 1), block_size)
    return by_unit.unflatten(0, k.shape[:2])


class DenseAttention(torch.autograd.Function):
    """Attention with a log-gate for every block, [units, queries, blocks], as one node of the autograd graph."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, block_size: int) -> Tensor:
        out, lse = torch.ops.teachkit.sas_dense_forward(q, k, v, log_gates, block_size)
        ctx.save_for_backward(q, k, v, log_gates, out, lse)
        ctx.block_size = block_size
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        return *torch.ops.teachkit.sas_dense_backward(*ctx.saved_tensors, d_out, ctx.block_size), None


def forward_kernel(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, block_size: int) -> tuple[Tensor, Tensor]:
    out, lse = families.cpu_dense().forward(q, k, v, log_gates, block_size)
    return out.to(q.dtype), lse


def forward_fake(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, block_size: int) -> tuple[Tensor, Tensor]:
    return q.new_empty(q.shape), log_gates.new_empty(q.shape[:3])


def backward_kernel(
    q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, out: Tensor, lse: Tensor, d_out: Tensor, block_size: int
) -> list[Tensor]:
    gradients = families.cpu_dense().backward(q, k, v, log_gates, block_size, out, lse, d_out)
    return [gradient.to(each.dtype) for gradient, each in zip(gradients, (q, k, v, log_gates), strict=True)]


def backward_fake(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, *_: Any) -> list[Tensor]:
    """The training kernels give their gradients in the same shapes."""
    return [each.new_empty(each.shape) for each in (q, k, v, log_gates)]


def peaks_kernel(q: Tensor, k: Tensor, block_size: int) -> Tensor:
    return families.cpu_dense().peaks(q, k, open_gates(q, k, block_size), block_size)


def open_gates(q: Tensor, k: Tensor, block_size: int) -> Tensor:
    """log 1 for every block, which makes gated attention dense attention. The peaks have the same shape."""
    dtype = torch.promote_types(q.dtype, torch.float32)
    return q.new_zeros(len(q), q.shape[2], -(-k.shape[1] // block_size), dtype=dtype)


register("sas_dense_forward", forward_kernel, forward_fake)
register("sas_dense_backward", backward_kernel, backward_fake)
register("sas_dense_peaks", peaks_kernel, open_gates)
