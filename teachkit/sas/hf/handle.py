"""The handle that `sparsify` returns."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from teachkit import checks, storage
from teachkit.sas.hf import authors, backbone, files, identity
from teachkit.sas.hf.selectors import Selectors, require_finite, selector_of
from teachkit.sas.hf.settings import Settings

FIXED_SETTINGS = ("method", "block_size", "pinned")
CHANGEABLE_SETTINGS = ("top_k", "dense_layers", "mode", "gate", "scope", "backend")
HANDLE = "teachkit_sas_handle"  # the decoder's attribute that holds its handle


def in_order(dense_layers: Any, model: Any) -> tuple[int, ...]:
    count = model.config.num_hidden_layers
    layers = list(dense_layers) if isinstance(dense_layers, Iterable) else [None]
    if not all(isinstance(each, Integral) and not isinstance(each, bool) and each in range(count) for each in layers):
        raise ValueError(f"dense_layers must be a list of layers from 0 to {count - 1}, got {dense_layers!r}")
    return tuple(sorted({int(each) for each in layers}))  # type: ignore[arg-type]


def handle_of(model: nn.Module) -> "Handle":
    """The handle of a sparsified model, of a copy of one, or of a wrapper around one."""
    for module in model.modules() if isinstance(model, nn.Module) else ():
        if HANDLE in vars(module):
            return vars(module)[HANDLE]
    raise ValueError(f"model must be sparsified, got a {type(model).__name__} that is not: call sas.sparsify(model)")


class Handle:
    """The selectors and the settings of a sparsified model. Each field of `Settings` is an attribute."""

    def __init__(self, model: Any, settings: Settings, selectors: Selectors, joint: bool) -> None:
        vars(self).update(  # past __setattr__, which lets through only what a user may change
            model=model,
            layers=backbone.attention_layers(model),
            settings=settings,
            observers=(),
            owner=uuid.uuid4().hex,  # tells this handle's summaries in a cache from another handle's
            checksums=None if joint else identity.checksums(model),  # None once the backbone counts as trained
            previous_attention=model.config._attn_implementation,
            made=selectors,
            is_installed=False,
        )
        self.change()  # checks the settings against the selectors

    def attach(self, installed: list[Any]) -> None:
        """Makes the selectors submodules of the model, once the hooks are `installed`. Each hook has a `remove`."""
        for key, selector in self.made.items():
            self.layers[int(key)].selector = selector
        setattr(self.model.base_model, HANDLE, self)
        vars(self).update(installed=installed, is_installed=True)

    def __getattr__(self, name: str) -> Any:
        if name in (*FIXED_SETTINGS, *CHANGEABLE_SETTINGS):
            return getattr(self.settings, name)
        raise AttributeError(f"a handle has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in CHANGEABLE_SETTINGS:
            self.change(**{name: value})
        elif name == "joint":
            checks.flag(joint=value)
            vars(self).update(checksums=None if value else identity.checksums(self.model))
        elif name in (*FIXED_SETTINGS, "selectors"):
            raise ValueError(f"{name} is fixed when the selectors are made: remove() them, and sparsify again")
        else:
            raise AttributeError(f"a handle has no setting {name!r}: set {', '.join(CHANGEABLE_SETTINGS)} or joint")

    def __repr__(self) -> str:
        shown = vars(self.settings) | {"method": self.method.key}
        return f"Handle({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def change(self, **changes: Any) -> None:
        for name in changes:
            checks.one_of(CHANGEABLE_SETTINGS, setting=name)
        dense_layers = in_order(changes.pop("dense_layers", self.dense_layers), self.model)
        missing = [index for index in self.layers if str(index) not in self.made and self.method.selector]
        if not set(missing) <= set(dense_layers):
            raise ValueError(f"dense_layers must include {missing}, which have no selector, got {list(dense_layers)}")
        vars(self).update(settings=replace(self.settings, dense_layers=dense_layers, **changes))

    @contextmanager
    def using(self, *observers: Callable[..., object], **settings: Any) -> Iterator[None]:
        """Other settings for a while. Each observer is called with each `Layer`, in any mode."""
        previous = {"settings": self.settings, "observers": self.observers}
        self.change(**settings)
        vars(self).update(observers=self.observers + observers)
        try:
            yield
        finally:
            vars(self).update(previous)

    @property
    def selectors(self) -> Selectors:
        if not self.is_installed:
            return self.made
        return Selectors({int(key): selector_of(self.layers[int(key)]) for key in self.made})

    @property
    def sparse_layers(self) -> tuple[int, ...]:
        return tuple(index for index in self.layers if index not in self.dense_layers)

    @property
    def joint(self) -> bool:
        """Whether the backbone has been trained too, so that `save` has to write it. It reads every weight."""
        return self.checksums is None or not identity.checksums(self.model) <= self.checksums

    def parameters(self) -> Iterator[nn.Parameter]:
        """The selectors' parameters. They are among the model's too."""
        return self.selectors.parameters()

    def backbone_parameters(self) -> Iterator[nn.Parameter]:
        """The model's other parameters."""
        return identity.weights_of(self.model)

    def contents(self) -> authors.Gates:
        """The selectors' weights and their description, as a file holds them."""
        weights = self.selectors.weights()
        require_finite(weights, "the gates")
        joint = self.joint
        description = {
            "settings": {
                "method": self.method.key,
                "block_size": self.block_size,
                "top_k": self.top_k,
                "pinned": self.pinned,
                "dense_layers": list(self.dense_layers),
            },
            "training": {"gate": self.settings.gate_name, "scope": self.scope},
            "joint": joint,
            "backbone": identity.describe(self.model, is_trained=joint),
        }
        return weights, description

    def plain_state(self) -> dict[str, Tensor]:
        """The model's state dict, less the selectors."""
        return {name: each for name, each in self.model.state_dict().items() if identity.SELECTOR not in name}

    def save(self, folder: str | Path) -> None:
        """Writes the gates. After joint training the backbone goes to folder/backbone, and the gates fit only that."""
        folder = files.unused(folder)
        weights, description = self.contents()
        if description["joint"] and hasattr(self.model, "peft_config"):
            raise ValueError("these gates need the PEFT adapter: call its save_pretrained, or merge_and_unload() first")
        if description["joint"]:
            save_plain = partial(type(self.model).save_pretrained, self.model, state_dict=self.plain_state())
            storage.write_folder(folder / files.BACKBONE, save_plain)
            description["backbone"]["name"] = str((folder / files.BACKBONE).resolve())
        storage.save_tensors(folder / files.OURS, "gates", weights, description)

    def save_pretrained(self, method: Callable[..., Any], save_directory: str | Path, *args: Any, **kwargs: Any) -> Any:
        """What `model.save_pretrained` becomes: it writes the plain model, and the gates beside it.

        Trainer resumes from the model's own file alone. It passes `state_dict`, and then the selectors are in both.
        """
        if not self.is_installed or not list(self.parameters()):
            return method(save_directory, *args, **kwargs)
        folder = files.unused(save_directory)
        weights, description = self.contents()
        kwargs.setdefault("state_dict", self.plain_state())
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
        if not self.is_installed:
            return
        vars(self).update(made=self.selectors, is_installed=False)
        self.model.set_attn_implementation(self.previous_attention)
        for key in self.made:
            del self.layers[int(key)].selector
        delattr(self.model.base_model, HANDLE)
        for hook in self.installed:
            hook.remove()
