"""Models by name, and models to and from files. A file holds no code, so a subclass is supplied by the caller."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from teachkit import checks, storage
from teachkit.data import drawing_from, generator
from teachkit.sab.baselines import LSTM, Transformer
from teachkit.sab.model import SAB
from teachkit.sab.released import ReleasedSAB
from teachkit.sab.run import evaluating
from teachkit.storage import MODEL_FILE

Settings = dict[str, Any]  # what a model file says of its model
MODELS: dict[str, tuple[type[nn.Module], Settings]] = {  # the class, and the settings that the name fixes
    "sab": (SAB, {}),
    "sab-no-mental-updates": (SAB, {"mental_updates": False}),
    "released": (ReleasedSAB, {}),
    "attention": (SAB, {"k_top": None, "k_trunc": None}),
    "attention-truncated": (SAB, {"k_top": None}),
    "lstm": (LSTM, {"k_trunc": None}),
    "lstm-truncated": (LSTM, {}),
    "transformer": (Transformer, {}),
}
SAVED_AS = {ReleasedSAB: "released", SAB: "sab", LSTM: "lstm-truncated", Transformer: "transformer"}
SIZES = ("input_size", "hidden_size", "output_size")
ARGUMENTS = {  # besides the sizes
    SAB: ("k_top", "k_att", "k_trunc", "score_size"),
    ReleasedSAB: ("k_top", "k_att", "k_trunc"),
    LSTM: ("k_trunc",),
    Transformer: ("length",),
}
PRETRAINED = ("copy-100", "copy-200", "copy-100-lstm", "copy-100-truncated", "copy-100-attention", "copy-100-locked")


def build(settings: Settings, model: type[nn.Module] | None = None) -> nn.Module:
    """The model that settings["model"] names, or its subclass `model`, made from the settings that apply to it."""
    checks.one_of(MODELS, model=settings["model"])
    own_class(settings["model"], model)
    kind, fixed = MODELS[settings["model"]]
    arguments = {name: settings[name] for name in (*SIZES, *ARGUMENTS[kind])}
    if kind is Transformer:
        arguments["layers"] = settings.get("layers", 2)
    built = (model or kind)(**arguments | fixed)
    if isinstance(built, SAB) and settings.get("gradient_floor"):
        built.gradient_floor = settings["gradient_floor"]
    return built


def own_class(name: str, model: type[nn.Module] | None) -> str | None:
    """The name that a file gives a subclass. The class that the model's `name` stands for needs none."""
    kind, _ = MODELS[name]
    if model is not None and not (isinstance(model, type) and issubclass(model, kind)):
        raise ValueError(f"model must be a class that derives from sab.{kind.__name__}, got {model!r}")
    return None if model is None or model is kind else model.__name__


def bytes_needed(settings: Settings, batch: int, time: int, training: bool) -> float:
    """About the least that the model needs: its weights, and what it keeps of each step."""
    hidden = settings["hidden_size"]
    score = settings.get("score_size", 0)
    ends = settings["input_size"] + settings["output_size"]
    weights = hidden * (4 * hidden + 2 * score + 3 * ends)
    each_step = 2 * (hidden + ends)
    if not training:
        return 4 * (weights + batch * time * each_step)
    if settings["model"] == "released":  # which has no kernel, and so keeps a copy of the memory from each write
        each_step += hidden * time // settings["k_att"] ** 2 // 2
    return 4 * (6 * weights + batch * time * (each_step + 8 * hidden + 2 * score))


