"""SAS's attention over selected blocks: whether a kernel can serve a call, and the kernels as PyTorch operators."""

from typing import Any, Protocol

import torch
from torch import Tensor

from teachkit import backends
from teachkit_kernels.pairs import Pairs, invert

TRITON_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
CPU_DTYPES = (*TRITON_DTYPES, torch.float64)


class TrainingKernels(Protocol):
    """q is [units, group, queries, dim], where a unit is one row's KV head.

    `gates` holds the log-gates, [units, queries, slots], with -∞ in an empty slot.
    """

    def span(self, q: Tensor, blocks: int, slots: int, block_size: int) -> int:
        """After how many queries each block's list of queries is cut."""

    def forward(
        self, q: Tensor, k: Tensor, v: Tensor, gates: Tensor, pairs: Pairs, block_size: int
    ) -> tuple[Tensor, Tensor]:
        """The output and its log-sum-exp."""

    def backward(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        gates: Tensor,
        pairs: Pairs,
        block_size: int,
        out: Tensor,
        lse: Tensor,
        d_out: Tensor,
    ) -> tuple[Tensor, ...]:
        """The gradients of q, k, v and the log-gates."""


def kernels_of(package: str) -> TrainingKernels:
    return backends.kernels(package, "sas_training")


def package(backend: str, q: Tensor) -> str | None:
    """The package whose kernels serve these queries. With None, attention holds [queries, time] for each head."""
    return backends.choose(backend, q, lambda wanted: obstacle(wanted, q))


def obstacle(backend: str, q: Tensor) -> str | None:
    if backend == "triton":
        rows = q.shape[0] * q.shape[1] * q.shape[2]
        return triton_obstacle(q) if rows < 2**31 else f"batch × heads × queries must be below 2³¹, got {rows}"
    return None if q.dtype in CPU_DTYPES else f"it does not take {q.dtype}"


def triton_obstacle(x: Tensor) -> str | None:
    if x.dtype not in TRITON_DTYPES:
        return f"it does not take {x.dtype}"
    if x.dtype == torch.bfloat16 and backends.interpreting():
        return "Triton's interpreter is silently wrong in bfloat16"
    if x.shape[-1] > 256:
        return f"dim may be 256 at most, got {x.shape[-1]}"
    if x.shape[-1] > 128 and x.is_cuda and (torch.version.hip or torch.cuda.get_device_capability(x.device) < (8, 0)):
        return f"dim may be 128 at most in this card's 64 KB of shared memory, got {x.shape[-1]}"
    return None


def attend(package: str, q: Tensor, k: Tensor, v: Tensor, slots: Tensor, log_gates: Tensor, block_size: int) -> Tensor:
    """Attention over the blocks in `slots`. The kernels see one axis of units, which are the KV heads of all rows."""
    grouped = q.unflatten(1, (k.shape[1], -1))  # [batch, kv_heads, group, queries, dim]
    queries, keys, values, log_gates, slots = (each.flatten(0, 1) for each in (grouped, k, v, log_gates, slots))
    return BlockAttention.apply(queries, keys, values, log_gates, slots, block_size, package).reshape(q.shape)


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
        gradients = torch.ops.teachkit.sas_backward([*ctx.saved_tensors], d_out, ctx.block_size, ctx.package)
        return *gradients, None, None, None


def count_blocks(k: Tensor, block_size: int) -> int:
    return -(-k.shape[1] // block_size)


def forward_kernel(
    q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, slots: Tensor, block_size: int, package: str
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    kernels = kernels_of(package)
    blocks = count_blocks(k, block_size)
    pairs = invert(slots, blocks, kernels.span(q, blocks, slots.shape[2], block_size))
    out, lse = kernels.forward(q, k, v, log_gates, pairs, block_size)
    return out.to(q.dtype), lse, pairs.order, pairs.bounds


def forward_fake(
    q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, slots: Tensor, block_size: int, package: str
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    blocks = count_blocks(k, block_size)
    spans = -(-q.shape[2] // kernels_of(package).span(q, blocks, slots.shape[2], block_size))
    order = slots.new_empty(slots.numel(), dtype=torch.long)
    bounds = slots.new_empty(q.shape[0] * spans * blocks + 1, dtype=torch.long)
    return q.new_empty(q.shape), log_gates.new_empty(q.shape[:3]), order, bounds


def backward_kernel(saved: list[Tensor], d_out: Tensor, block_size: int, package: str) -> list[Tensor]:
    q, k, v, log_gates, out, lse, order, bounds = saved
    blocks = count_blocks(k, block_size)
    spans = (len(bounds) - 1) // (len(q) * blocks)
    pairs = Pairs(order, bounds, spans, blocks)
    gradients = kernels_of(package).backward(q, k, v, log_gates, pairs, block_size, out, lse, d_out)
    return [gradient.to(each.dtype) for gradient, each in zip(gradients, (q, k, v, log_gates), strict=True)]


backends.register("sas_forward", forward_kernel, forward_fake)
backends.register("sas_backward", backward_kernel, lambda saved, *_: [each.new_empty(each.shape) for each in saved[:4]])
