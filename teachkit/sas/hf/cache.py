"""A layer of Transformers' KV cache that grows in place, and keeps the block summaries beside the keys."""

from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer

HEADROOM = 256  # tokens at least, or an eighth


class Growing:
    """Appends along time into spare room, where torch.cat would copy everything at every step."""

    def __init__(self) -> None:
        self.room: Tensor | None = None
        self.filled: Tensor | None = None

    def append(self, old: Tensor | None, new: Tensor) -> Tensor:
        old = new[:, :, :0] if old is None or old.ndim != 4 else old
        past, time = old.shape[2], old.shape[2] + new.shape[2]
        if torch.is_grad_enabled() and (new.requires_grad or old.requires_grad):
            self.room, self.filled = None, torch.cat([old, new], 2) if past else new
            return self.filled
        if self.room is None or old is not self.filled or time > self.room.shape[2] or not writable(self.room):
            self.room = new.new_empty(*new.shape[:2], time + max(HEADROOM, time // 8), new.shape[3])
            self.room[:, :, :past] = old
        self.room[:, :, past:time] = new
        self.filled = self.room[:, :, :time]
        return self.filled


def writable(tensor: Tensor) -> bool:
    return torch.is_inference_mode_enabled() or not tensor.is_inference()


class SummaryLayer(DynamicLayer):
    """Beam search and assisted decoding replace `keys`. The summaries are then dropped, and made again from them."""

    keys: Tensor
    values: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.stores = Growing(), Growing()
        self.forget()

    def forget(self) -> None:
        self.summaries: Tensor | None = None  # [batch, kv_heads, blocks, ...]; each row's come first
        self.made_for: Any = None  # the selector and the rows' starts
        self.made_at = 0  # the number of tokens at that time
        self.own_keys = Growing()  # the retrieval selector's

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        if self.keys is not self.stores[0].filled:
            self.forget()
        self.keys = self.stores[0].append(self.keys, key_states)
        self.values = self.stores[1].append(self.values, value_states)
        return self.keys, self.values


def take_over(cache: Cache, index: int) -> SummaryLayer:
    """Put our layer in the place of a plain one, with what that holds."""
    while len(cache.layers) <= index:
        cache.layers.append(DynamicLayer())
    layer = cache.layers[index]
    if not isinstance(layer, SummaryLayer):
        if type(layer) is not DynamicLayer or cache.offloading:
            kind = "an offloaded cache" if cache.offloading else type(cache).__name__
            raise ValueError(f"a sparsified model needs the default dynamic cache, got {kind}")
        cache.layers[index] = SummaryLayer()
        vars(cache.layers[index]).update(vars(layer))
    return cache.layers[index]