def read(source: str | Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and description in a shipped model, a model's folder or a model file."""
    path = storage.ASSETS / f"{source}.safetensors" if source in PRETRAINED else Path(source).expanduser()
    if path.is_dir():
        path /= MODEL_FILE
    if not path.exists():
        raise ValueError(f"{path} does not exist: give a finished run's folder, a model file or one of {PRETRAINED}")
    return storage.load_tensors(path, "model")


def snapshots(source: str | Path) -> list[int]:
    """The training steps at which the weights were kept."""
    tensors, _ = read(source)
    return sorted({int(name.split("/")[1]) for name in tensors if name.startswith("step/")})


def load(source: str | Path, step: int | None = None, model: type[nn.Module] | None = None) -> nn.Module:
    """The saved model: for a run, the weights that did best on validation, or the snapshot after `step` steps.

    `model` is the subclass that was saved or trained, if one was.
    """
    tensors, description = read(source)
    weights = storage.under("best" if step is None else f"step/{step}", tensors)
    if not weights:
        raise ValueError(f"step must be None or one of {snapshots(source)}, got {step!r}")
    saved_class = description["settings"].get("model_class")
    if saved_class and saved_class not in [each.__name__ for each in getattr(model, "__mro__", ())]:
        raise ValueError(
            f"{source} holds a {saved_class}, whose code is not in the file: "
            f"in Python, pass model={saved_class}, got model={model!r}"
        )
    return rebuild(description, weights, model)


def rebuild(description: dict[str, Any], weights: dict[str, Tensor], model: type[nn.Module] | None) -> nn.Module:
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        built = build(description["settings"], model)
    vars(built).update(description.get("attributes", {}))
    try:
        built.load_state_dict({name: weight.clone() for name, weight in weights.items()}, assign=True)
    except RuntimeError as error:
        raise ValueError(f"the weights do not fit a new {type(built).__name__}. {error}") from None
    return built


def pretrained(name: str, step: int | None = None) -> Any:
    """A shipped SAB, or an LSTM for "copy-100-lstm" and "copy-100-truncated".

    Each takes one-hot input over 10 symbols and gives 10 logits.
    """
    checks.one_of(PRETRAINED, name=name)
    return load(name, step)


def save(model: nn.Module, folder: str | Path) -> None:
    """Saves a SAB or a baseline with its present budgets. A model that `load` could not bring back is refused."""
    path = Path(folder).expanduser() / MODEL_FILE
    description = describe(model)
    require_round_trip(model, description)
    trained = path.exists() and "attributes" not in storage.load_description(path, "model")
    if trained or storage.holds_run(path.parent):
        raise ValueError(f"{path.parent} holds a training run: choose another folder")
    storage.save_tensors(path, "model", storage.prefixed("best", model.state_dict()), description)


def describe(model: nn.Module) -> dict[str, Any]:
    """What builds the model again, and the attributes that are plain values, such as a subclass's temperature."""
    kind = next((kind for kind in SAVED_AS if isinstance(model, kind)), None)
    if kind is None:
        raise ValueError(f"model must be a sab.SAB, sab.LSTM or sab.Transformer, got {type(model).__name__}")
    attributes = {
        name: value
        for name, value in vars(model).items()
        if isinstance(value, int | float | str | None) and name[0] != "_" and name not in ("training", "backend")
    }
    arguments = {name: attributes[name] for name in (*SIZES, *ARGUMENTS[kind])}
    if isinstance(model, Transformer):
        arguments["layers"] = len(model.layers)
    settings = {"model": SAVED_AS[kind], "model_class": own_class(SAVED_AS[kind], type(model)), **arguments}
    return {"settings": settings, "attributes": attributes}


def require_round_trip(model: nn.Module, description: dict[str, Any]) -> None:
    """Builds what `load` would, and compares the two models on one random input."""
    refusal = f"this {type(model).__name__} would not load as itself"
    advice = "Make each change in a subclass that takes its parent's arguments, and save that."
    try:
        loaded = rebuild(description, model.state_dict(), type(model))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{refusal}: {error}\n{advice}") from None
    if isinstance(model, SAB) and isinstance(loaded, SAB):
        loaded.backend = model.backend
    settings = description["settings"]
    time = settings.get("length", 64)
    x = torch.randn(2, time, settings["input_size"], generator=generator(0, "test")).to(next(model.parameters()))
    outputs = []
    for each in (model, loaded.to(x.device)):
        with evaluating(each), drawing_from(generator(0, "test")):
            outputs.append(each(x).outputs)
    if not torch.allclose(outputs[1], outputs[0], atol=1e-5, equal_nan=True):
        raise ValueError(f"{refusal}: a hook, a replaced layer or a replaced method changes its outputs. {advice}")
