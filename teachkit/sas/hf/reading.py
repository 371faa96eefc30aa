"""One layer's attention in a real model: for many queries at once, with the scores made a chunk at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from teachkit.sas import ablations, baselines, fused
from teachkit.sas.attention import block_attention, positions
from teachkit.sas.selector import Selector

CHUNK = 2**24  # how many scores or attention weights exist at a time


@dataclass(frozen=True)
class Settings:
    method: str = "attngate"
    block_size: int = 64
    top_k: int = 32
    pinned: bool = False
    mode: str = "dense"
    gate: str = "softmax"
    scope: str = "sparse"
    backend: str = "auto"


@dataclass
class Reading:
    """q, k and v have had RoPE, and have no left padding. Observers get one of these for each layer."""

    layer: int
    q: Tensor
    k: Tensor
    v: Tensor
    settings: Settings
    selector: Selector
    gate_queries: Callable[[], Tensor]  # these two are the selector's, and are made when first needed
    summaries: Callable[[], Tensor]

    @cached_property
    def history(self) -> Tensor:
        return positions(self.q, self.k) // self.settings.block_size

    def chunks(self, by_token: bool = False, first: int = 0) -> Iterator[slice]:
        """Runs of queries whose scores, or whose dense attention weights, are few enough to hold."""
        batch, heads, queries, _ = self.q.shape
        width = batch * heads * self.k.shape[2] // (1 if by_token else self.settings.block_size)
        size = max(1, CHUNK // max(width, 1))
        return (slice(lo, min(lo + size, queries)) for lo in range(first, queries, size))

    def up_to(self, chunk: slice) -> tuple[Tensor, Tensor]:
        """These queries, and the keys that they can see."""
        return self.q[:, :, chunk], self.k[:, :, : self.k.shape[2] - self.q.shape[2] + chunk.stop]

    def scores(self, chunk: slice) -> Tensor:
        """[batch, kv_heads, queries, blocks], for the blocks of `up_to(chunk)`."""
        q, k = self.up_to(chunk)
        if self.settings.method == "oracle":
            return baselines.peak_attention(q, k, self.settings.block_size)
        history = (k.shape[2] - 1) // self.settings.block_size
        return pad(self.selector.score(self.gate_queries()[:, :, chunk], self.summaries()[:, :, :history]), (0, 1))

    @cached_property
    def blocks(self) -> Tensor:
        """The hard Top-K, [batch, kv_heads, queries, top_k], with -1 in empty slots."""
        s, chunks = self.settings, self.chunks(by_token=self.settings.method == "oracle")
        return join([fused.select(self.scores(c), self.history[c], s.top_k, s.pinned, s.backend) for c in chunks], -1)

    def sparse(self) -> Tensor:
        s = self.settings
        if s.method == "streaming":
            return baselines.streaming_attention(self.q, self.k, self.v, s.block_size, s.top_k)
        return block_attention(self.q, self.k, self.v, self.blocks, None, s.block_size, s.backend)

    def gated(self) -> Tensor:
        s, chunks = self.settings, list(self.chunks())
        if s.gate not in ablations.INNER:
            given = (self.q, self.k, self.v, self.scores(slice(0, self.q.shape[2])), s.block_size, s.top_k, s.backend)
            return ablations.ablated_attention(*given, gate=s.gate, scope=s.scope, pinned=s.pinned)

        def select(c: slice) -> tuple[Tensor, Tensor]:
            return ablations.selection(self.scores(c), self.history[c], s.top_k, s.gate, s.scope, s.pinned, s.backend)

        self.gate_queries(), self.summaries()  # outside the checkpoints, which run again in the backward pass
        parts = [checkpoint(select, c, use_reentrant=False) if len(chunks) > 1 else select(c) for c in chunks]
        blocks, log_gates = join([part[0] for part in parts], -1), join([part[1] for part in parts], 0)
        return block_attention(self.q, self.k, self.v, blocks, log_gates, s.block_size, s.backend)


def join(chunks: list[Tensor], empty: float) -> Tensor:
    """Early chunks have fewer blocks to choose from, and so may have fewer slots."""
    return torch.cat([pad(each, (0, chunks[-1].shape[3] - each.shape[3]), value=empty) for each in chunks], 2)
