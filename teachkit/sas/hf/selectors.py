"""The selectors of a model: how they are made, where they live, and what they are called in a file."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from teachkit.sas import baselines
from teachkit.sas.hf import backbone
from teachkit.sas.hf.settings import Method, Settings, own_name
from teachkit.sas.selector import AttnGate, Selector

CLASSES: dict[str, type[Selector]] = {
    "attngate": AttnGate,
    "retrieval": baselines.Retrieval,
    "quest": baselines.Quest,
    "window": baselines.Window,
    "first-and-window": baselines.Window,
    "streaming": baselines.Window,  # these two use no selector's scores
    "oracle": baselines.Window,
}


class Selectors(nn.ModuleDict):
    """Each layer's selector, under the layer's index as text. Each is also its attention module's `selector`."""

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__()
        self.block_size = settings.block_size
        self.hosts: dict[str, nn.Module] = {}  # the attention modules, while the selectors are attached
        for index, attention in backbone.attention_layers(model).items():
            if index >= settings.start_layer:
                self[str(index)] = make(model, attention, settings)
        if not self:
            raise ValueError(f"no full-attention layer is left to sparsify from layer {settings.start_layer} on")

    def __setitem__(self, key: str, selector: nn.Module) -> None:
        if not isinstance(selector, Selector) or getattr(selector, "block_size", None) != self.block_size:
            raise ValueError(f"a selector must be a sas.Selector with block_size {self.block_size}, got {selector!r}")
        super().__setitem__(key, selector)
        if self.hosts:
            self.hosts[key].selector = selector

    def attach(self, model: Any) -> None:
        """Makes the selectors submodules of the model."""
        layers = backbone.attention_layers(model)
        self.hosts = {key: layers[int(key)] for key in self}
        for key, attention in self.hosts.items():
            attention.selector = self[key]

    def detach(self) -> None:
        for attention in self.hosts.values():
            del attention.selector
        self.hosts = {}

    @contextmanager
    def detached(self, model: Any) -> Iterator[None]:
        """The model without its selectors, for a while."""
        was_attached = bool(self.hosts)
        self.detach()
        try:
            yield
        finally:
            if was_attached:
                self.attach(model)

    def weights(self) -> dict[str, Tensor]:
        """The state dict, with the values of any weights that are offloaded."""
        weights: dict[str, Tensor] = {}
        for path, module in self.named_modules(remove_duplicate=False):
            with backbone.loaded(module):
                direct = {name: tensor for name, tensor in module.state_dict().items() if "." not in name}
                weights |= {f"{path}.{name}": tensor.clone() for name, tensor in direct.items()}
        return weights

    def method_name(self, method: Method) -> str:
        """The name under which these selectors are saved. The user may have swapped others in since `sparsify`."""
        classes: set[Any] = {type(selector) for selector in self.values()}
        if len(classes) > 1:
            found = ", ".join(sorted(each.__name__ for each in classes))
            raise ValueError(f"the selectors of all layers must be of one class, got {found}")
        found_class = classes.pop()
        return name_of(method if found_class is class_of(method) else found_class)


def class_of(method: Method) -> type[Selector]:
    return CLASSES[method] if isinstance(method, str) else method


def name_of(method: Method) -> str:
    if isinstance(method, str):
        return method
    built_in = [name for name, each in CLASSES.items() if each is method]
    return built_in[0] if built_in else own_name(method)


def make(model: Any, attention: Any, settings: Settings) -> Selector:
    """One layer's selector. Its class gets the block size, and each part of the layer's shape that it asks for."""
    selector_class = class_of(settings.method)
    if issubclass(selector_class, baselines.Retrieval) and attention.k_proj.weight.is_meta:
        raise ValueError("method 'retrieval' copies the attention's weights, so the model must not be offloaded")
    shape = backbone.shape(model.config.to_dict())
    offered = {"heads": shape["heads"], "kv_heads": shape["kv_heads"], "dim": shape["dim"], "attention": attention}
    signature = inspect.signature(selector_class)
    arguments = {name: value for name, value in offered.items() if name in signature.parameters}
    arguments["block_size"] = settings.block_size
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise ValueError(
            f"method {selector_class.__name__} must take block_size, and may take heads, kv_heads and dim: {error}"
        ) from None
    with backbone.loaded(attention.k_proj):
        device = attention.k_proj.weight.device
    dtype = torch.promote_types(model.dtype, torch.float32)
    return selector_class(**arguments).to(device, dtype).train(attention.training)


def require_finite(weights: dict[str, Tensor], owner: str) -> None:
    """Top-K picks blocks even from scores that are NaN, so the model's output would not show the damage."""
    for name, tensor in weights.items():
        if not tensor.is_meta and not tensor.isfinite().all():
            raise ValueError(f"{owner} must be finite, and {name} holds NaN or infinity: their training has diverged")
