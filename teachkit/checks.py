"""Argument checks. Each error names the argument, the value given and what would work."""

from collections.abc import Collection
from numbers import Integral, Real

import torch
from torch import Tensor

BACKENDS = ("auto", "reference", "cpu", "triton")


def at_least(minimum: int, *, or_none: bool = False, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is None and or_none:
            continue
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
            raise ValueError(f"{name} must be an integer of at least {minimum}{' or None' * or_none}, got {value!r}")


def between(low: float, high: float, **arguments: object) -> None:
    for name, value in arguments.items():
        if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
            raise ValueError(f"{name} must be a number from {low} to {high}, got {value!r}")


def one_of(choices: Collection[str], **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def device(name: str) -> None:
    one_of(
        ["cpu", *(f"cuda{suffix}" for i in range(torch.cuda.device_count()) for suffix in ("", f":{i}"))], device=name
    )


def shape(name: str, tensor: Tensor, **axes: int | None) -> None:
    """A floating-point tensor with these axes; an axis of None may have any size."""
    wanted = ", ".join(axis if size is None else f"{axis}={size}" for axis, size in axes.items())
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        raise ValueError(
            f"{name} must be a floating-point tensor [{wanted}], got {getattr(tensor, 'dtype', type(tensor))}"
        )
    if tensor.ndim != len(axes) or any(
        size not in (None, n) for size, n in zip(axes.values(), tensor.shape, strict=True)
    ):
        raise ValueError(f"{name} must have shape [{wanted}], got {list(tensor.shape)}")


def same(attribute: str, **tensors: Tensor) -> None:
    """All on one "device", or all of one "dtype"."""
    (first, expected), *others = ((name, getattr(tensor, attribute)) for name, tensor in tensors.items())
    for name, value in others:
        if value != expected:
            raise ValueError(f"{name} must have the {attribute} of {first}, {expected}, got {value}")
