"""Attention masks, and the dense attention that reads them.

Sparse attention needs only to know where the padding is. So Transformers is asked to build no [queries, time] mask for
a prompt, and a layer that does run densely builds that mask itself.
"""

from typing import Any

import torch
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import causal_mask_function, sdpa_mask
from transformers.models.llama.modeling_llama import eager_attention_forward

from teachkit.sas.attention import positions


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


def real_tokens_in_room(mask: Any, device: torch.device) -> Tensor:
    """Whether each place of a static cache holds a real token, [batch, room]: what the last query of `mask` sees."""
    if mask.ndim == 4 and mask.dtype == torch.bool:
        mask = mask[:, 0, -1]
    if mask.ndim != 2:
        raise ValueError(f"attention_mask must have shape [batch, time], got {list(mask.shape)}")
    return mask.to(device) != 0


def real_tokens(mask: Any, batch: int, past: int, new: int, is_static: bool, device: torch.device) -> Tensor:
    """Whether each token is real and not padding, [batch, time]."""
    time = past + new
    if is_static:
        full, mask = mask, real_tokens_in_room(mask, device)[:, :time]
        if full.ndim == 4 and (full.count_nonzero(-1).to(device) != mask.cumsum(-1)[:, None, past:]).any():
            raise ValueError("attention_mask may mark padding and nothing else: custom masks are not supported")
    if not isinstance(mask, Tensor) or mask.shape != (batch, time):
        found = list(mask.shape) if isinstance(mask, Tensor) else type(mask).__name__
        raise ValueError(f"attention_mask must have shape [{batch}, {time}], with the cached tokens, got {found}")
    real = mask.to(device) != 0
    runs = real[:, 0] + (real[:, 1:] > real[:, :-1]).sum(1)
    if (runs > 1).any():
        raise ValueError("attention_mask has padding between real tokens. To generate, pad on the left.")
    if is_static and (real.any(1) & ~real[:, -1]).any():  # a decode step could not check for the hole
        raise ValueError("attention_mask has padding after real tokens. With a static cache, pad on the left.")
    return real


def require_unpacked(is_out_of_step: Tensor, real: Tensor | None) -> None:
    """`is_out_of_step` says whether each new token's position differs from what its place in the row implies."""
    if real is not None:
        is_out_of_step = is_out_of_step & real[:, -is_out_of_step.shape[1] :]
    if is_out_of_step.any():
        raise ValueError("position_ids must rise by 1 along each row: packed sequences are not supported")


def wants_weights(module: Any, arguments: dict[str, Any]) -> bool:
    return bool(arguments.get("output_attentions", module.config.output_attentions))


def dense_attention(
    module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: dict[str, Any]
) -> tuple[Tensor, Tensor | None]:
    """The backbone's own attention, [batch, queries, heads, dim], and its weights if they are wanted."""
    if mask is not None and mask.ndim == 2:
        earlier = torch.arange(k.shape[2], device=q.device) <= positions(q, k)[:, None]
        mask = earlier & mask[:, None, None].to(q.device)  # [batch, 1, queries, time]
    if not wants_weights(module, options):
        return sdpa_attention_forward(module, q, k, v, mask, **options)
    if mask is None and q.shape[2] > 1 and options.get("is_causal") is not False:
        mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).tril()
    if mask is not None and not mask.is_floating_point():
        mask = torch.where(mask, q.new_zeros(()), torch.finfo(q.dtype).min)
    return eager_attention_forward(module, q, k, v, mask, **options)
