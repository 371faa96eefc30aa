"""`sparsify`, and the handle that it returns."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoTokenizer

from teachkit import checks, storage
from teachkit.sas import ablations, baselines
from teachkit.sas.hf import backbone, files, hooks
from teachkit.sas.hf.layer import Observer
from teachkit.sas.hf.reading import Settings
from teachkit.sas.selector import AttnGate, Selector

LEARNED, FIXED = ("attngate", "retrieval"), ("quest", "window", "streaming", "oracle")
CHOICES = {
    "method": (*LEARNED, *FIXED),
    "mode": ("dense", "gated", "sparse", "decode"),
    "gate": ablations.GATES,
    "scope": ablations.SCOPES,
    "backend": checks.BACKENDS,
}
STORED, CHANGEABLE = ("method", "block_size", "top_k", "pinned"), ("top_k", "mode", "gate", "scope", "backend")


def sparsify(
    model: Any,
    block_size: int | None = None,
    top_k: int | None = None,
    *,
    gates: str | Path | None = None,
    method: str | None = None,
    pinned: bool | None = None,
    backend: str = "auto",
    same_weights: bool = True,
) -> "Handle":
    """Give each full-attention layer of a Llama, Qwen2, Qwen3 or OLMo 3 model a selector, in place.

    Fresh selectors start in mode "dense". Loaded `gates`, and methods that need no training, start in "sparse".
    """
    backbone.check(model)
    if model.config._attn_implementation == hooks.NAME:
        raise ValueError("model is sparsified already, or shares its config with one that is: call handle.remove()")
    arguments = {"method": method, "block_size": block_size, "top_k": top_k, "pinned": pinned, "backend": backend}
    given: dict[str, Any] = {name: value for name, value in arguments.items() if value is not None}
    if gates is None:
        return Handle(model, Settings(**given, mode="sparse" if method in FIXED else "dense"))
    state, description = files.read(gates)
    backbone.require_same(description["backbone"], model, gates, same_weights)
    for name, value in description["settings"].items():
        if name != "top_k" and given.get(name, value) != value:
            raise ValueError(f"{name} must be {value!r}, which these gates were trained with, got {given[name]!r}")
    return Handle(model, Settings(**description["settings"] | given, mode="sparse"), state, description["joint"])


class Handle:
    """The selectors and the settings of a sparsified model. Each field of `Settings` is an attribute."""

    method: str
    block_size: int
    top_k: int
    pinned: bool
    mode: str
    gate: str
    scope: str
    backend: str

    def __init__(
        self, model: Any, settings: Settings, state: dict[str, Tensor] | None = None, joint: bool = False
    ) -> None:
        self.model, self.settings, self.id = model, checked(settings), uuid.uuid4().int
        self.joint = settings.method == "retrieval" if state is None else joint  # whether `save` writes the backbone
        self.observers: tuple[Observer, ...] = ()
        layers = backbone.attention_layers(model)
        self.selectors = nn.ModuleDict({str(index): self.make_selector(layer) for index, layer in layers.items()})
        if state is not None:
            if odd := sorted(set(state) ^ set(self.selectors.state_dict())):
                raise ValueError(f"the gates are for other layers than this model's full-attention ones: see {odd[0]}")
            self.selectors.load_state_dict(state)
        self.previous = model.config._attn_implementation
        self.hooks = hooks.install(self)

    def make_selector(self, attention: Any) -> Selector:
        shape, size = backbone.shape(self.model.config.to_dict()), self.block_size
        if self.method in FIXED:
            return baselines.Quest(size) if self.method == "quest" else baselines.Window(size)
        selector = (
            AttnGate(shape["heads"], shape["kv_heads"], shape["dim"], size)
            if self.method == "attngate"
            else baselines.Retrieval(attention, shape["kv_heads"], shape["dim"], size)
        )
        return selector.to(attention.k_proj.weight.device, torch.promote_types(self.model.dtype, torch.float32))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.settings, name) if name in (*STORED, *CHANGEABLE) else object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in CHANGEABLE:
            name, value = "settings", checked(replace(self.settings, **{name: value}))
        elif name in STORED:
            raise ValueError(f"{name} is fixed when the selectors are made: remove() them, and sparsify again")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Handle({', '.join(f'{name}={value!r}' for name, value in asdict(self.settings).items())})"

    def parameters(self) -> Iterator[nn.Parameter]:
        """The selectors' own. They are not among the model's."""
        return self.selectors.parameters()

    @contextmanager
    def using(self, *observers: Observer, **settings: Any) -> Iterator[None]:
        """Other settings for a while. Each observer is called with each layer's `Reading`, in any mode."""
        before = self.settings, self.observers
        try:
            self.observers += observers
            for name, value in settings.items():
                checks.one_of(CHANGEABLE, setting=name)
                setattr(self, name, value)
            yield
        finally:
            self.settings, self.observers = before

    def contents(self) -> files.Gates:
        settings = {name: getattr(self, name) for name in STORED}
        description = {"settings": settings, "joint": self.joint, "backbone": backbone.describe(self.model)}
        return self.selectors.state_dict(), description

    def save(self, folder: str | Path) -> None:
        """After joint training the backbone goes to folder/backbone, and the gates fit only that."""
        state, description = self.contents()
        if self.joint:
            storage.write_folder(Path(folder) / files.BACKBONE, self.model.save_pretrained)
            description["backbone"]["name"] = str(Path(folder) / files.BACKBONE)
        storage.save_tensors(Path(folder) / files.OURS, "gates", state, description)

    def export_attn_gates(self, folder: str | Path, tokenizer: Any = None) -> None:
        """The folder that the authors' SGLang fork serves. The tokenizer defaults to the backbone's, if it has one."""
        name = self.model.name_or_path
        if tokenizer is None and name and (not Path(name).is_dir() or (Path(name) / "tokenizer_config.json").exists()):
            tokenizer = AutoTokenizer.from_pretrained(name)
        files.write_theirs(Path(folder), self.contents(), self.model, tokenizer)

    def remove(self) -> None:
        if self.hooks:
            self.model.set_attn_implementation(self.previous)
        while self.hooks:
            self.hooks.pop().remove()


def checked(settings: Settings) -> Settings:
    for name, choices in CHOICES.items():
        checks.one_of(choices, **{name: getattr(settings, name)})
    checks.at_least(1, block_size=settings.block_size, top_k=settings.top_k)
    checks.flag(pinned=settings.pinned)
    if settings.mode == "gated" and settings.method in FIXED:
        raise ValueError(f"mode 'gated' is for training, and method {settings.method!r} has nothing to train")
    return settings
