"""What one layer of a real model reads, for many queries at once. The scores are made a chunk of queries at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit import checks
from teachkit.sas import ablations, attention, baselines, fused
from teachkit.sas.hf.settings import Settings
from teachkit.sas.selector import Selector

CHUNK = 2**24  # how many scores, or dense attention weights, exist at a time
GPU_WEIGHTS_CHUNK = 2**26  # a card needs more queries than a CPU to be busy
GPU_SCORES_CHUNK = 2**28  # and with few queries, each block's list of them would not fill a tile
GPU_TRAINING_CHUNK = 2**29  # training runs each chunk twice if there are several; this holds Qwen3-4B at 32K in one


@dataclass
class Reading:
    """One layer's attention for rows that start together. This is the object that an observer gets.

    q, k and v have had RoPE, and have no left padding.
    """

    layer: int
    q: Tensor  # [batch, heads, queries, dim]
    k: Tensor  # [batch, kv_heads, time, dim]
    v: Tensor
    attention: str  # "dense", "gated" or "sparse"
    settings: Settings
    selector: Selector
    gate_queries: Callable[[], Tensor]  # these two are the selector's, and are made when first needed
    summaries: Callable[[], Tensor]

    @cached_property
    def history(self) -> Tensor:
        """How many blocks come before each query's own, [queries]."""
        return attention.positions(self.q, self.k) // self.settings.block_size

    def chunks(self, by_token: bool = False, first: int = 0) -> Iterator[slice]:
        """Runs of queries, from `first` on, whose scores are few enough to hold. With `by_token`: whose weights are."""
        batch, heads, queries, _ = self.q.shape
        by_token = by_token or self.settings.method == "oracle"
        columns = self.k.shape[2] if by_token else max(self.k.shape[2] // self.settings.block_size, 1)
        limit = CHUNK
        if self.q.is_cuda and by_token:
            limit = GPU_WEIGHTS_CHUNK
        elif self.q.is_cuda:
            limit = GPU_TRAINING_CHUNK if self.attention == "gated" else GPU_SCORES_CHUNK
        size = max(limit // (batch * heads * columns), 1)
        return (slice(start, min(start + size, queries)) for start in range(first, queries, size))

    def up_to(self, chunk: slice) -> tuple[Tensor, Tensor]:
        """These queries, and the keys that they can see."""
        past = self.k.shape[2] - self.q.shape[2]
        return self.q[:, :, chunk], self.k[:, :, : past + chunk.stop]

    def scores(self, chunk: slice) -> Tensor:
        """These queries' scores for the blocks that they can see, [batch, kv_heads, queries, blocks]."""
        q, k = self.up_to(chunk)
        if self.settings.method == "oracle":
            return baselines.peak_attention(q, k, self.settings.block_size, self.settings.backend)
        history = (k.shape[2] - 1) // self.settings.block_size
        scores = self.selector.score(self.gate_queries()[:, :, chunk], self.summaries()[:, :, :history])
        name = f"the scores of {type(self.selector).__name__}"
        checks.shape(name, scores, batch=len(k), kv_heads=k.shape[1], time=q.shape[2], blocks=history)
        return pad(scores, (0, 1))  # no query has the last block in its history

    @cached_property
    def blocks(self) -> Tensor:
        """The hard Top-K, [batch, kv_heads, queries, top_k], with -1 in empty slots."""
        settings = self.settings
        parts = [
            fused.select(self.scores(chunk), self.history[chunk], settings.top_k, settings.pinned, settings.backend)
            for chunk in self.chunks()
        ]
        slots = parts[-1].shape[3]  # early chunks have fewer blocks to choose from, and so may have fewer slots
        return torch.cat([pad(part, (0, slots - part.shape[3]), value=-1) for part in parts], 2)

    def weights(self) -> Tensor:
        """The attention weights of this pass, [batch, heads, queries, time]."""
        settings = self.settings
        if self.attention == "gated":
            scores = self.scores(slice(0, self.q.shape[2]))
            sizes = (settings.block_size, settings.top_k)
            return ablations.ablated_weights(
                self.q, self.k, scores, *sizes, gate=settings.gate, scope=settings.scope, pinned=settings.pinned
            )
        if self.attention == "dense":
            grouped = attention.attention_weights(self.q, self.k)
        elif settings.method == "streaming":
            grouped = baselines.streaming_weights(self.q, self.k, settings.block_size, settings.top_k)
        else:
            grouped = attention.block_weights(self.q, self.k, self.blocks, None, settings.block_size)
        return grouped.flatten(1, 2)
