"""What each family of SAS's kernels provides, and where the families are. A package is "cpu" or "gpu".

Numba and Triton take seconds to import, so a family is imported when it is first used.
"""

from typing import Protocol

from torch import Tensor

from teachkit_kernels.pairs import Pairs


class TrainingKernels(Protocol):
    """Attention over selected blocks. q is [units, group, queries, dim], where a unit is one row's KV head.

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


class DenseKernels(Protocol):
    """The same attention over all blocks. `gates` holds a log-gate for every block, [units, queries, blocks]."""

    def forward(self, q: Tensor, k: Tensor, v: Tensor, gates: Tensor, block_size: int) -> tuple[Tensor, Tensor]:
        """The output and its log-sum-exp."""

    def backward(
        self, q: Tensor, k: Tensor, v: Tensor, gates: Tensor, block_size: int, out: Tensor, lse: Tensor, d_out: Tensor
    ) -> tuple[Tensor, ...]:
        """The gradients of q, k, v and the log-gates."""

    def peaks(self, q: Tensor, k: Tensor, gates: Tensor, block_size: int) -> Tensor:
        """The largest attention weight in each block, over a group's heads."""


class SelectionKernels(Protocol):
    """Top-K for many queries. scores is [batch, kv_heads, queries, blocks], and history is [queries]."""

    def top_blocks(self, scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> Tensor:
        """[batch, kv_heads, queries, top_k], with -1 in empty slots."""


class GateKernels(SelectionKernels, Protocol):
    """Top-K that can also make the logs of the selected blocks' softmax gates."""

    def top_blocks_and_log_gates(
        self, scores: Tensor, history: Tensor, top_k: int, pinned: bool
    ) -> tuple[Tensor, Tensor]: ...

    def gates_backward(
        self, scores: Tensor, history: Tensor, blocks: Tensor, d_log_gates: Tensor, pinned: bool
    ) -> Tensor:
        """The gradient of the scores."""


class DecodeStages(Protocol):
    """The three stages of a decode step."""

    def score(self, gate_query: Tensor, summaries: Tensor) -> Tensor:
        """[batch, kv_heads, blocks]."""

    def select(self, scores: Tensor, extents: Tensor, block_size: int, top_k: int, pinned: bool = False) -> Tensor:
        """[batch, kv_heads, top_k], with -1 in empty slots."""

    def attend(self, q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, extents: Tensor, block_size: int) -> Tensor:
        """[batch, heads, 1, dim]."""


class FusingDecodeStages(DecodeStages, Protocol):
    """Stages that can also run as one kernel."""

    def can_fuse(self, summaries: Tensor) -> bool: ...

    def fused_step(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        gate_query: Tensor,
        summaries: Tensor,
        extents: Tensor,
        block_size: int,
        top_k: int,
        pinned: bool,
    ) -> Tensor: ...


class SummaryKernels(Protocol):
    """AttnGate's summary of a block that has just been finished."""

    def update_summaries(
        self, k: Tensor, extents: Tensor, cos: Tensor, sin: Tensor, weight: Tensor, norm: Tensor, summaries: Tensor
    ) -> None: ...


def training(package: str) -> TrainingKernels:
    if package == "cpu":
        from teachkit_kernels.cpu import sas_training as numba_kernels

        return numba_kernels
    from teachkit_kernels.gpu import sas_training as triton_kernels

    return triton_kernels


def cpu_dense() -> DenseKernels:
    from teachkit_kernels.cpu import sas_dense

    return sas_dense


def selection(package: str) -> SelectionKernels:
    if package == "cpu":
        from teachkit_kernels.cpu import sas_decode

        return sas_decode
    return gpu_gates()


def gpu_gates() -> GateKernels:
    from teachkit_kernels.gpu import sas_select

    return sas_select


def cpu_decode() -> FusingDecodeStages:
    from teachkit_kernels.cpu import sas_decode

    return sas_decode


def gpu_decode() -> DecodeStages:
    from teachkit_kernels.gpu import sas_decode

    return sas_decode


def gpu_summaries() -> SummaryKernels:
    from teachkit_kernels.gpu import sas_summaries

    return sas_summaries
