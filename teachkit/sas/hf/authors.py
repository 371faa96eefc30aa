"""The AttnGates folder that the authors' server reads. That server is a fork of SGLang, with Transformers 4.57."""

import io
import json
import pickle
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from teachkit import storage
from teachkit.sas.hf import backbone

WEIGHTS = storage.ATTN_GATES_FILE
CONFIG = "config.json"
NAMES = {
    "query_weight": "attngate_linear_q.weight",
    "key_weight": "attngate_linear_k.weight",
    "query_norm.weight": "attngate_qnorm.weight",
    "key_norm.weight": "attngate_knorm.weight",
}
DESIGN = {
    "seerattn_q_head_pooling_type": "Qproj",
    "seerattn_k_seq_pooling_type": "Kmaxminavg",
    "seerattn_use_qk_norm": True,
    "seerattn_use_rope": True,
}
DEFAULT_BUDGET_TOKENS = 4096  # what their server reads if the config does not say
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")

Gates = tuple[dict[str, Tensor], dict[str, Any]]  # the selectors' weights, and their description


def their_name(our_name: str) -> str:
    layer, name = our_name.split(".", 1)
    return f"model.layers.{layer}.self_attn.attn_gate.{NAMES[name]}"


def read(folder: Path) -> Gates:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        their_weights = torch.load(folder / WEIGHTS, "cpu", weights_only=True)
        description = describe(config)
        layers = range(len(description["settings"]["dense_layers"]), description["backbone"]["layers"])
        names = [f"{layer}.{name}" for layer in layers for name in NAMES]
        weights = {name: their_weights[their_name(name)] for name in names}
        wanted = DESIGN | {"seerattn_gate_hidden_size": description["backbone"]["dim"]}
        changes = [f"{key} {config[key]!r}, not {value!r}" for key, value in wanted.items() if config[key] != value]
    except FileNotFoundError:
        raise ValueError(f"{folder} is not a whole AttnGates folder: it lacks {CONFIG}") from None
    except KeyError as error:
        raise ValueError(f"{folder} is not a whole AttnGates folder: it lacks {error}") from None
    except pickle.UnpicklingError:
        raise ValueError(f"{folder / WEIGHTS} is damaged, or holds more than weights and could run code") from None
    except (ValueError, TypeError, ZeroDivisionError, RuntimeError, EOFError) as error:
        raise ValueError(f"{folder} holds a damaged {CONFIG} or {WEIGHTS}: {error}") from None
    if changes:
        raise ValueError(f"{folder} holds another kind of gate: {'; '.join(changes)}")
    return weights, description


def describe(config: dict[str, Any]) -> dict[str, Any]:
    """Our description of the gates, from their config."""
    block_size = config["seerattn_gate_block_size"]
    top_k = config.get("teachkit_top_k", DEFAULT_BUDGET_TOKENS // block_size)  # teachkit 0.1 exported only this key
    if "seerattn_token_budget" in config:
        top_k = config["seerattn_token_budget"] // block_size
    settings = {"method": "attngate", "block_size": block_size, "top_k": top_k, "pinned": False}
    return {
        "settings": settings | {"dense_layers": list(range(config.get("seerattn_start_layer", 0)))},
        "joint": False,
        "backbone": {"name": config.get("base_model", ""), **backbone.shape(config)},
    }


def write(folder: Path, gates: Gates, model: Any, tokenizer: Any) -> None:
    """With no `tokenizer`, the backbone's is written, if it has one."""
    weights, description = gates
    obstacle = obstacle_to_serving(description, model)
    if obstacle:
        raise ValueError(f"the authors' server would run these gates wrongly: {obstacle}")
    if (folder / CONFIG).exists() and not (folder / WEIGHTS).exists():
        raise ValueError(f"{folder} holds the {CONFIG} of something else: choose another folder")
    if tokenizer is None:
        tokenizer = tokenizer_of(description["backbone"]["name"])
    pickled = io.BytesIO()
    dense_layers = description["settings"]["dense_layers"]
    used = [name for name in weights if int(name.split(".")[0]) not in dense_layers]
    torch.save({their_name(name): weights[name].cpu() for name in used}, pickled)
    storage.write_atomically(folder / WEIGHTS, pickled.getvalue())
    storage.write_atomically(folder / CONFIG, json.dumps(make_config(description, model), indent=2).encode())
    if tokenizer is not None:
        storage.write_folder(folder, lambda scratch: save_tokenizer(tokenizer, scratch))


def obstacle_to_serving(description: dict[str, Any], model: Any) -> str | None:
    settings = description["settings"]
    name = description["backbone"]["name"]
    if settings["method"] != "attngate":
        return f"its selector is AttnGate, and this one is {settings['method']}"
    if settings["pinned"]:
        return "it cannot pin the first block, and these gates were trained with it pinned"
    if settings["dense_layers"] != list(range(len(settings["dense_layers"]))):
        return f"it can keep only the first layers dense, and dense_layers is {settings['dense_layers']}"
    if settings["block_size"].bit_count() != 1:
        return f"its block_size must be a power of two, and this one is {settings['block_size']}"
    if description["joint"]:
        return "it loads the original backbone, and this one was trained with the gates"
    if len(backbone.attention_layers(model)) < model.config.num_hidden_layers:
        return "it expects gates in every layer, and this model has sliding-window layers"
    if model.config.model_type != "qwen3":
        return f"it serves only Qwen3, and this model is of type {model.config.model_type!r}"
    if (rope_type := model.config.rope_parameters["rope_type"]) != "default":
        return f"its selector ignores RoPE scaling, and this model's rope_type is {rope_type!r}"
    if not Path(name).is_absolute() and not HUB_NAME.fullmatch(name):
        return (
            f"it loads the backbone from a Hub name or a folder, and this model's name, {name!r}, is neither. "
            "Save the model with save_pretrained, and load it from that folder"
        )
    return None


def tokenizer_of(name: str) -> Any:
    from transformers import AutoTokenizer

    if Path(name).is_absolute() and not (Path(name) / "tokenizer_config.json").exists():
        return None
    return AutoTokenizer.from_pretrained(name)


def save_tokenizer(tokenizer: Any, folder: Path) -> None:
    """Under the names that Transformers 4 reads. Transformers 5 reads those too."""
    tokenizer.save_pretrained(folder)
    path = folder / "tokenizer_config.json"
    config = json.loads(path.read_bytes())
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    path.write_text(json.dumps(config, indent=2))


def make_config(description: dict[str, Any], model: Any) -> dict[str, Any]:
    """The backbone's config with the gates' settings. Transformers 4 reads RoPE from other keys than 5 writes."""
    settings = description["settings"]
    config = json.loads(model.config.to_json_string())
    return {
        **config,
        **DESIGN,
        "architectures": ["Qwen3ForCausalLM"],
        "base_model": description["backbone"]["name"],
        "rope_theta": model.config.rope_parameters["rope_theta"],
        "rope_scaling": None,
        "seerattn_gate_block_size": settings["block_size"],
        "seerattn_gate_hidden_size": description["backbone"]["dim"],
        "seerattn_token_budget": settings["top_k"] * settings["block_size"],
        "seerattn_start_layer": len(settings["dense_layers"]),
    }
