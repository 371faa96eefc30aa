"""SAS's attention over selected blocks: whether a kernel can serve a call, and the kernels as PyTorch operators."""

from typing import Any, Protocol

import torch
from torch import Tensor

from teachkit import backends
from teachkit_kernels.pairs import Inputs, invert

TRITON_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
CPU_DTYPES = (*TRITON_DTYPES, torch.float64)
WIDE_BLOCK = 128  # tokens that the CPU's kernel takes at a time, if every block is read


class TrainingKernels(Protocol):
    """Attention over selected blocks. q is [units, group, queries, dim], where a unit is one row's KV head."""

    def span(self, q: Tensor, blocks: int, slots: int, block_size: int) -> int:
        """After how many queries each block's list of queries is cut."""

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """The output and its log-sum-exp."""

    def backward(self, inputs: Inputs, out: Tensor, lse: Tensor, d_out: Tensor) -> tuple[Tensor, ...]:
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


def by_block(slots: Tensor, log_gates: Tensor, blocks: int) -> Tensor:
    """The log-gate of every block, [..., blocks], with log 0 for those that are in no slot."""
    closed = log_gates.new_full((*slots.shape[:-1], blocks + 1), -torch.inf)  # the first column takes the empty slots
    return closed.scatter(-1, slots + 1, log_gates)[..., 1:]


def attend(package: str, q: Tensor, k: Tensor, v: Tensor, slots: Tensor, log_gates: Tensor, block_size: int) -> Tensor:
    """Attention over the blocks in `slots`. The kernels see one axis of units, which are the KV heads of all rows."""
    if package == "cpu" and (slots.shape[3] - 1) * block_size >= k.shape[2]:  # a slot for every block, as in full scope
        width = max(WIDE_BLOCK // block_size, 1)  # so many blocks become one, in which each keeps its gate
        block_size *= width
        wide = torch.arange(-(-k.shape[2] // block_size), device=k.device)
        log_gates = by_block(slots, log_gates, len(wide) * width)
        slots = wide.where(wide <= slots[..., :1] // width, -1)  # up to the query's own
    grouped = q.unflatten(1, (k.shape[1], -1))  # [batch, kv_heads, group, queries, dim]
    by_unit = [each.flatten(0, 1).contiguous() for each in (grouped, k, v, log_gates, slots)]
    return BlockAttention.apply(package, block_size, *by_unit).reshape(q.shape)


class BlockAttention(torch.autograd.Function):
    """The training kernels as one node of the autograd graph. `given` is q, k, v, the log-gates and the slots.

    It keeps the output and its log-sum-exp. The backward pass makes the attention weights again from those.
    """

    @staticmethod
    def forward(ctx: Any, package: str, block_size: int, *given: Tensor) -> Tensor:
        out, lse, order, bounds = torch.ops.teachkit.sas_forward(package, block_size, given)
        ctx.save_for_backward(*given[:4], order, bounds, out, lse)
        ctx.settings = (package, block_size)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        gradients = torch.ops.teachkit.sas_backward(*ctx.settings, [*ctx.saved_tensors], d_out.contiguous())
        return None, None, *gradients, None


def forward_kernel(package: str, block_size: int, given: list[Tensor]) -> list[Tensor]:
    q, k, v, log_gates, slots = given
    blocks = -(-k.shape[1] // block_size)
    span = kernels_of(package).span(q, blocks, slots.shape[2], block_size)
    order, bounds = invert(slots, blocks, span)
    out, lse = kernels_of(package).forward(Inputs(q, k, v, log_gates, order, bounds, block_size))
    return [out.to(q.dtype), lse, order, bounds]


def forward_fake(package: str, block_size: int, given: list[Tensor]) -> list[Tensor]:
    q, k, _, log_gates, slots = given
    blocks = -(-k.shape[1] // block_size)
    span = kernels_of(package).span(q, blocks, slots.shape[2], block_size)
    return [q.new_empty(q.shape), log_gates.new_empty(q.shape[:3]), *invert(slots, blocks, span)]


def backward_kernel(package: str, block_size: int, saved: list[Tensor], d_out: Tensor) -> list[Tensor]:
    q, k, v, log_gates, order, bounds, out, lse = saved
    gradients = kernels_of(package).backward(Inputs(q, k, v, log_gates, order, bounds, block_size), out, lse, d_out)
    return [gradient.to(each.dtype) for gradient, each in zip(gradients, (q, k, v, log_gates), strict=True)]


def backward_fake(package: str, block_size: int, saved: list[Tensor], d_out: Tensor) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in saved[:4]]


backends.register("sas_forward", forward_kernel, forward_fake)
backends.register("sas_backward", backward_kernel, backward_fake)
