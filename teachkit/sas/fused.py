"""Decides whether SAS's kernels can serve a call, and makes them PyTorch operators."""

from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from teachkit import backends
from teachkit.backends import register
from teachkit.sas import dense, families, gates
from teachkit_kernels.pairs import Pairs, invert

TRITON_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
CPU_DECODE_DTYPES = (torch.float32, torch.float64, torch.bfloat16)
CPU_TRAINING_DTYPES = (*CPU_DECODE_DTYPES, torch.float16)
TRITON_LARGEST_DIM = 256
TRITON_MOST_GATES = 8192  # the kernel that makes the gates holds a query's scores in registers
CPU_DECODE_LANES = 16


def training_package(backend: str, q: Tensor) -> str | None:
    """The package whose training kernels serve this call, or None for the readable path."""
    return backends.choose(backend, q, lambda name: training_obstacle(name, q))


def decode_package(backend: str, *inputs: Tensor) -> str | None:
    """The package whose decode kernels serve this call, or None for the readable path."""
    return backends.choose(backend, inputs[0], lambda name: decode_obstacle(name, inputs))


def training_obstacle(backend: str, q: Tensor) -> str | None:
    if backend == "triton":
        rows = q.shape[0] * q.shape[1] * q.shape[2]
        return triton_obstacle(q) if rows < 2**31 else f"batch × heads × queries must be below 2³¹, got {rows}"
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
    """`gates.select` for many queries at once."""
    package = selection_package(backend, scores)
    if package is None:
        return gates.select(scores, history, top_k, pinned)
    return torch.ops.teachkit.sas_select(scores.detach(), history, top_k, bool(pinned), package)


def selection_package(backend: str, scores: Tensor) -> str | None:
    """The package whose Top-K serves these scores, or None. It never raises: `backend` is a demand on attention."""
    if scores.is_cpu and backend in ("auto", "cpu"):
        return "cpu"
    suits_triton = backend in ("auto", "triton") and scores.dtype in TRITON_DTYPES
    return "gpu" if suits_triton and not backends.unavailable("triton", scores) else None


def has_gate_kernel(gate: gates.GateFunction, scope: str, scores: Tensor, backend: str) -> bool:
    """Whether one kernel can both select and make the log-gates. Under torch.compile the compiler fuses the gate."""
    if scope != "sparse" or selection_package(backend, scores) != "gpu" or torch.compiler.is_compiling():
        return False
    return scores.shape[-1] <= TRITON_MOST_GATES and is_stock_softmax(gate)


def is_stock_softmax(gate: gates.GateFunction) -> bool:
    """Whether the gate's code is that of `stock_softmax`. So an edit to `softmax_gate` is never passed over."""
    if not isinstance(gate, FunctionType):
        return False
    code = gate.__code__
    stock = stock_softmax.__code__
    same_constants = code.co_consts[1:] == stock.co_consts[1:]  # the first is the docstring
    return code.co_code == stock.co_code and code.co_names == stock.co_names and same_constants


def stock_softmax(scores: Tensor, top_k: int) -> Tensor:
    """The gate that the kernel computes. To train with another gate, edit `softmax_gate` and leave this alone."""
    return scores.softmax(-1)


