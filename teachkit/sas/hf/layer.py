"""One attention layer in one forward pass: what it scores, and what it reads."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit import backends
from teachkit.backends import sas_decode
from teachkit.sas import ablations, attention, decode, gates
from teachkit.sas.baselines import Retrieval
from teachkit.sas.hf.cache import SummaryLayer, retrieval_keys
from teachkit.sas.hf.forward import Pass
from teachkit.sas.hf.selectors import selector_of
from teachkit.sas.selector import AttnGate, Rotary, rotate

CHUNK = 2**24  # how many scores, or dense attention weights, exist at a time
GPU_WEIGHTS_CHUNK = 2**26  # a card needs more queries than a CPU to be busy
GPU_SCORES_CHUNK = 2**28  # and with few queries, each block's list of them would not fill a tile
GPU_TRAINING_CHUNK = 2**29  # training runs each chunk twice if there are several; this holds Qwen3-4B at 32K in one


class Layer:
    """q, k and v have had RoPE. An observer gets each of `without_padding()`, and `scores` needs one of those.

    q is [batch, heads, queries, dim]; k and v are [batch, kv_heads, time, dim]. `attention` is the kind that runs.
    """

    def __init__(
        self, forward: Pass, module: Any, q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, cache: SummaryLayer | None
    ) -> None:
        self.forward = forward
        self.settings = forward.settings
        self.layer: int = module.layer_idx
        self.attention = "dense" if self.layer in self.settings.dense_layers else forward.attention
        self.q, self.k, self.v = q, k, v
        self.cache = cache
        self.has_rope = bool(vars(module).get("use_rope", True))
        self.selector = selector_of(module)
        self.selector_q, self.selector_k = q, k  # what it is given, for all the rows and with their padding
        if isinstance(self.selector, Retrieval):
            self.selector_q, new_keys = self.selector.project(hidden.to(next(self.selector.parameters()).dtype))
            self.selector_k = retrieval_keys(cache, new_keys, time=k.shape[2])
        self.rows = slice(None)
        self.made: list[Tensor] = []  # the selector's queries and summaries, once they are needed

    def runs_on_cpu_kernels(self) -> bool:
        """Whether a decode step can call them directly."""
        return not torch.compiler.is_compiling() and sas_decode.package(self.settings.backend, self.q, self.k) == "cpu"

    def without_padding(self) -> Iterator["Layer"]:
        """This layer for each group of rows that start together, from their first real token to the newest."""
        time = self.forward.time
        made: list[Tensor] = []
        for rows, start in self.forward.groups():
            part = copy.copy(self)
            part.q = self.q[rows, :, start - time :]
            part.k = self.k[rows, :, start:time]
            part.v = self.v[rows, :, start:time]
            part.rows = rows
            part.made = made
            yield part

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

    def up_to(self, chunk: slice) -> tuple[Tensor, Tensor]:
        """These queries, and the keys that they can see."""
        past = self.k.shape[2] - self.q.shape[2]
        return self.q[:, :, chunk], self.k[:, :, : past + chunk.stop]

    def queries_and_summaries(self) -> tuple[Tensor, Tensor]:
        """The selector's, for these rows."""
        if not self.made:
            self.made += [make_queries(self), update_summaries(self)]
        queries, summaries = self.made
        return queries[self.rows, :, -self.q.shape[2] :], summaries[self.rows]

    def scores(self, chunk: slice | None = None) -> Tensor:
        """These queries' scores for the blocks that they can see, [batch, kv_heads, queries, blocks]."""
        settings = self.settings
        chunk = chunk or slice(0, self.q.shape[2])
        q, k = self.up_to(chunk)
        if settings.method.scores:
            return settings.method.scores(q, k, settings.block_size)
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
            return attention.attention_weights(self.q, self.k).flatten(1, 2)
        if settings.method.attention:  # with one-hot values, attention's output is its weights
            one_hot = torch.eye(self.k.shape[2]).to(self.k).expand(*self.k.shape[:3], -1)
            return settings.method.attention(self.q, self.k, one_hot, *sizes)
        return attention.block_weights(self.q, self.k, self.blocks, None, settings.block_size).flatten(1, 2)


def has_usual_selector(layer: Layer) -> bool:
    """Whether a kernel may stand in for it: AttnGate itself, with RoPE, and with float32 weights in memory."""
    selector = layer.selector
    if type(selector) is not AttnGate or not layer.has_rope or "query" in vars(selector):
        return False
    norm = selector.query_norm.weight
    return norm.dtype == torch.float32 and not norm.is_meta and norm.shape == layer.q.shape[3:]


