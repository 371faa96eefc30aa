"""Whether a kernel may serve a call. A kernel reads only the weights, so nothing else may have been changed."""

from collections.abc import Callable
from types import MethodType

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as torch_modules

from teachkit import backends
from teachkit.sab.algorithm import Algorithm
from teachkit.sab.run import State

METHODS = (  # those that a kernel replaces
    Algorithm.step,
    Algorithm.unroll,
    Algorithm.key,
    Algorithm.score,
    Algorithm.weigh,
    Algorithm.store,
    Algorithm.cuts_before,
    Algorithm.sealed,
)
TRITON_WIDTH = 1024  # a state has to fit one program's registers
TRITON_MEMORIES = 8192  # and so do a step's scores


def choose(backend: str, model: Algorithm, x: Tensor, state: State) -> str | None:
    """The package whose kernels serve this call, or None for the reference path."""
    return backends.choose(backend, x, lambda wanted: change_to(model) or limit_of(wanted, model, x, state))


def change_to(model: Algorithm) -> str | None:
    """What makes this model differ from Algorithm 1, if anything does."""
    for method in METHODS:
        if overrides(model, method):
            return f"{type(model).__name__} has its own `{method.__name__}`, and the kernels implement Algorithm 1"
    if has_global_hooks():
        return "a hook is registered for all modules, and the kernels call none"
    if not is_plain(model.cell, nn.LSTMCell) or not model.cell.bias:
        return "`cell` has been replaced, hooked or parametrized, and the kernels read only its weights"
    for name in ("score_memory", "score_query", "score_out"):
        layer = getattr(model, name)
        if not is_plain(layer, nn.Linear) or layer.bias is not None:
            return f"`{name}` has been replaced, hooked or parametrized, and the kernels read only its weights"
    if not shapes_agree(model):
        return "the shapes of its layers differ from those that SAB builds"
    return None


def overrides(model: Algorithm, method: Callable[..., object]) -> bool:
    """Whether the model, or its class, has put another function in this method's place."""
    name = method.__name__
    if name in vars(model):
        return vars(model)[name] != MethodType(method, model)
    return getattr(type(model), name) is not method


def is_plain(layer: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether the layer is PyTorch's own, with nothing added. A parametrization changes a layer's class."""
    if type(layer) is not kind or "forward" in vars(layer):
        return False
    if layer._forward_pre_hooks or layer._forward_hooks or layer._backward_pre_hooks or layer._backward_hooks:
        return False
    return all(type(weight) in (nn.Parameter, Tensor) for weight in layer.parameters())


def has_global_hooks() -> bool:
    return bool(
        torch_modules._global_forward_pre_hooks
        or torch_modules._global_forward_hooks
        or torch_modules._global_backward_pre_hooks
        or torch_modules._global_backward_hooks
    )


def shapes_agree(model: Algorithm) -> bool:
    """A kernel does not check its bounds, and does not broadcast."""
    width = model.score_out.weight.shape[1]
    return (
        model.cell.weight_ih.shape == (4 * model.hidden_size, model.input_size)
        and model.score_memory.weight.shape == (width, model.hidden_size)
        and model.score_query.weight.shape == (width, model.hidden_size)
        and model.score_out.weight.shape == (1, width)
    )


def limit_of(backend: str, model: Algorithm, x: Tensor, state: State) -> str | None:
    """The limit of the kernels that this call passes, if it passes one."""
    if torch.is_autocast_enabled(x.device.type):
        return "it does not run under autocast"
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0 or torch.jit.is_tracing():
        return "it does not run under torch.func, forward-mode differentiation or torch.jit.trace"
    if x.dtype not in (torch.float32, torch.float64):
        return f"it takes float32 or float64, got {x.dtype}"
    if backend == "cpu":
        return None
    width = max(model.score_query.weight.shape)
    if width > TRITON_WIDTH:
        return f"hidden_size and score_size may be {TRITON_WIDTH} at most, got {width}"
    memories = state.memories_after(x.shape[1], model.k_att)
    if memories > TRITON_MEMORIES:
        return f"it holds {TRITON_MEMORIES} memories at most, got {memories}"
    return None
