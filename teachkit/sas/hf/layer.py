"""One attention layer in one forward pass: what it scores, and what it reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit.backends import sas_training
from teachkit.sas import ablations, attention, gates
from teachkit.sas.hf import features
from teachkit.sas.hf.cache import SummaryLayer
from teachkit.sas.hf.forward import Pass
from teachkit.sas.hf.settings import Settings
from teachkit.sas.selector import Selector

CHUNK = 2**24  # how many scores, or dense attention weights, exist at a time
GPU_WEIGHTS_CHUNK = 2**26  # a card needs more queries than a CPU to be busy
GPU_SCORES_CHUNK = 2**28  # and with few queries, each block's list of them would not fill a tile
GPU_TRAINING_CHUNK = 2**29  # training runs each chunk twice if there are several; this holds Qwen3-4B at 32K in one


@dataclass
class Layer:
    """q, k and v have had RoPE. An observer gets each of `without_padding()`, and `scores` needs one of those."""

    forward: Pass
    layer: int
    q: Tensor  # [batch, heads, queries, dim]
    k: Tensor  # [batch, kv_heads, time, dim]
    v: Tensor
    selector: Selector
    selector_q: Tensor  # what the selector is given, for all the rows and with their padding
    selector_k: Tensor
    has_rope: bool
    cache: SummaryLayer | None
    rows: slice | None = None
    made: list[Tensor] = field(default_factory=list)  # the selector's queries and summaries, once they are needed

    @property
    def settings(self) -> Settings:
        return self.forward.settings

    @property
    def attention(self) -> str:
        """The kind that this layer runs: "dense", "gated" or "sparse"."""
        return "dense" if self.layer in self.settings.dense_layers else self.forward.attention

    def without_padding(self) -> Iterator["Layer"]:
        """This layer for each group of rows that start together, from their first real token to the newest."""
        time = self.forward.time
        made: list[Tensor] = []
        for rows, start in self.forward.groups():
            q = self.q[rows, :, start - time :]
            yield replace(self, q=q, k=self.k[rows, :, start:time], v=self.v[rows, :, start:time], rows=rows, made=made)

    @cached_property
    def history(self) -> Tensor:
        """How many blocks come before each query's own, [queries]."""
        return attention.positions(self.q, self.k) // self.settings.block_size

    def chunks(self, by_token: bool = False, first: int = 0) -> Iterator[slice]:
        """Runs of queries, from `first` on, whose scores are few enough to hold. With `by_token`: whose weights are."""
        batch, heads, queries, _ = self.q.shape
        by_token = by_token or self.settings.method.scores is not None
        columns = self.k.shape[2] if by_token else max(self.k.shape[2] // self.settings.block_size, 1)
        limit = CHUNK
        if self.q.is_cuda and by_token:
            limit = GPU_WEIGHTS_CHUNK
        elif self.q.is_cuda:
            limit = GPU_TRAINING_CHUNK if self.attention == "gated" else GPU_SCORES_CHUNK
        size = max(limit // (batch * heads * columns), 1)
        return (slice(start, min(start + size, queries)) for start in range(first, queries, size))

    def has_kernel(self) -> bool:
        """Whether a kernel serves this layer's attention. Plain PyTorch holds a weight for every query and token."""
        gate_has_one = self.attention != "gated" or ablations.has_kernel(self.settings.gate)
        return gate_has_one and sas_training.package(self.settings.backend, self.q) is not None

    def up_to(self, chunk: slice) -> tuple[Tensor, Tensor]:
        """These queries, and the keys that they can see."""
        past = self.k.shape[2] - self.q.shape[2]
        return self.q[:, :, chunk], self.k[:, :, : past + chunk.stop]

    def queries_and_summaries(self) -> tuple[Tensor, Tensor]:
        """The selector's, for these rows."""
        if not self.made:
            self.made += [features.queries(self), features.summaries(self)]
        queries, summaries = self.made
        return queries[self.rows, :, -self.q.shape[2] :], summaries[self.rows]

    def scores(self, chunk: slice | None = None) -> Tensor:
        """These queries' scores for the blocks that they can see, [batch, kv_heads, queries, blocks]."""
        settings = self.settings
        chunk = chunk or slice(0, self.q.shape[2])
        q, k = self.up_to(chunk)
        if settings.method.scores:
            return settings.method.scores(q, k, settings.block_size, settings.backend)
        history = (k.shape[2] - 1) // settings.block_size
        queries, summaries = self.queries_and_summaries()
        scores = self.selector.score(queries[:, :, chunk], summaries[:, :, :history])
        return pad(scores, (0, 1))  # no query has the last block in its history

    @cached_property
    def blocks(self) -> Tensor:
        """The hard Top-K, [batch, kv_heads, queries, top_k], with -1 in empty slots."""
        settings = self.settings
        parts = [
            gates.select(self.scores(chunk), self.history[chunk], settings.top_k, settings.pinned, settings.backend)
            for chunk in self.chunks()
        ]
        slots = parts[-1].shape[3]  # early chunks have fewer blocks to choose from, and so may have fewer slots
        return torch.cat([pad(part, (0, slots - part.shape[3]), value=-1) for part in parts], 2)

    def weights(self) -> Tensor:
        """The attention weights of this pass, [batch, heads, queries, time]."""
        settings = self.settings
        sizes = (settings.block_size, settings.top_k)
        if self.attention == "gated":
            return ablations.ablated_weights(
                self.q, self.k, self.scores(), *sizes, gate=settings.gate, scope=settings.scope, pinned=settings.pinned
            )
        if self.attention == "dense":
            grouped = attention.attention_weights(self.q, self.k)
        elif settings.method.weights:
            grouped = settings.method.weights(self.q, self.k, *sizes)
        else:
            grouped = attention.block_weights(self.q, self.k, self.blocks, None, settings.block_size)
        return grouped.flatten(1, 2)
