"""Layers of Transformers' KV cache that keep the block summaries beside the keys.

Summaries are [batch, kv_heads, blocks, gate_dim], and each row's history comes first in its row.
"""

from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, CacheLayerMixin, DynamicLayer, StaticLayer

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


class SummaryLayer(CacheLayerMixin):
    """What our two kinds of layer add to Transformers' own."""

    summaries: Tensor | None = None
    made_for: object = None  # the pass's `owner`, or None if the summaries have to be made again
    is_behind = False  # whether a key has come since the summaries were last brought up to date

    def note(self, new: int) -> None:
        """Only the summaries that are one token behind can be brought up to date."""
        if self.is_behind or new > 1:
            self.made_for = None
        self.is_behind = True

    def in_place(self, summaries: Tensor) -> Tensor:
        """These summaries, in the memory where the layer is to keep them."""
        return summaries


class DynamicSummaryLayer(SummaryLayer, DynamicLayer):
    """A layer that grows in place.

    Beam search and assisted decoding replace `keys`. The summaries are then dropped, and made again from the keys.
    """

    keys: Tensor
    values: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.key_buffer = AppendBuffer()
        self.value_buffer = AppendBuffer()
        self.retrieval_keys = AppendBuffer()

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        if self.keys is not self.key_buffer.filled:
            self.made_for = None
            self.retrieval_keys = AppendBuffer()
        self.note(key_states.shape[2])
        self.keys = self.key_buffer.append(self.keys, key_states)
        self.values = self.value_buffer.append(self.values, value_states)
        return self.keys, self.values


class StaticSummaryLayer(SummaryLayer, StaticLayer):
    """A layer of fixed size. Its summaries stay at one address too, as a CUDA graph needs."""

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        self.note(key_states.shape[2])
        return super().update(key_states, value_states, *args, **kwargs)

    def in_place(self, summaries: Tensor) -> Tensor:
        if self.summaries is not None and self.summaries.shape == summaries.shape:
            return self.summaries.copy_(summaries)
        summaries = summaries.contiguous()
        if not torch.compiler.is_compiling():
            torch._dynamo.mark_static_address(summaries)
        return summaries

    def reorder_cache(self, beam_idx: Tensor) -> None:
        super().reorder_cache(beam_idx)
        if self.summaries is not None:
            self.summaries = self.summaries.index_select(0, beam_idx.to(self.summaries.device))


def take_over(arguments: dict[str, Any], index: int) -> SummaryLayer | None:
    """Our layer at `index` of the cache among a call's arguments. It takes a plain layer's place, and its contents."""
    cache = next((each for each in arguments.values() if isinstance(each, Cache)), None)  # its name varies by version
    if cache is None:
        return None
    while len(cache.layers) <= index:
        cache.layers.append(DynamicLayer())
    plain = cache.layers[index]
    if isinstance(plain, SummaryLayer):
        return plain
    if type(plain) not in (DynamicLayer, StaticLayer) or cache.offloading:
        found = "an offloaded cache" if cache.offloading else type(cache).__name__
        raise ValueError(f"a sparsified model needs a dynamic or a static cache, got {found}")
    layer = DynamicSummaryLayer() if type(plain) is DynamicLayer else StaticSummaryLayer(plain.max_cache_len)
    for name, value in vars(plain).items():
        setattr(layer, name, value)
    cache.layers[index] = layer
    return layer


def retrieval_keys(cache: SummaryLayer | None, new_keys: Tensor, time: int) -> Tensor:
    """The retrieval selector's keys for all `time` tokens."""
    keys = new_keys
    if isinstance(cache, DynamicSummaryLayer):
        keys = cache.retrieval_keys.append(cache.retrieval_keys.filled, new_keys)
    if isinstance(cache, StaticSummaryLayer) or keys.shape[2] != time:
        raise ValueError(
            "the retrieval selector cannot make its keys again from the KV cache, so it does not support beam search, "
            "assisted decoding, a static cache, or a cache that was filled without it or in mode 'dense'"
        )
    return keys
