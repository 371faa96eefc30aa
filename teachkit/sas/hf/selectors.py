"""The selectors of a model: how they are made, checked and found. Each is its attention module's `selector`."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from teachkit import checks
from teachkit.sas.baselines import Retrieval
from teachkit.sas.hf import backbone
from teachkit.sas.hf.methods import METHODS
from teachkit.sas.hf.settings import Settings
from teachkit.sas.selector import Selector


class Selectors(nn.ModuleDict):
    """Each layer's selector, under the layer's index as text."""

    def __init__(self, by_layer: dict[int, Selector]) -> None:
        super().__init__()
        for index, selector in by_layer.items():
            self.add_module(str(index), selector)

    def __setitem__(self, key: str, selector: nn.Module) -> None:
        raise ValueError("a selector cannot be replaced: load weights into it, or pass your class as method=")

    def weights(self) -> dict[str, Tensor]:
        """The state dict, with the values of any weights that are offloaded."""
        weights: dict[str, Tensor] = {}
        for path, module in self.named_modules(remove_duplicate=False):
            with backbone.loaded(module):
                direct = {name: tensor for name, tensor in module.state_dict().items() if "." not in name}
                weights |= {f"{path}.{name}": tensor.clone() for name, tensor in direct.items()}
        return weights


def selector_of(attention: nn.Module) -> Any:
    """The module's selector, or None. PEFT wraps a module that it is to save, and trains a copy of it."""
    selector: Any = attention._modules.get("selector")
    if selector is None or isinstance(selector, Selector):
        return selector
    return selector.modules_to_save[selector.active_adapters[0]]


def make_all(model: Any, settings: Settings, weights: dict[str, Tensor] | None) -> Selectors:
    """A selector that has weights is made only where they are loaded, or else where it would be trained."""
    selector_class = settings.method.selector
    if selector_class is None:
        return Selectors({})
    layers = backbone.attention_layers(model)
    made = {index: make(selector_class, model, index, settings.block_size) for index in layers}
    first = next(iter(made.values()))
    if settings.method.key not in METHODS:
        require_causal(first, backbone.shape(model.config.to_dict()))
    if list(first.parameters()):
        kept = set(layers) - set(settings.dense_layers)
        if weights is not None:
            kept = {int(name.split(".")[0]) for name in weights}
        made = {index: selector for index, selector in made.items() if index in kept}
    selectors = Selectors(made)
    try:
        if weights is not None:
            selectors.load_state_dict(weights)
    except RuntimeError as error:
        first_difference = str(error).splitlines()[1].strip()
        raise ValueError(f"the gates do not fit this model's selectors: {first_difference[:200]}") from None
    return selectors


def make(selector_class: type[Selector], model: Any, index: int, block_size: int) -> Selector:
    """One layer's selector. Its class gets the block size, and each part of the layer's shape that it asks for."""
    layer = model.base_model.layers[index]
    if issubclass(selector_class, Retrieval):
        weight = getattr(getattr(layer.self_attn, "k_proj", None), "weight", None)
        if not isinstance(weight, Tensor) or weight.is_meta or not weight.is_floating_point():
            raise ValueError(
                "method 'retrieval' copies q_proj and k_proj: they cannot be fused, offloaded or quantised"
            )
    shape = backbone.shape(model.config.to_dict())
    offered = {name: shape[name] for name in ("heads", "kv_heads", "dim")} | {"attention": layer.self_attn}
    signature = inspect.signature(selector_class)
    arguments = {name: value for name, value in offered.items() if name in signature.parameters}
    arguments["block_size"] = block_size
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise ValueError(
            f"method {selector_class.__name__} must take block_size, and may take heads, kv_heads and dim: {error}"
        ) from None
    with backbone.loaded(layer.post_attention_layernorm):
        device = layer.post_attention_layernorm.weight.device
    selector = selector_class(**arguments)
    if selector.block_size != block_size:
        raise ValueError(
            f"method {selector_class.__name__} must keep block_size {block_size}, got {selector.block_size}"
        )
    return selector.to(device, torch.promote_types(model.dtype, torch.float32)).train(layer.training)


@torch.no_grad()
def require_causal(selector: Selector, shape: dict[str, Any]) -> None:
    """Scores the second of four blocks for one query, twice: with other tokens around them the second time."""
    name = type(selector).__name__
    block_size = selector.block_size
    time = 4 * block_size
    query = 2 * block_size
    block = slice(block_size, query)
    random = torch.Generator().manual_seed(0)
    q = torch.randn(2, shape["heads"], time, shape["dim"], generator=random)
    k = torch.randn(2, shape["kv_heads"], time, shape["dim"], generator=random)
    q[1, :, query] = q[0, :, query]
    k[1, :, block] = k[0, :, block]
    no_turn = (torch.ones(1, time, shape["dim"]), torch.zeros(1, time, shape["dim"]))
    found = []
    for trial in range(2):
        probe = copy.deepcopy(selector).to("cpu", torch.float32).train()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # so that dropout is the same in both
            for weight in probe.parameters():
                weight.add_(0.1 * torch.randn_like(weight))  # a weight of 0 would hide a leak until it is trained
            queries = probe.query(q[trial, None], no_turn)
            summaries = probe.summarise(k[trial, None], no_turn)
            if type(probe).score is Selector.score:
                axes = {"batch": 1, "kv_heads": shape["kv_heads"], "time": time, "gate_dim": summaries.shape[-1]}
                checks.shape(f"the queries of {name}", queries, integer=False, **axes)
            scores = probe.score(queries, summaries)
        checks.shape(f"the scores of {name}", scores, batch=1, kv_heads=shape["kv_heads"], time=time, blocks=4)
        found.append(scores[:, :, query, 1])
    if not torch.allclose(found[0], found[1], rtol=1e-4, atol=1e-6, equal_nan=True):
        raise ValueError(
            f"method {name} can see the future: a score changed when other tokens did. A query must depend on its "
            "own token alone, a summary on its own block alone, and a score on its own query and summary."
        )


def require_finite(weights: dict[str, Tensor], owner: str) -> None:
    """Top-K picks blocks even from scores that are NaN, so the model's output would not show the damage."""
    for name, tensor in weights.items():
        if not tensor.is_meta and not tensor.isfinite().all():
            raise ValueError(f"{owner} must be finite, and {name} holds NaN or infinity: their training has diverged")
