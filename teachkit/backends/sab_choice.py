"""Whether a kernel may serve a `sab.SAB`. It reads only the weights, so nothing else may have been changed."""

from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as torch_modules

REPLACED = ("step", "unroll", "key", "score", "weigh", "store", "cuts_before", "sealed", "rekeyed")  # by a kernel
TRITON_WIDTH = 1024  # a state has to fit one program's registers
TRITON_MEMORIES = 8192  # and so do a step's scores


def obstacle(model: Any, as_written: dict[str, Any], x: Tensor, state: Any, backend: str) -> str | None:
    """Why this backend's kernels cannot serve the call, if they cannot. `as_written` holds Algorithm 1's methods."""
    for name in REPLACED:
        if overrides(model, name, as_written[name]):
            return f"{type(model).__name__} has its own `{name}`, and the kernels implement Algorithm 1"
    if torch_modules._has_any_global_hook():
        return "a hook is registered for all modules, and the kernels call none"
    gates = (4 * model.hidden_size, model.input_size)  # a kernel does not check its bounds, and does not broadcast
    if not is_plain(model.cell, nn.LSTMCell) or not model.cell.bias or model.cell.weight_ih.shape != gates:
        return "`cell` has been replaced, hooked or parametrized, and the kernels read only its weights"
    matrix = (model.score_size, model.hidden_size)
    for name, shape in {"score_memory": matrix, "score_query": matrix, "score_out": (1, model.score_size)}.items():
        layer = getattr(model, name)
        if not is_plain(layer, nn.Linear) or layer.bias is not None or layer.weight.shape != shape:
            return f"`{name}` has been replaced, hooked or parametrized, and the kernels read only its weights"
    return limit_of(backend, model, x, state.memories_after(x.shape[1], model.k_att))


def overrides(model: Any, name: str, method: Any) -> bool:
    """Whether the model, or its class, has put another function in this method's place."""
    if name in vars(model):
        return vars(model)[name] != MethodType(method, model)
    return getattr(type(model), name) is not method


def is_plain(layer: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether the layer is PyTorch's own, with nothing added. A parametrization changes a layer's class."""
    if type(layer) is not kind or "forward" in vars(layer):
        return False
    if layer._forward_pre_hooks or layer._forward_hooks or layer._backward_pre_hooks or layer._backward_hooks:
        return False
    return all(weight is None or type(weight) in (nn.Parameter, Tensor) for weight in layer._parameters.values())


def limit_of(backend: str, model: Any, x: Tensor, memories: int) -> str | None:
    """The limit of the kernels that this call passes, if it passes one."""
    if torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu"):
        return "it does not run under autocast"
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0 or torch.jit.is_tracing():
        return "it does not run under torch.func, forward-mode differentiation or torch.jit.trace"
    if x.dtype not in (torch.float32, torch.float64):
        return f"it takes float32 or float64, got {x.dtype}"
    if backend == "cpu":
        return None
    width = max(model.hidden_size, model.score_size)
    if width > TRITON_WIDTH:
        return f"hidden_size and score_size may be {TRITON_WIDTH} at most, got {width}"
    if memories > TRITON_MEMORIES:
        return f"it holds {TRITON_MEMORIES} memories at most, got {memories}"
    return None
