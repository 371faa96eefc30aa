"""What SAS needs to know of a Transformers model."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from teachkit import checks
from teachkit.sas.selector import Rotary

FAMILIES = ("llama", "qwen2", "qwen3", "olmo3")
SAME_WEIGHTS = 0.005  # rounding to bfloat16 moves the sample by a third of this


def check_family(family: str) -> None:
    if family not in FAMILIES:
        raise ValueError(f"model must be a Transformers model of type {', '.join(FAMILIES)}, got {family!r}")


def check(model: Any) -> None:
    check_family(model.config.model_type if hasattr(model, "base_model") else type(model).__name__)
    if not hasattr(model.base_model, "layers"):
        raise ValueError(f"model must be the Transformers model itself, got a {type(model).__name__} around it")
    kind = model.base_model.rotary_emb.rope_type
    # The other kinds change their frequencies with the length, so a cached key's rotation cannot be undone.
    checks.one_of(
        ("default", "linear", "yarn", "llama3"),
        rope_type=kind.get("full_attention", "default") if isinstance(kind, dict) else kind,
    )
    if not attention_layers(model):
        raise ValueError("model has only sliding-window layers, so there is nothing to sparsify")


def attention_layers(model: Any) -> dict[int, nn.Module]:
    """Sliding-window layers are left out: they are sparse already."""
    modules = (layer.self_attn for layer in model.base_model.layers)
    return {index: each for index, each in enumerate(modules) if getattr(each, "sliding_window", None) is None}


def rope(model: Any, position_ids: Tensor) -> Rotary:
    """cos and sin, rounded as the model's own are."""
    embedding = model.base_model.rotary_emb
    call = partial(embedding, layer_type="full_attention") if hasattr(embedding, "layer_types") else embedding
    return call(model.base_model.embed_tokens.weight.new_empty(0), position_ids)


def shape(config: Any) -> dict[str, Any]:
    """Takes a config's dictionary."""
    return {
        "model_type": config.get("model_type"),
        "hidden_size": config["hidden_size"],
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "kv_heads": config.get("num_key_value_heads") or config["num_attention_heads"],
        "dim": config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"],
    }


def describe(model: Any) -> dict[str, Any]:
    """A few weights tell two models of one shape apart, wherever they were loaded from and in whatever dtype."""
    weight = next(reversed(attention_layers(model).values())).k_proj.weight  # type: ignore[union-attr]
    sample = weight.detach().flatten()[:64].float().tolist()  # type: ignore[operator]
    return {"name": model.name_or_path, **shape(model.config.to_dict()), "sample": sample}


def require_same(stored: dict[str, Any], model: Any, source: object, same_weights: bool) -> None:
    found, made_for = describe(model), f"the gates in {source} are for {stored['name'] or 'another model'}"
    changes = [
        f"{key} {stored[key]}, not {found[key]}" for key in shape(model.config.to_dict()) if stored[key] != found[key]
    ]
    if changes:
        raise ValueError(f"{made_for}, which has {'; '.join(changes)}")
    if same_weights and "sample" in stored:
        theirs, ours = torch.tensor(stored["sample"]), torch.tensor(found["sample"])
        if (theirs - ours).norm() > SAME_WEIGHTS * theirs.norm():
            raise ValueError(
                f"{made_for}, and {found['name'] or 'this model'} has its shape but other weights. "
                "For a fine-tuned or quantised copy, pass same_weights=False."
            )
