"""How a handle reaches into a Transformers model: a registered attention function, hooks, and wrapped methods.

What the layers need travels in their keyword arguments, under NAME, so gradient checkpointing replays it.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import AttentionInterface, AttentionMaskInterface

from teachkit.sas.hf import backbone, masks
from teachkit.sas.hf.cache import cache_among, take_over
from teachkit.sas.hf.layer import LayerCall, decode_step, prefill
from teachkit.sas.hf.plan import Request, State, make_plan

NAME = "teachkit_sas"
IS_PROMPT = "teachkit_sas_is_prompt"
POSITIONAL = ("input_ids", "attention_mask", "position_ids", "cache", "inputs_embeds")  # of the decoder's `forward`


class WrappedMethod:
    """Puts `wrapper(method, ...)` in the place of one module's method. Unlike a hook, it also sees direct calls."""

    def __init__(self, module: nn.Module, name: str, wrapper: Callable[..., Any]) -> None:
        self.module = module
        self.name = name
        self.previous = vars(module).get(name)  # Accelerate wraps methods in the same way
        self.wrapped = partial(wrapper, self.previous or partial(getattr(type(module), name), module))
        setattr(module, name, self.wrapped)

    def remove(self) -> None:
        if vars(self.module).get(self.name) is not self.wrapped:
            return  # something else has wrapped it since
        delattr(self.module, self.name)
        if self.previous is not None:
            setattr(self.module, self.name, self.previous)


Hook = RemovableHandle | WrappedMethod


def install(model: Any, state: State, attention_modules: Iterable[nn.Module]) -> list[Hook]:
    model.set_attn_implementation(NAME)
    hooks: list[Hook] = [
        model.register_forward_pre_hook(partial(before_model, state), with_kwargs=True),
        WrappedMethod(model.base_model, "forward", partial(run_decoder, state, model.base_model)),
    ]
    if hasattr(model, "generate"):
        hooks.append(WrappedMethod(model, "_prefill", partial(read_prompt, state)))
    hooks += [module.register_forward_pre_hook(before_attention, with_kwargs=True) for module in attention_modules]
    return hooks


def before_model(state: State, model: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """Refuses the ways of generating that have no decode steps. They ask for the logits of the last few tokens."""
    logits_to_keep = kwargs.get("logits_to_keep")
    use_cache = kwargs.get("use_cache")
    if state.settings.mode != "decode" or not isinstance(logits_to_keep, int) or use_cache is None:
        return
    if logits_to_keep > (1 if use_cache else 0):
        way = "assisted decoding" if use_cache else "generating with use_cache=False"
        raise ValueError(f"{way} passes several tokens at once, which mode 'decode' reads densely: use 'sparse'")


def read_prompt(
    state: State,
    method: Callable[..., Any],
    input_ids: Tensor,
    generation_config: Any,
    model_kwargs: dict[str, Any],
    *args: Any,
    **kwargs: Any,
) -> Any:
    """`generate`'s first phase. It tells the decoder that these tokens are the prompt, however they are cut up."""
    if state.is_installed:
        model_kwargs[IS_PROMPT] = True
    try:
        return method(input_ids, generation_config, model_kwargs, *args, **kwargs)
    finally:
        model_kwargs.pop(IS_PROMPT, None)


def run_decoder(state: State, decoder: Any, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The decoder's `forward`, with a plan for its layers."""
    if not state.is_installed:
        return forward(*args, **kwargs)
    is_prompt = kwargs.pop(IS_PROMPT, False)
    given = {**dict(zip(POSITIONAL, args, strict=False)), **kwargs}
    inputs = given.get("inputs_embeds") if given.get("input_ids") is None else given["input_ids"]
    if inputs is None or (state.settings.mode == "dense" and not state.observers):
        return forward(*args, **kwargs)
    implementation = decoder.config._attn_implementation
    if implementation != NAME:
        raise ValueError(
            f"the model's attention was switched to {implementation!r}, which is dense: call handle.remove()"
        )
    if given.get("is_causal", getattr(decoder.config, "is_causal", None)) is False:
        raise ValueError("is_causal must be true, since SAS chooses among earlier blocks, got False: use mode 'dense'")
    cache = cache_among(given)
    request = Request(
        inputs=inputs,
        mask=given.get("attention_mask"),
        position_ids=given.get("position_ids"),
        cache=None if cache is None else take_over(cache, state.first_layer),
        is_prompt=is_prompt,
        wants_weights=wants_weights(decoder, given),
    )
    return forward(*args, **kwargs, **{NAME: make_plan(state, decoder, request)})


def wants_weights(module: Any, arguments: dict[str, Any]) -> bool:
    return bool(arguments.get("output_attentions", module.config.output_attentions))


def before_attention(module: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
    """Adds to the plan what the attention function is not given: the hidden state and the cache."""
    if NAME not in kwargs:
        return None
    cache = cache_among(kwargs)
    layer = None if cache is None else take_over(cache, module.layer_idx)
    call = LayerCall(module.layer_idx, module.selector, kwargs[NAME], kwargs["hidden_states"], layer)
    return args, {**kwargs, NAME: call}


def attention(
    module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, Tensor | None]:
    """The attention function of every layer: the output, [batch, queries, heads, dim], and the weights or None."""
    call = options.pop(NAME, None)
    if isinstance(call, LayerCall):
        if options.get("dropout") and call.plan.settings.mode != "dense":
            raise ValueError(f"attention_dropout must be 0 in a sparsified model, got {options['dropout']}")
        run = run_layer if call.plan.rows is None else run_layer_uncompiled
        out, weights = run(call, q.to(v.dtype), k.to(v.dtype), v)
        if out is not None:
            return out.transpose(1, 2), weights
    wanted = wants_weights(module, options)
    options.pop("output_attentions", None)
    return masks.dense_attention(module, q, k, v, mask, wanted, **options)


def run_layer(call: LayerCall, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor | None, Tensor | None]:
    with torch.autocast(q.device.type, enabled=False), backbone.loaded(call.selector):
        if call.plan.is_decode_step:
            return decode_step(call, q, k, v), None
        return prefill(call, q, k, v)


run_layer_uncompiled = torch.compiler.disable(run_layer)  # these passes slice by lengths that change at every call

AttentionInterface.register(NAME, attention)
AttentionMaskInterface.register(NAME, masks.make_mask)
