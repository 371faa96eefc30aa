"""What keeps other people's training loops from losing the selectors' work."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from teachkit.sas.hf import identity
from teachkit.sas.hf.handle import Handle
from teachkit.sas.selector import Selector


def guarded(handle: Handle, output: Any) -> Any:
    """The decoder's output. A backward pass through it raises, if it would train no selector or none would be kept."""
    if handle.is_installed and handle.model.training and torch.is_grad_enabled() and (reason := obstacle(handle)):
        output[0].requires_grad_().register_hook(partial(refuse, reason))
    return output


def refuse(reason: str, gradient: Tensor) -> None:
    raise ValueError(reason)


def obstacle(handle: Handle) -> str | None:
    weights = list(handle.parameters())
    if not weights or handle.observers:  # an observer may train them by a loss of its own
        return None
    is_unfrozen = any(weight.requires_grad for weight in weights)
    is_unwrapped = any(isinstance(getattr(each, "selector", None), Selector) for each in handle.layers.values())
    if hasattr(handle.model, "peft_config") and is_unwrapped and (is_unfrozen or handle.mode in ("dense", "gated")):
        return (
            "PEFT would leave the selectors untrained, or out of its checkpoints. Call sparsify first, and then "
            "get_peft_model with LoraConfig(..., modules_to_save=['selector'])."
        )
    if is_unfrozen and handle.mode != "gated":
        return (
            f"mode {handle.mode!r} gives the selectors no gradient: set handle.mode = 'gated' to train them. "
            "To train the backbone alone, freeze them with handle.selectors.requires_grad_(False)."
        )
    if handle.mode == "gated" and not any(weight.requires_grad for weight in handle.model.parameters()):
        return "the selectors were frozen with the backbone: call handle.selectors.requires_grad_(True)"
    return None


def convert(handle: Handle, method: Callable[..., Any], change: Callable[[Tensor], Tensor], **options: Any) -> Any:
    """What `model.to` and its kin become. The selectors keep float32: most of their updates would round to 0.

    A cast is not training, so the backbone's checksums are taken again.
    """
    own = [*handle.parameters(), *handle.selectors.buffers(), *(weight.grad for weight in handle.parameters())]
    ids = {id(tensor) for tensor in own}

    def change_but_keep_precision(tensor: Tensor) -> Tensor:
        changed = change(tensor)
        is_rounded = id(tensor) in ids and changed.dtype in (torch.float16, torch.bfloat16)
        return tensor.to(changed.device, torch.float32) if is_rounded else changed

    was_trained = handle.joint
    model = method(change_but_keep_precision, **options)
    vars(handle).update(checksums=None if was_trained else identity.checksums(model))
    return model