def make_queries(layer: Layer) -> Tensor:
    """The selector's, for all the rows: [batch, kv_heads, new, gate_dim]."""
    if layer.forward.is_decode_step and has_usual_selector(layer) and layer.runs_on_cpu_kernels():
        (cos, sin), _ = layer.forward.rotary("new tokens", layer.forward.new_tokens, layer.q.device)
        weights = (layer.selector.query_weight, layer.selector.query_norm.weight)
        return backends.kernels("cpu", "sas_decode").gate_query(layer.q, cos, sin, *weights).to(layer.q.dtype)
    q, rotary = before_rope(layer, layer.selector_q, "new tokens", layer.forward.new_tokens)
    return layer.selector.query(q, rotary).to(layer.q.dtype)


def update_summaries(layer: Layer) -> Tensor:
    """[batch, kv_heads, blocks, gate_dim]. Each row's history comes first, and what follows it is arbitrary."""
    cache = layer.cache
    blocks = max((layer.selector_k.shape[2] - 1) // layer.settings.block_size, 1)
    if cache is None or not layer.forward.is_inference:
        return summarise(layer, "all blocks", 0, blocks)
    if cache.summaries is None or cache.made_for != layer.forward.owner:
        with torch.no_grad():
            cache.summaries = cache.in_place(summarise(layer, "all blocks", 0, blocks))
    elif cache.is_behind and layer.forward.may_open_a_block:
        if cache.summaries.shape[2] < blocks:
            cache.summaries = pad(cache.summaries, (0, 0, 0, blocks - cache.summaries.shape[2]))
        write_newest(layer, cache.summaries)
    cache.made_for = layer.forward.owner
    cache.is_behind = False
    return cache.summaries


@torch.no_grad()
def write_newest(layer: Layer, summaries: Tensor) -> None:
    """Writes the summary of the last block in each row's history."""
    extents = layer.forward.extents
    block_size = layer.settings.block_size
    selector = layer.selector
    if has_usual_selector(layer) and sas_decode.package(layer.settings.backend, layer.k) == "gpu":
        tokens = extents[:, 1:] - 1 + torch.arange(-block_size, 0, device=extents.device)
        (cos, sin), _ = layer.forward.rotary("before the newest token", tokens, layer.k.device)
        norm = selector.key_norm.weight
        if cos.shape[2] == layer.k.shape[3]:  # not for a partial RoPE
            on_card = extents.to(layer.k.device)
            torch.ops.teachkit.sas_update_summaries(layer.k, on_card, cos, sin, selector.key_weight, norm, summaries)
            return
    last = (decode.history_of(extents, block_size) - 1).clamp(min=0)  # [batch, 1]
    newest = summarise(layer, "last block", last, 1)
    summaries.scatter_(2, last.to(newest.device)[:, None, :, None].expand_as(newest), newest)


def summarise(layer: Layer, name: str, first: Tensor | int, count: int) -> Tensor:
    """The summaries of `count` blocks of each row, from its block `first` on."""
    k = layer.selector_k
    block_size = layer.settings.block_size
    starts = layer.forward.extents[:, :1]
    tokens = starts + first * block_size + torch.arange(count * block_size, device=starts.device)  # [batch, tokens]
    held = tokens.clamp(max=k.shape[2] - 1).to(k.device)  # a shorter row runs past the end
    rows = torch.arange(len(held), device=held.device)[:, None]
    keys = k[rows, :, held].transpose(1, 2)  # [batch, kv_heads, tokens, dim]
    return layer.selector.summarise(*before_rope(layer, keys, name, tokens)).to(layer.q.dtype)


def before_rope(layer: Layer, x: Tensor, name: str, tokens: Tensor) -> tuple[Tensor, Rotary | None]:
    """q or k with its RoPE undone, and that RoPE. Undoing it lets the KV cache be the only state."""
    rotary, back = layer.forward.rotary(name, tokens, x.device) if layer.has_rope else (None, None)
    if not isinstance(layer.selector, Retrieval):  # whose own q and k have had no RoPE
        x = rotate(x.detach(), back)
    weight = next(layer.selector.parameters(), None)
    return (gates.at_least_float32(x) if weight is None else x.to(weight.dtype)), rotary
