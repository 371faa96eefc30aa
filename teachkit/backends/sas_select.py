"""SAS's Top-K kernels. scores is [batch, kv_heads, queries, blocks], and history is [queries]."""

from typing import Any

import torch
from torch import Tensor

from teachkit import backends
from teachkit.backends.sas_training import TRITON_DTYPES

MOST_GATES = 8192  # the kernel that makes the gates holds a query's scores in registers


def package(backend: str, scores: Tensor) -> str | None:
    """The package whose Top-K serves these scores, or None. It never raises: `backend` is a demand on attention."""
    if scores.is_cpu and backend in ("auto", "cpu"):
        return "cpu"
    suits_triton = backend in ("auto", "triton") and scores.dtype in TRITON_DTYPES
    return "gpu" if suits_triton and not backends.unavailable("triton", scores) else None


def has_softmax_kernel(backend: str, scores: Tensor) -> bool:
    """Whether `SoftmaxSelection` can serve. Under torch.compile the compiler fuses the gate instead."""
    return package(backend, scores) == "gpu" and scores.shape[-1] <= MOST_GATES and not torch.compiler.is_compiling()


class SoftmaxSelection(torch.autograd.Function):
    """The best blocks and the logs of their softmax gates, in one GPU kernel that keeps no gates for other blocks."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> tuple[Tensor, Tensor]:
        blocks, log_gates = backends.kernels("gpu", "sas_select").top_blocks_and_log_gates(
            scores, history, top_k, pinned
        )
        ctx.save_for_backward(scores, history, blocks)
        ctx.pinned = pinned
        return blocks, log_gates

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, _: Tensor, d_log_gates: Tensor) -> tuple[Tensor | None, ...]:
        d_scores = backends.kernels("gpu", "sas_select").gates_backward(*ctx.saved_tensors, d_log_gates, ctx.pinned)
        return d_scores, None, None, None


def select_kernel(scores: Tensor, history: Tensor, top_k: int, pinned: bool, package: str) -> Tensor:
    return backends.kernels(package, "sas_select").top_blocks(scores, history, top_k, pinned)


def select_fake(scores: Tensor, history: Tensor, top_k: int, *_: Any) -> Tensor:
    return scores.new_empty(*scores.shape[:-1], torch.sym_min(top_k, scores.shape[-1]), dtype=torch.long)


backends.register("sas_select", select_kernel, select_fake)
