"""What a layer's selector scores with in a real model: its queries, and the summaries that the cache keeps."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import pad

from teachkit.backends import sas_decode
from teachkit.sas import decode
from teachkit.sas.baselines import Retrieval
from teachkit.sas.gates import at_least_float32
from teachkit.sas.selector import AttnGate, Rotary, rotate

if TYPE_CHECKING:
    from teachkit.sas.hf.layer import Layer


def queries(layer: "Layer") -> Tensor:
    """[batch, kv_heads, new, gate_dim]."""
    q, rotary = before_rope(layer, layer.selector_q, "new tokens", layer.forward.new_tokens)
    return layer.selector.query(q, rotary).to(layer.q.dtype)


def summaries(layer: "Layer") -> Tensor:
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
def write_newest(layer: "Layer", summaries: Tensor) -> None:
    """Writes the summary of the last block in each row's history."""
    extents = layer.forward.extents
    block_size = layer.settings.block_size
    selector = layer.selector
    if type(selector) is AttnGate and layer.has_rope and sas_decode.package(layer.settings.backend, layer.k) == "gpu":
        tokens = extents[:, 1:] - 1 + torch.arange(-block_size, 0, device=extents.device)
        (cos, sin), _ = layer.forward.rotary("before the newest token", tokens, layer.k.device)
        norm = selector.key_norm.weight
        if cos.shape[2] == layer.k.shape[3] and norm.dtype == torch.float32 and not norm.is_meta:
            on_card = extents.to(layer.k.device)
            torch.ops.teachkit.sas_update_summaries(layer.k, on_card, cos, sin, selector.key_weight, norm, summaries)
            return
    last = (decode.history_of(extents, block_size) - 1).clamp(min=0)  # [batch, 1]
    newest = summarise(layer, "last block", last, 1)
    summaries.scatter_(2, last.to(newest.device)[:, None, :, None].expand_as(newest), newest)


def summarise(layer: "Layer", name: str, first: Tensor | int, count: int) -> Tensor:
    """The summaries of `count` blocks of each row, from its block `first` on."""
    k = layer.selector_k
    block_size = layer.settings.block_size
    starts = layer.forward.extents[:, :1]
    tokens = starts + first * block_size + torch.arange(count * block_size, device=starts.device)  # [batch, tokens]
    held = tokens.clamp(max=k.shape[2] - 1).to(k.device)  # a shorter row runs past the end
    rows = torch.arange(len(held), device=held.device)[:, None]
    keys = k[rows, :, held].transpose(1, 2)  # [batch, kv_heads, tokens, dim]
    return layer.selector.summarise(*before_rope(layer, keys, name, tokens)).to(layer.q.dtype)


def before_rope(layer: "Layer", x: Tensor, name: str, tokens: Tensor) -> tuple[Tensor, Rotary | None]:
    """q or k with its RoPE undone, and that RoPE. Undoing it lets the KV cache be the only state."""
    rotary, back = layer.forward.rotary(name, tokens, x.device) if layer.has_rope else (None, None)
    if not isinstance(layer.selector, Retrieval):  # whose own q and k have had no RoPE
        x = rotate(x.detach(), back)
    weight = next(layer.selector.parameters(), None)
    return (at_least_float32(x) if weight is None else x.to(weight.dtype)), rotary
