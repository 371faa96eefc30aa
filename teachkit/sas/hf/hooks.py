"""How a handle reaches into a Transformers model: a registered attention function, hooks, and wrapped methods.

The pass travels in the layers' keyword arguments, under NAME, so gradient checkpointing replays it.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from teachkit.sas.hf import attend, backbone, masks, training
from teachkit.sas.hf.cache import take_over
from teachkit.sas.hf.forward import Pass
from teachkit.sas.hf.handle import Handle
from teachkit.sas.hf.layer import Layer
from teachkit.sas.hf.methods import OWN
from teachkit.sas.hf.selectors import selector_of

NAME = "teachkit_sas"
INPUTS = "teachkit_sas_inputs"
IS_PROMPT = "teachkit_sas_is_prompt"
POSITIONAL = ("input_ids", "attention_mask", "position_ids", "cache", "inputs_embeds")  # of the decoder's `forward`
UNSUPPORTED = ("dropout", "sliding_window", "softcap", "s_aux", "position_bias")  # of the attention's options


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


def install(handle: Handle) -> Handle:
    """Hooks the model, or leaves it as it was."""
    model = handle.model
    wrappers: dict[str, Any] = {"save_pretrained": handle.save_pretrained, "_apply": partial(training.convert, handle)}
    if hasattr(model, "generate"):
        wrappers["_prefill"] = partial(read_prompt, handle)
    for name in wrappers:
        if not hasattr(type(model), name):
            raise ValueError(
                f"sparsify needs the model's method {name}, which is not there in Transformers "
                f"{transformers.__version__}: install the version that teachkit asks for"
            )
    model.set_attn_implementation(NAME)
    installed = [
        model.register_forward_pre_hook(partial(before_model, handle), with_kwargs=True),
        WrappedMethod(model.base_model, "forward", partial(run_decoder, handle)),
        *(WrappedMethod(model, name, wrapper) for name, wrapper in wrappers.items()),
        *(each.register_forward_pre_hook(before_attention, with_kwargs=True) for each in handle.layers.values()),
    ]
    handle.attach(installed)
    return handle


def before_model(handle: Handle, model: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """Refuses the ways of generating that have no decode steps. They ask for the logits of the last few tokens."""
    logits_to_keep = kwargs.get("logits_to_keep")
    use_cache = kwargs.get("use_cache")
    if handle.settings.mode != "decode" or not isinstance(logits_to_keep, int) or use_cache is None:
        return
    if logits_to_keep > (1 if use_cache else 0):
        way = "assisted decoding" if use_cache else "generating with use_cache=False"
        raise ValueError(f"{way} passes several tokens at once, which mode 'decode' reads densely: use 'sparse'")


def read_prompt(
    handle: Handle, method: Callable[..., Any], ids: Tensor, config: Any, inputs: Any, *args: Any, **kwargs: Any
) -> Any:
    """`generate`'s first phase. It tells the decoder that these tokens are the prompt, however they are cut up."""
    if handle.is_installed:
        inputs[IS_PROMPT] = True
    try:
        return method(ids, config, inputs, *args, **kwargs)
    finally:
        inputs.pop(IS_PROMPT, None)


def run_decoder(handle: Handle, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The decoder's `forward`, with a `Pass` for its layers."""
    is_prompt = kwargs.pop(IS_PROMPT, False)
    given = {**dict(zip(POSITIONAL, args, strict=False)), **kwargs}
    inputs = given.get("inputs_embeds") if given.get("input_ids") is None else given["input_ids"]
    if not handle.is_installed or inputs is None or (handle.settings.mode == "dense" and not handle.observers):
        return training.guarded(handle, method(*args, **kwargs))
    check_pass(handle, given)
    forward = Pass(handle, given, inputs, is_prompt)

    def run() -> Any:
        forward.locate(given.get("attention_mask"), given.get("position_ids"))
        return method(*args, **kwargs, **{NAME: forward})

    return training.guarded(handle, run() if forward.is_one_graph else uncompiled(run))


@torch.compiler.disable
def uncompiled(run: Callable[[], Any]) -> Any:
    """Most passes slice by lengths that change. Compiling each layer at each length would use up Dynamo's limit."""
    return run()


def check_pass(handle: Handle, given: dict[str, Any]) -> None:
    config = handle.model.config
    settings = handle.settings
    if config._attn_implementation != NAME:
        found = config._attn_implementation
        raise ValueError(f"the model's attention was switched to {found!r}, which is dense: call handle.remove()")
    if given.get("is_causal", getattr(config, "is_causal", None)) is False:
        raise ValueError("is_causal must be true, since SAS chooses among earlier blocks, got False: use mode 'dense'")
    if settings.mode == "gated" and settings.gate_is_missing:
        name = settings.gate_name.removeprefix(OWN)
        raise ValueError(f"these gates were trained with your gate function {name}: set handle.gate to it again")


def before_attention(module: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
    """Passes on what the attention function is not given: the hidden state and the cache."""
    if NAME not in kwargs:
        return None
    return args, {**kwargs, INPUTS: (kwargs["hidden_states"], take_over(kwargs, module.layer_idx))}


def attention(
    module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, Tensor | None]:
    """The attention function of every layer: the output, [batch, queries, heads, dim], and the weights or None."""
    forward = options.pop(NAME, None)
    if INPUTS not in options:
        return masks.dense_attention(module, q, k, v, mask, options)
    for name in UNSUPPORTED:
        if (isinstance(options.get(name), Tensor) or options.get(name)) and forward.settings.mode != "dense":
            raise ValueError(f"sparse attention does not support the attention's {name}, got {options[name]}")
    factor = options["scaling"] / q.shape[3] ** -0.5  # all of SAS divides the logits by √dim
    scaled = q if factor == 1 else q * factor
    without_autocast = torch.autocast(q.device.type, enabled=False) if forward.is_autocast else nullcontext()
    with without_autocast, backbone.loaded(selector_of(module)):
        layer = Layer(forward, module, scaled.to(v.dtype), k.to(v.dtype), v, *options.pop(INPUTS))
        if not forward.is_decode_step:
            attend.prepare(layer)
        if layer.attention != "dense":
            out, weights = (attend.decode_step(layer), None) if forward.is_decode_step else attend.prefill(layer)
            return out.transpose(1, 2), weights
        if forward.is_decode_step and layer.runs_on_cpu_kernels():
            return attend.dense_step(layer).transpose(1, 2), None
    return masks.dense_attention(module, q, k, v, mask, options)


transformers.AttentionInterface.register(NAME, attention)
transformers.AttentionMaskInterface.register(NAME, masks.make_mask)
