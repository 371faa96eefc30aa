"""What SAS needs to know of a Transformers model."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from teachkit import checks
from teachkit.sas.selector import Rotary

FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "qwen3_moe", "olmo3", "gemma3_text", "phi3", "granite", "smollm3")
# The other kinds of RoPE change their frequencies with the length, so a cached key's rotation cannot be undone.
ROPE_TYPES = ("default", "linear", "yarn", "llama3")


def check_family(family: str) -> None:
    if family not in FAMILIES:
        raise ValueError(f"model must be a Transformers model of type {', '.join(FAMILIES)}, got {family!r}")


def check(model: Any) -> None:
    check_family(model.config.model_type if hasattr(model, "base_model") else type(model).__name__)
    if not hasattr(model.base_model, "layers"):
        raise ValueError(f"model must be the Transformers model itself, got a {type(model).__name__} around it")
    rope_type = model.base_model.rotary_emb.rope_type
    if isinstance(rope_type, dict):
        rope_type = rope_type.get("full_attention", "default")
    checks.one_of(ROPE_TYPES, rope_type=rope_type)
    layers = attention_layers(model)
    if not layers:
        raise ValueError("model has a sliding_window in every layer, so there is nothing to sparsify")
    if not all(attention.is_causal for attention in layers.values()):
        raise ValueError("model must be causal, since SAS chooses among earlier blocks")


def attention_layers(model: Any) -> dict[int, Any]:
    """The attention modules by layer. Sliding-window layers are left out: they are sparse already."""
    modules = (layer.self_attn for layer in model.base_model.layers)
    usual_window = getattr(model.config, "sliding_window", None)  # in Mistral and Phi-3 it is every layer's
    return {index: each for index, each in enumerate(modules) if getattr(each, "sliding_window", usual_window) is None}


def loaded(module: nn.Module | None) -> AbstractContextManager[None]:
    """A context in which the module's own weights are in memory, even if a `device_map` has offloaded them."""
    if module is None or "_hf_hook" not in vars(module):
        return nullcontext()
    from accelerate.utils import align_module_device

    return align_module_device(module)


def rope(decoder: Any, position_ids: Tensor) -> Rotary:
    """cos and sin, rounded as the model's own are, and then held in float32 at least."""
    embedding = decoder.rotary_emb
    dtype = decoder.norm.weight.dtype
    options = {"layer_type": "full_attention"} if hasattr(embedding, "layer_types") else {}
    cos, sin = embedding(position_ids.new_empty(0, dtype=dtype), position_ids, **options)
    exact = torch.promote_types(dtype, torch.float32)
    return cos.to(exact), sin.to(exact)


def shape(config: dict[str, Any]) -> dict[str, Any]:
    """The sizes that gates depend on, from a config's dictionary."""
    return {
        "model_type": config.get("model_type"),
        "hidden_size": config["hidden_size"],
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "kv_heads": config.get("num_key_value_heads") or config["num_attention_heads"],
        "dim": config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"],
    }
