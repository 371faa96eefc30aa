"""How a `Handle` reaches into a Transformers model: a registered attention function, and three forward hooks.

What the layers need travels in their keyword arguments, under NAME, so gradient checkpointing replays it.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import AttentionInterface, AttentionMaskInterface, Cache
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from teachkit.sas.hf import backbone
from teachkit.sas.hf.cache import take_over
from teachkit.sas.hf.layer import Call
from teachkit.sas.hf.layout import Layout

if TYPE_CHECKING:
    from teachkit.sas.hf.handle import Handle

NAME = "teachkit_sas"
POSITIONAL = ("input_ids", "attention_mask", "position_ids", "cache", "inputs_embeds")
Arguments = tuple[Any, dict[str, Any]] | None  # what a hook returns: None leaves them as they are


def install(handle: "Handle") -> list[RemovableHandle]:
    model = handle.model
    model.set_attn_implementation(NAME)
    hooks: list[tuple[nn.Module, Any]] = [(model, before_model), (model.base_model, before_layers)]
    hooks += [(layer, before_attention) for layer in backbone.attention_layers(model).values()]
    return [module.register_forward_pre_hook(partial(hook, handle), with_kwargs=True) for module, hook in hooks]


def before_model(handle: "Handle", model: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """`generate` gives itself away by asking for the last few logits only."""
    wanted, cached = kwargs.get("logits_to_keep"), kwargs.get("use_cache")
    if handle.mode == "decode" and isinstance(wanted, int) and wanted > bool(cached) and cached is not None:
        way = "assisted decoding" if cached else "generating with use_cache=False"
        raise ValueError(f"{way} passes several tokens at once, which mode 'decode' reads densely: use 'sparse'")


def before_layers(handle: "Handle", decoder: Any, args: Any, kwargs: dict[str, Any]) -> Arguments:
    if handle.mode == "dense" and not handle.observers:
        return None
    if (found := decoder.config._attn_implementation) != NAME:
        raise ValueError(f"the model's attention was switched to {found!r}, which is dense: call handle.remove()")
    given = dict(zip(POSITIONAL, args, strict=False)) | kwargs
    x = given["inputs_embeds"] if given.get("input_ids") is None else given["input_ids"]
    cache, first = cache_among(given), int(next(iter(handle.selectors)))
    past = 0 if cache is None else take_over(cache, first).get_seq_length()
    layout = Layout(x, past, given.get("attention_mask"), given.get("position_ids"), partial(backbone.rope, decoder))
    return args, kwargs | {NAME: (handle.settings, layout, handle.observers)}


def before_attention(handle: "Handle", attention: Any, args: Any, kwargs: dict[str, Any]) -> Arguments:
    if NAME not in kwargs:
        return None
    index, hidden, cache = attention.layer_idx, kwargs["hidden_states"], cache_among(kwargs)
    selector: Any = handle.selectors[str(index)]
    if next(selector.parameters(), hidden).device != hidden.device:  # the model was moved
        selector.to(hidden.device)
    settings, layout, observers = kwargs[NAME]
    layer = None if cache is None else take_over(cache, index)
    return args, kwargs | {NAME: Call(index, selector, settings, layout, observers, hidden, layer, handle.id)}


def cache_among(arguments: dict[str, Any]) -> Cache | None:
    """Its name differs between versions of Transformers."""
    return next((each for each in arguments.values() if isinstance(each, Cache)), None)


def attention(
    module: nn.Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **kwargs: Any
) -> tuple[Tensor, None]:
    call = kwargs.pop(NAME, None)
    if isinstance(call, Call):
        if kwargs.get("dropout") and call.settings.mode != "dense":
            raise ValueError(f"attention_dropout must be 0 in a sparsified model, got {kwargs['dropout']}")
        with torch.autocast(q.device.type, enabled=False):
            out = call.attend(q.to(v.dtype), k.to(v.dtype), v)
        if out is not None:
            return out.transpose(1, 2), None
    return sdpa_attention_forward(module, q, k, v, mask, **kwargs)


AttentionInterface.register(NAME, attention)
AttentionMaskInterface.register(NAME, sdpa_mask)
