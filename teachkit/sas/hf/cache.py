"""Layers of Transformers' KV cache that keep the block summaries beside the keys.

Summaries are [batch, kv_heads, blocks, gate_dim], and each row's history comes first in its row.
"""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer, StaticLayer

HEADROOM = 256  # the spare tokens of a buffer, or an eighth of its length if that is more


class AppendBuffer:
    """Appends along time into spare room, where torch.cat would copy everything at every step."""

    def __init__(self) -> None:
        self.room: Tensor | None = None
        self.filled: Tensor | None = None

    def append(self, old: Tensor | None, new: Tensor) -> Tensor:
        if old is None or old.ndim != 4:
            old = new[:, :, :0]
        past = old.shape[2]
        time = past + new.shape[2]
        if torch.is_grad_enabled() and (new.requires_grad or old.requires_grad):
            self.room = None
            self.filled = torch.cat([old, new], 2) if past else new
            return self.filled
        if self.room is None or old is not self.filled or time > self.room.shape[2] or not writable(self.room):
            batch, heads, _, dim = new.shape
            self.room = new.new_empty(batch, heads, time + max(HEADROOM, time // 8), dim)
            self.room[:, :, :past] = old
        self.room[:, :, past:time] = new
        self.filled = self.room[:, :, :time]
        return self.filled


def writable(tensor: Tensor) -> bool:
    return torch.is_inference_mode_enabled() or not tensor.is_inference()


class DynamicSummaryLayer(DynamicLayer):
    """A layer that grows in place.

    Beam search and assisted decoding replace `keys`. The summaries are then dropped, and made again from the keys.
    """

    keys: Tensor
    values: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.key_buffer = AppendBuffer()
        self.value_buffer = AppendBuffer()
        self.forget()

    def forget(self) -> None:
        self.summaries: Tensor | None = None
        self.made_for: Hashable = None  # the handle and the rows' starts
        self.made_at = 0  # the number of tokens at that time
        self.retrieval_keys = AppendBuffer()

    @torch.compiler.disable
    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        if self.keys is not self.key_buffer.filled:
            self.forget()
        self.keys = self.key_buffer.append(self.keys, key_states)
        self.values = self.value_buffer.append(self.values, value_states)
        return self.keys, self.values


class StaticSummaryLayer(StaticLayer):
    """A layer of fixed size. Its summaries stay at one address too, as a CUDA graph needs."""

    def __init__(self, max_cache_len: int) -> None:
        super().__init__(max_cache_len)
        self.summaries: Tensor | None = None
        self.made_for: Hashable = None  # the handle, or None if the summaries have to be made again
        self.is_behind = False  # whether keys have come since the summaries were last brought up to date

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if self.is_behind or key_states.shape[2] > 1:
            self.made_for = None
        self.is_behind = True
        return super().update(key_states, value_states, *args, **kwargs)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        super().reorder_cache(beam_idx)
        if self.summaries is not None:
            self.summaries = self.summaries.index_select(0, beam_idx.to(self.summaries.device))


SummaryLayer = DynamicSummaryLayer | StaticSummaryLayer


def take_over(cache: Cache, index: int) -> SummaryLayer:
    """Our layer at `index`. It takes the place of a plain one, with all that the plain one holds."""
    while len(cache.layers) <= index:
        cache.layers.append(DynamicLayer())
    plain = cache.layers[index]
    if isinstance(plain, (DynamicSummaryLayer, StaticSummaryLayer)):
        return plain
    if type(plain) not in (DynamicLayer, StaticLayer) or cache.offloading:
        found = "an offloaded cache" if cache.offloading else type(cache).__name__
        raise ValueError(f"a sparsified model needs a dynamic or a static cache, got {found}")
    layer = DynamicSummaryLayer() if type(plain) is DynamicLayer else StaticSummaryLayer(plain.max_cache_len)
    for name, value in vars(plain).items():
        setattr(layer, name, value)
    cache.layers[index] = layer
    return layer


def cache_among(arguments: dict[str, Any]) -> Cache | None:
    """The cache in a call's arguments. Its name differs between versions of Transformers."""
    for value in arguments.values():
        if isinstance(value, Cache):
            return value
    return None
