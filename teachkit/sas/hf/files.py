"""Gates on disk: our own format, and the AttnGates folder that the authors' server reads."""

import io
import json
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from teachkit import storage
from teachkit.sas.hf import backbone

SHIPPED = ("smollm2-135m", "smollm2-135m-distilled")
OURS = storage.GATES_FILE
THEIRS = storage.ATTN_GATES_FILE
BACKBONE = storage.BACKBONE_FOLDER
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
Gates = tuple[dict[str, Tensor], dict[str, Any]]  # the selectors' state, and its description


def folder_of(source: str | Path) -> Path:
    return storage.ASSETS / str(source) if source in SHIPPED else Path(source)


def holds_gates(source: str | Path) -> bool:
    return any((folder_of(source) / name).is_file() for name in (OURS, THEIRS))


def read(source: str | Path) -> Gates:
    if not holds_gates(source):
        raise ValueError(
            f"gates must be {', '.join(SHIPPED)}, or a folder with {OURS} or {THEIRS}, got {str(source)!r}"
        )
    folder = folder_of(source)
    return storage.load_tensors(folder / OURS, "gates") if (folder / OURS).is_file() else read_theirs(folder)


def their_name(ours: str) -> str:
    layer, name = ours.split(".", 1)
    return f"model.layers.{layer}.self_attn.attn_gate.{NAMES[name]}"


def read_theirs(folder: Path) -> Gates:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        weights = torch.load(folder / THEIRS, "cpu", weights_only=True)
        shape, block_size = backbone.shape(config), config["seerattn_gate_block_size"]
        names = [f"{layer}.{name}" for layer in range(shape["layers"]) for name in NAMES]
        state = {name: weights[their_name(name)] for name in names}
        wanted = DESIGN | {"seerattn_gate_hidden_size": shape["dim"]}
        changes = [f"{key} {config[key]!r}, not {value!r}" for key, value in wanted.items() if config[key] != value]
    except KeyError as error:
        raise ValueError(f"{folder} is not a whole AttnGates folder: it lacks {error}") from None
    except pickle.UnpicklingError:
        raise ValueError(f"{folder / THEIRS} is damaged, or holds more than weights and could run code") from None
    except (ValueError, RuntimeError, EOFError) as error:
        raise ValueError(f"{folder} holds a damaged config.json or {THEIRS}: {error}") from None
    if changes:
        raise ValueError(f"{folder} holds another kind of gate: {'; '.join(changes)}")
    settings = {
        "method": "attngate",
        "block_size": block_size,
        "top_k": config.get("teachkit_top_k", 32),
        "pinned": False,
    }
    return state, {"settings": settings, "joint": False, "backbone": {"name": config.get("base_model", ""), **shape}}


def write_theirs(folder: Path, gates: Gates, model: Any, tokenizer: Any) -> None:
    state, description = gates
    settings = description["settings"]
    sliding = len(backbone.attention_layers(model)) < model.config.num_hidden_layers
    obstacles = {
        f"its selector is AttnGate, and this one is {settings['method']}": settings["method"] != "attngate",
        "it cannot pin the first block, and these gates were trained with it pinned": settings["pinned"],
        "it loads the original backbone, and this one was trained with the gates": description["joint"],
        "it expects gates in every layer, and this model has sliding-window layers": sliding,
    }
    for reason, applies in obstacles.items():
        if applies:
            raise ValueError(f"the authors' server would run these gates wrongly: {reason}")
    if (folder / "config.json").exists() and not (folder / THEIRS).exists():
        raise ValueError(f"{folder} holds the config.json of something else: choose another folder")
    config = json.loads(model.config.to_json_string()) | DESIGN
    config |= {
        "base_model": model.name_or_path,
        "seerattn_gate_block_size": settings["block_size"],
        "seerattn_gate_hidden_size": description["backbone"]["dim"],
        "teachkit_top_k": settings["top_k"],
    }
    torch.save({their_name(name): tensor.cpu() for name, tensor in state.items()}, weights := io.BytesIO())
    storage.write_atomically(folder / THEIRS, weights.getvalue())
    storage.write_atomically(folder / "config.json", json.dumps(config, indent=2).encode())
    if tokenizer is not None:
        storage.write_folder(folder, tokenizer.save_pretrained)
