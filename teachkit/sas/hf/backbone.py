"""What SAS needs to know of a Transformers model."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from teachkit import checks
from teachkit.sas.selector import Rotary

FAMILIES = ("llama", "qwen2", "qwen3", "olmo3")
# The other kinds of RoPE change their frequencies with the length, so a cached key's rotation cannot be undone.
ROPE_TYPES = ("default", "linear", "yarn", "llama3")
SAMPLE_SIZE = 64  # how many weights are kept to recognise a model by
SAME_WEIGHTS = 0.005  # rounding to bfloat16 moves the sample by a third of this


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
    if not attention_layers(model):
        raise ValueError("model has only sliding-window layers, so there is nothing to sparsify")


def attention_layers(model: Any) -> dict[int, Any]:
    """The attention modules by layer. Sliding-window layers are left out: they are sparse already."""
    modules = (layer.self_attn for layer in model.base_model.layers)
    return {index: each for index, each in enumerate(modules) if getattr(each, "sliding_window", None) is None}


def loaded(module: nn.Module) -> AbstractContextManager[None]:
    """A context in which the module's own weights are in memory, even if a `device_map` has offloaded them."""
    if not hasattr(module, "_hf_hook"):
        return nullcontext()
    from accelerate.utils import align_module_device

    return align_module_device(module)


def rope(decoder: Any, position_ids: Tensor) -> Rotary:
    """cos and sin, rounded as the model's own are, and then held in float32 at least."""
    embedding = decoder.rotary_emb
    dtype = decoder.embed_tokens.weight.dtype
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


def name_of(model: Any) -> str:
    """The model's Hub name, or the absolute path of its folder. A model that was never saved has the name ""."""
    name = model.name_or_path
    is_folder = bool(name) and (Path(name) / "config.json").is_file()
    return str(Path(name).resolve()) if is_folder else name


def describe(model: Any) -> dict[str, Any]:
    """The model's name, its shape, and a sample of its weights, which tells two models of one shape apart."""
    *_, last = attention_layers(model).values()
    with loaded(last.k_proj):
        sample = last.k_proj.weight.detach().flatten()[:SAMPLE_SIZE].float().tolist()
    return {"name": name_of(model), **shape(model.config.to_dict()), "sample": sample}


def require_same(stored: dict[str, Any], model: Any, source: object, same_weights: bool) -> None:
    """Refuses a model that is not the one which `stored` describes."""
    found = describe(model)
    made_for = f"the gates in {source} are for {stored['name'] or 'another model'}"
    sizes = shape(model.config.to_dict())
    changes = [f"{key} {stored[key]}, not {size}" for key, size in sizes.items() if stored[key] != size]
    if changes:
        raise ValueError(f"{made_for}, which has {'; '.join(changes)}")
    if same_weights and "sample" in stored:
        expected = torch.tensor(stored["sample"])
        distance = (torch.tensor(found["sample"]) - expected).norm()
        if distance > SAME_WEIGHTS * expected.norm():
            raise ValueError(
                f"{made_for}, and {found['name'] or 'this model'} has its shape but other weights. "
                "For a fine-tuned or quantised copy, pass same_weights=False."
            )
