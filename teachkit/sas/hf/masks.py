"""Attention masks, and the dense attention that reads them.

Sparse attention needs only to know where the padding is. So Transformers is asked to build no [queries, time] mask for
a prompt, and a layer that does run densely builds that mask itself.
"""

from typing import Any

import torch
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import causal_mask_function, sdpa_mask

from teachkit.sas.attention import mix, positions
from teachkit.sas.gates import at_least_float32


def make_mask(**request: Any) -> Tensor | None:
    """The padding alone, [batch, time], for causal attention over several new tokens. Otherwise SDPA's usual mask."""
    new = request["q_length"]
    past = request.get("q_offset", 0)
    time = request["kv_length"]
    padding = request.get("attention_mask")
    is_causal = request.get("mask_function", causal_mask_function) is causal_mask_function
    is_dynamic = isinstance(past, int) and past + new == time  # a static cache has room after the newest token
    if new == 1 or not is_causal or not is_dynamic or (padding is not None and padding.shape[1] != time):
        return sdpa_mask(**request)
    if past == 0 and (padding is None or (not torch.compiler.is_compiling() and padding.all())):
        return None  # SDPA is causal by itself
    if padding is None:
        return torch.ones(request["batch_size"], time, dtype=torch.bool, device=request["device"])
    return padding


def padding_for_static(mask: Any) -> Any:
    """The [batch, room] padding in the mask that `generate` has built for a static cache: what the last query sees."""
    if isinstance(mask, dict):
        mask = mask["full_attention"]
    if isinstance(mask, Tensor) and mask.ndim == 4 and mask.dtype == torch.bool:
        return mask[:, 0, -1]
    return mask


def require_only_padding(mask: Any, past: int) -> None:
    """Refuses a mask for a static cache that hides more than the padding and the later tokens."""
    if isinstance(mask, dict):
        mask = mask["full_attention"]
    if isinstance(mask, Tensor) and mask.ndim == 4 and mask.dtype == torch.bool:
        expected = mask[:, 0, -1].cumsum(-1)[:, None, past : past + mask.shape[2]]
        if (mask.count_nonzero(-1) != expected).any():
            raise ValueError("attention_mask may mark padding and nothing else: custom masks are not supported")


def dense_attention(
    module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, wants_weights: bool, **options: Any
) -> tuple[Tensor, Tensor | None]:
    """The backbone's own attention, [batch, queries, heads, dim], and its weights if they are wanted."""
    if mask is not None and mask.ndim == 2:
        earlier = torch.arange(k.shape[2], device=q.device) <= positions(q, k)[:, None]
        mask = earlier & mask[:, None, None].to(q.device)  # [batch, 1, queries, time]
    if not wants_weights:
        return sdpa_attention_forward(module, q, k, v, mask, **options)
    if mask is None and q.shape[2] > 1 and options.get("is_causal") is not False:
        mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).tril()
    weights = torch.dropout(dense_weights(q, k, mask), options.get("dropout", 0.0), train=True)
    out = mix(weights.unflatten(1, (k.shape[1], -1)), v)
    return out.transpose(1, 2), weights.to(q.dtype)


def dense_weights(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    """[batch, heads, queries, time]. A query that may see nothing, as in left padding, gets zeros."""
    keys = k.repeat_interleave(q.shape[1] // k.shape[1], 1)
    logits = at_least_float32(q) @ at_least_float32(keys).mT / q.shape[3] ** 0.5
    if mask is None:
        return logits.softmax(-1)
    if mask.is_floating_point():
        return (logits + mask).softmax(-1)
    return logits.masked_fill(~mask, torch.finfo(logits.dtype).min).softmax(-1) * mask
