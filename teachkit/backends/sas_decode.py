"""Whether SAS's decode kernels can serve a call, and what they provide. `sas.decode.step` runs them."""

from typing import Protocol

import torch
from torch import Tensor

from teachkit import backends
from teachkit.backends.sas_training import triton_obstacle

CPU_DTYPES = (torch.float32, torch.float64, torch.bfloat16)
CPU_LANES = 16


class DecodeStages(Protocol):
    """The three stages of a decode step."""

    def score(self, gate_query: Tensor, summaries: Tensor) -> Tensor:
        """[batch, kv_heads, blocks]."""

    def select(self, scores: Tensor, extents: Tensor, block_size: int, top_k: int, pinned: bool = False) -> Tensor:
        """[batch, kv_heads, top_k], with -1 in empty slots."""

    def attend(self, q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, extents: Tensor, block_size: int) -> Tensor:
        """[batch, heads, 1, dim]."""


def package(backend: str, *inputs: Tensor) -> str | None:
    """The package whose decode kernels serve this call, or None for the readable path."""
    return backends.choose(backend, inputs[0], lambda wanted: obstacle(wanted, inputs))


def obstacle(backend: str, inputs: tuple[Tensor, ...]) -> str | None:
    for x in inputs:
        if backend == "triton" and (reason := triton_obstacle(x)):
            return reason
        if backend == "cpu" and x.dtype not in CPU_DTYPES:
            return f"it does not take {x.dtype}"
        if backend == "cpu" and x.shape[-1] % CPU_LANES:
            return f"dim and gate_dim must be multiples of {CPU_LANES}, got {x.shape[-1]}"
        if x.requires_grad and torch.is_grad_enabled():
            return "the decode kernels give no gradient: call them under torch.no_grad()"
    return None


def update_summaries(
    k: Tensor, extents: Tensor, cos: Tensor, sin: Tensor, weight: Tensor, norm: Tensor, summaries: Tensor
) -> None:
    """Writes AttnGate's summary of a block that has just been finished. Only the GPU has this kernel."""
    backends.kernels("gpu", "sas_summaries").update_summaries(k, extents, cos, sin, weight, norm, summaries)


backends.register("sas_update_summaries", update_summaries, lambda *_: None, writes=("summaries",))
