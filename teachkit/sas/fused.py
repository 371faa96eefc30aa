"""Chooses SAS's kernels, and makes the training kernels one node of the autograd graph."""

from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from teachkit import backends
from teachkit.sas import gates
from teachkit_kernels.pairs import Pairs, invert

DTYPES = {
    "cpu": (torch.float32, torch.float64, torch.bfloat16),
    "triton": (torch.float32, torch.float16, torch.bfloat16),
}
TRITON_DIM = 256


def kernels(job: str, backend: str, *inputs: Tensor) -> ModuleType | None:
    """The module for "training" or "decode", or None for the readable path."""
    package = backends.choose(backend, inputs[0], lambda name: obstacle(job, name, inputs))
    return import_module(f"teachkit_kernels.{package}.sas_{job}") if package else None


def obstacle(job: str, backend: str, inputs: tuple[Tensor, ...]) -> str | None:
    for x in inputs:
        if x.dtype not in DTYPES[backend] and (job, backend, x.dtype) != ("training", "cpu", torch.float16):
            return f"it does not take {x.dtype}"
        if backend == "triton" and x.dtype == torch.bfloat16 and backends.interpreting():
            return "Triton's interpreter is silently wrong in bfloat16"
        if backend == "triton" and x.shape[-1] > TRITON_DIM:
            return f"dim may be {TRITON_DIM} at most, got {x.shape[-1]}"
        if job == "decode" and backend == "cpu" and x.shape[-1] % 16:
            return f"dim and gate_dim must be multiples of 16, got {x.shape[-1]}"
        if job == "decode" and x.requires_grad and torch.is_grad_enabled():
            return "the decode kernels give no gradient: call them under torch.no_grad()"
    return None


def select(scores: Tensor, history: Tensor, top_k: int, pinned: bool, backend: str) -> Tensor:
    """For many queries at once. On a GPU there are rows enough to fill the card, and torch.topk serves."""
    if scores.is_cpu and backend in ("auto", "cpu"):
        from teachkit_kernels.cpu.sas_decode import select

        return select(scores, history, top_k, pinned)
    return gates.select(scores, history, top_k, pinned)


def attend(
    kernels: ModuleType, q: Tensor, k: Tensor, v: Tensor, slots: Tensor, gates: Tensor, block_size: int
) -> Tensor:
    """The kernels see one axis of units, which are the KV heads of all rows."""
    grouped = q.unflatten(1, (k.shape[1], -1))
    grouped, k, v, slots, gates = (each.flatten(0, 1) for each in (grouped, k, v, slots, gates))
    blocks = -(-k.shape[1] // block_size)
    pairs = invert(slots, blocks, kernels.span(grouped, blocks, slots.shape[2]))
    return BlockAttention.apply(kernels, pairs, block_size, grouped, k, v, gates).reshape(q.shape)


class BlockAttention(torch.autograd.Function):
    """Keeps the output and its log-sum-exp. The backward pass makes the attention weights again from those."""

    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, pairs: Pairs, block_size: int, *inputs: Tensor) -> Tensor:
        out, lse = kernels.forward(*inputs, pairs, block_size)
        out = out.to(inputs[0].dtype)
        ctx.kernels, ctx.sizes, ctx.block_size = kernels, pairs[2:], block_size
        ctx.save_for_backward(*inputs, pairs.order, pairs.bounds, out, lse)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, order, bounds, out, lse = ctx.saved_tensors
        delta = out.to(lse.dtype, copy=True).mul_(d_out).sum(-1)
        gradients = ctx.kernels.backward(*inputs, Pairs(order, bounds, *ctx.sizes), ctx.block_size, lse, delta, d_out)
        return None, None, None, *gradients
