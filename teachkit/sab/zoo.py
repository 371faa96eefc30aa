"""Models by name, and trained ones from files."""

from functools import cache
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from teachkit import checks, storage
from teachkit.sab.baselines import LSTM, Transformer
from teachkit.sab.model import SAB
from teachkit.sab.released import ReleasedSAB
from teachkit.storage import MODEL_FILE

MODELS: dict[str, tuple[type[nn.Module], dict[str, Any]]] = {  # the class, and the settings that the name fixes
    "sab": (SAB, {}),
    "sab-no-mental-updates": (SAB, {"mental_updates": False}),
    "released": (ReleasedSAB, {}),
    "attention": (SAB, {"k_top": None, "k_trunc": None}),
    "attention-truncated": (SAB, {"k_top": None}),
    "lstm": (LSTM, {"k_trunc": None}),
    "lstm-truncated": (LSTM, {}),
    "transformer": (Transformer, {}),
}
PRETRAINED = ("copy-100", "copy-200")


def build(settings: dict[str, Any]) -> nn.Module:
    """The model that settings["model"] names, made from those of the other settings that apply to it."""
    checks.one_of(MODELS, model=settings["model"])
    settings = {"gradient_floor": 0.0} | settings
    kind, fixed = MODELS[settings["model"]]
    own = {LSTM: ["k_trunc"], Transformer: ["length"]}.get(kind, ["k_top", "k_att", "k_trunc", "score_size", "gradient_floor"])
    return kind(**{name: settings[name] for name in ["input_size", "hidden_size", "output_size", *own]} | fixed)


def bytes_needed(settings: dict[str, Any], batch: int, time: int, training: bool) -> float:
    """About the least that the model needs: its weights, and what it keeps of each step."""
    hidden = settings["hidden_size"]
    score = settings["score_size"]
    ends = settings["input_size"] + settings["output_size"]
    weights, step = hidden * (4 * hidden + 2 * score + 3 * ends), 2 * (hidden + ends)
    if not training:
        return 4 * (weights + batch * time * step)
    if settings["model"] == "released":  # which has no kernel, and so keeps a copy of the memory from each write
        step += hidden * time // settings["k_att"] ** 2 // 2
    return 4 * (6 * weights + batch * time * (step + 8 * hidden + 2 * score))


def read(source: str | Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and description in a shipped model, a finished run's folder or a model file."""
    if source in PRETRAINED:
        return read_shipped(str(source))
    path = Path(source) / MODEL_FILE if Path(source).is_dir() else Path(source)
    if not path.exists():
        raise ValueError(f"{path} does not exist: give a finished run's folder, a model file or one of {PRETRAINED}")
    return storage.load_tensors(path, "model")


@cache
def read_shipped(name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    return storage.load_tensors(storage.ASSETS / f"{name}.safetensors", "model")


def snapshots(source: str | Path) -> list[int]:
    """The training steps at which the weights were kept."""
    return sorted({int(name.split("/")[1]) for name in read(source)[0] if name.startswith("step/")})


def load(source: str | Path, step: int | None = None) -> nn.Module:
    """The weights that did best on validation, or the snapshot after `step` training steps."""
    tensors, description = read(source)
    weights = storage.under("best" if step is None else f"step/{step}", tensors)
    if not weights:
        raise ValueError(f"step must be None or one of {snapshots(source)}, got {step!r}")
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        model = build(description["settings"])
    model.load_state_dict(weights)
    return model


def pretrained(name: str, step: int | None = None) -> SAB:
    """A shipped SAB. "copy-100" takes one-hot input over 10 symbols and gives 10 logits."""
    checks.one_of(PRETRAINED, name=name)
    return cast(SAB, load(name, step))