def select_with_gates(scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> tuple[Tensor, Tensor]:
    """The best blocks, and the logs of their softmax gates. Both are [batch, kv_heads, queries, top_k]."""
    return SoftmaxSelection.apply(scores, history, top_k, bool(pinned))


class SoftmaxSelection(torch.autograd.Function):
    """Top-K and the log-gates as one node of the autograd graph. It keeps no tensor of gates for all the blocks."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> tuple[Tensor, Tensor]:
        blocks, log_gates = torch.ops.teachkit.sas_gates(scores, history, top_k, pinned)
        ctx.save_for_backward(scores, history, blocks)
        ctx.pinned = pinned
        return blocks, log_gates

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, _: Tensor, d_log_gates: Tensor) -> tuple[Tensor | None, ...]:
        d_scores = torch.ops.teachkit.sas_gates_backward(*ctx.saved_tensors, d_log_gates, ctx.pinned)
        return d_scores, None, None, None


def attend(package: str, q: Tensor, k: Tensor, v: Tensor, slots: Tensor, log_gates: Tensor, block_size: int) -> Tensor:
    """Attention over the blocks in `slots`. The kernels see one axis of units, which are the KV heads of all rows."""
    grouped = q.unflatten(1, (k.shape[1], -1))  # [batch, kv_heads, group, queries, dim]
    queries, keys, values, log_gates, slots = (each.flatten(0, 1) for each in (grouped, k, v, log_gates, slots))
    every_block_has_a_slot = slots.shape[2] > count_blocks(keys, block_size)
    if every_block_has_a_slot and dense.serves(package, keys):
        return dense.attend(queries, keys, values, log_gates, slots, block_size).reshape(q.shape)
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
        gradients = torch.ops.teachkit.sas_backward(*ctx.saved_tensors, d_out, ctx.block_size, ctx.package)
        return *gradients, None, None, None


def count_blocks(k: Tensor, block_size: int) -> int:
    return -(-k.shape[1] // block_size)


def select_kernel(scores: Tensor, history: Tensor, top_k: int, pinned: bool, package: str) -> Tensor:
    return families.selection(package).top_blocks(scores, history, top_k, pinned)


def select_fake(scores: Tensor, history: Tensor, top_k: int, *_: Any) -> Tensor:
    return scores.new_empty(*scores.shape[:-1], torch.sym_min(top_k, scores.shape[-1]), dtype=torch.long)


def gates_kernel(scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> tuple[Tensor, Tensor]:
    return families.gpu_gates().top_blocks_and_log_gates(scores, history, top_k, pinned)


def gates_fake(scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> tuple[Tensor, Tensor]:
    blocks = select_fake(scores, history, top_k)
    return blocks, torch.empty_like(blocks, dtype=torch.float32)


def gates_backward_kernel(scores: Tensor, history: Tensor, blocks: Tensor, d_log_gates: Tensor, pinned: bool) -> Tensor:
    return families.gpu_gates().gates_backward(scores, history, blocks, d_log_gates, pinned)


def forward_kernel(
    q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, slots: Tensor, block_size: int, package: str
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    kernels = families.training(package)
    blocks = count_blocks(k, block_size)
    pairs = invert(slots, blocks, kernels.span(q, blocks, slots.shape[2], block_size))
    out, lse = kernels.forward(q, k, v, log_gates, pairs, block_size)
    return out.to(q.dtype), lse, pairs.order, pairs.bounds


def forward_fake(
    q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, slots: Tensor, block_size: int, package: str
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    blocks = count_blocks(k, block_size)
    spans = -(-q.shape[2] // families.training(package).span(q, blocks, slots.shape[2], block_size))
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
    gradients = families.training(package).backward(q, k, v, log_gates, pairs, block_size, out, lse, d_out)
    return [gradient.to(each.dtype) for gradient, each in zip(gradients, (q, k, v, log_gates), strict=True)]


def summary_kernel(
    k: Tensor, extents: Tensor, cos: Tensor, sin: Tensor, weight: Tensor, norm: Tensor, summaries: Tensor
) -> None:
    families.gpu_summaries().update_summaries(k, extents, cos, sin, weight, norm, summaries)


register("sas_select", select_kernel, select_fake)
register("sas_gates", gates_kernel, gates_fake)
register("sas_gates_backward", gates_backward_kernel, lambda scores, *_: scores.new_empty(scores.shape))
register("sas_forward", forward_kernel, forward_fake)
register("sas_backward", backward_kernel, dense.backward_fake)
register("sas_update_summaries", summary_kernel, lambda *_: None, writes=("summaries",))
