"""`sparsify`, and the handle that it returns."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from teachkit import checks, storage
from teachkit.sas import baselines
from teachkit.sas.gates import GateFunction
from teachkit.sas.hf import authors, backbone, files, hooks
from teachkit.sas.hf.plan import Observer, State
from teachkit.sas.hf.selectors import Selectors, name_of, require_finite
from teachkit.sas.hf.settings import Method, Settings, gate_name

FIXED_SETTINGS = ("method", "block_size", "pinned", "start_layer")
CHANGEABLE_SETTINGS = ("top_k", "mode", "gate", "scope", "backend")
HANDLE = "teachkit_sas_handle"  # the decoder's attribute that holds its handle


def sparsify(
    model: Any,
    block_size: int | None = None,
    top_k: int | None = None,
    *,
    gates: str | Path | None = None,
    method: Method | None = None,
    pinned: bool | None = None,
    backend: str = "auto",
    same_weights: bool = True,
) -> "Handle":
    """Give each full-attention layer of a Llama, Qwen2, Qwen3 or OLMo 3 model a selector, in place.

    Fresh selectors start in mode "dense". Loaded `gates`, and selectors with nothing to train, start in "sparse".
    """
    backbone.check(model)
    checks.flag(same_weights=same_weights)
    if hasattr(model.base_model, HANDLE) or model.config._attn_implementation == hooks.NAME:
        raise ValueError("model is sparsified already, or shares its config with one that is: call handle.remove()")
    arguments = {"method": method, "block_size": block_size, "top_k": top_k, "pinned": pinned, "backend": backend}
    given: dict[str, Any] = {name: value for name, value in arguments.items() if value is not None}
    if gates is not None:
        weights, description = files.read(gates)
        backbone.require_same(description["backbone"], model, gates, same_weights)
        settings = files.settings_for(description, given)
        selectors = Selectors(model, settings)
        load_weights(selectors, weights)
        return Handle(model, settings, selectors, joint=description["joint"])
    given.setdefault("pinned", method in baselines.PINNED)
    settings = Settings(**given)
    selectors = Selectors(model, settings)
    if not list(selectors.parameters()):
        settings = replace(settings, mode="sparse")
    return Handle(model, settings, selectors, joint=name_of(settings.method) == "retrieval")


def load_weights(selectors: Selectors, weights: dict[str, Tensor]) -> None:
    try:
        selectors.load_state_dict(weights)
    except RuntimeError as error:
        first_difference = str(error).splitlines()[1].strip()
        raise ValueError(f"the gates do not fit this model's selectors: {first_difference[:200]}") from None


def handle_of(model: nn.Module) -> "Handle":
    """The handle of a sparsified model, of a copy of one, or of a wrapper around one."""
    for module in model.modules() if isinstance(model, nn.Module) else ():
        if HANDLE in vars(module):
            return vars(module)[HANDLE]
    raise ValueError(f"model must be sparsified, got a {type(model).__name__} that is not: call sas.sparsify(model)")


class Handle:
    """The selectors and the settings of a sparsified model. Each field of `Settings` is an attribute."""

    method: Method
    block_size: int
    top_k: int
    pinned: bool
    start_layer: int
    mode: str
    gate: str | GateFunction
    scope: str
    backend: str

    model: Any
    selectors: Selectors
    joint: bool  # whether the backbone is trained too, so that `save` has to write it
    state: State
    previous_attention: str
    installed: list[hooks.Hook]

    def __init__(self, model: Any, settings: Settings, selectors: Selectors, joint: bool) -> None:
        state = State(settings, owner=uuid.uuid4().hex, first_layer=int(next(iter(selectors))))
        previous_attention = model.config._attn_implementation
        selectors.attach(model)
        installed = hooks.install(model, state, selectors.hosts.values())
        installed.append(hooks.WrappedMethod(model, "save_pretrained", self.save_pretrained))
        setattr(model.base_model, HANDLE, self)
        vars(self).update(  # past __setattr__, which lets through only what a user may change
            model=model,
            selectors=selectors,
            joint=joint,
            state=state,
            previous_attention=previous_attention,
            installed=installed,
        )

    @property
    def settings(self) -> Settings:
        return self.state.settings

    @property
    def method_name(self) -> str:
        """`method` as text. A class of the user's own is "own:" and its name."""
        return self.selectors.method_name(self.method)

    def __getattr__(self, name: str) -> Any:
        if name in (*FIXED_SETTINGS, *CHANGEABLE_SETTINGS):
            return getattr(self.settings, name)
        raise AttributeError(f"a handle has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in CHANGEABLE_SETTINGS:
            self.state.settings = replace(self.settings, **{name: value})
        elif name == "joint":
            checks.flag(joint=value)
            super().__setattr__(name, value)
        elif name in (*FIXED_SETTINGS, "selectors"):
            raise ValueError(f"{name} is fixed when the selectors are made: remove() them, and sparsify again")
        else:
            raise AttributeError(f"a handle has no setting {name!r}: set {', '.join(CHANGEABLE_SETTINGS)} or joint")

    def __repr__(self) -> str:
        shown = ", ".join(f"{field.name}={getattr(self, field.name)!r}" for field in fields(Settings))
        return f"Handle({shown})"

    def parameters(self) -> Iterator[nn.Parameter]:
        """The selectors' parameters. They are among the model's too."""
        return self.selectors.parameters()

    def backbone_parameters(self) -> Iterator[nn.Parameter]:
        """The model's other parameters."""
        own = {id(parameter) for parameter in self.parameters()}
        return (parameter for parameter in self.model.parameters() if id(parameter) not in own)

    @contextmanager
    def using(self, *observers: Observer, **settings: Any) -> Iterator[None]:
        """Other settings for a while. Each observer is called with each layer's `Reading`, in any mode."""
        for name in settings:
            checks.one_of(CHANGEABLE_SETTINGS, setting=name)
        previous_settings = self.state.settings
        previous_observers = self.state.observers
        self.state.settings = replace(previous_settings, **settings)
        self.state.observers = previous_observers + observers
        try:
            yield
        finally:
            self.state.settings = previous_settings
            self.state.observers = previous_observers

    def contents(self) -> authors.Gates:
        """The selectors' weights and their description, as a file holds them."""
        weights = self.selectors.weights()
        require_finite(weights, "the gates")
        description = {
            "settings": {
                "method": self.method_name,
                "block_size": self.block_size,
                "top_k": self.top_k,
                "pinned": self.pinned,
            },
            "training": {"gate": gate_name(self.gate), "scope": self.scope},
            "start_layer": self.start_layer,
            "joint": self.joint,
            "backbone": backbone.describe(self.model),
        }
        return weights, description

    def save(self, folder: str | Path) -> None:
        """Writes the gates. After joint training the backbone goes to folder/backbone, and the gates fit only that."""
        folder = Path(folder).expanduser()
        weights, description = self.contents()
        if self.joint:
            with self.selectors.detached(self.model):
                storage.write_folder(folder / files.BACKBONE, self.model.save_pretrained)
            description["backbone"]["name"] = str((folder / files.BACKBONE).resolve())
        storage.save_tensors(folder / files.OURS, "gates", weights, description)

    def save_pretrained(self, method: Callable[..., Any], save_directory: str | Path, *args: Any, **kwargs: Any) -> Any:
        """What `model.save_pretrained` becomes: it writes the plain model, and the gates beside it.

        Trainer resumes from the model's own file alone. It passes `state_dict`, and then the selectors are in both.
        """
        if not self.selectors.hosts or not list(self.parameters()):
            return method(save_directory, *args, **kwargs)
        folder = Path(save_directory).expanduser()
        weights, description = self.contents()
        if "state_dict" in kwargs:
            result = method(folder, *args, **kwargs)
        else:
            with self.selectors.detached(self.model):
                result = method(folder, *args, **kwargs)
        if kwargs.get("is_main_process", True):
            description["joint"] = False  # the backbone is in this very folder
            description["backbone"]["name"] = str(folder.resolve())
            storage.save_tensors(folder / files.OURS, "gates", weights, description)
        return result

    def export_attn_gates(self, folder: str | Path, tokenizer: Any = None) -> None:
        """Writes the folder that the authors' server reads. The tokenizer defaults to the backbone's, if it has one."""
        authors.write(Path(folder).expanduser(), self.contents(), self.model, tokenizer)

    def remove(self) -> None:
        """Makes the model plain again. The handle keeps the selectors."""
        if not self.state.is_installed:
            return
        self.state.is_installed = False
        self.model.set_attn_implementation(self.previous_attention)
        self.selectors.detach()
        delattr(self.model.base_model, HANDLE)
        for hook in self.installed:
            hook.remove()
