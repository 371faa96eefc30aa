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


def flag(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be true or false, got {value!r}")


def one_of(choices: Collection[str], **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def device(name: str) -> None:
    one_of(
        ["cpu", *(f"cuda{suffix}" for i in range(torch.cuda.device_count()) for suffix in ("", f":{i}"))], device=name
    )


def shape(name: str, tensor: Tensor, *, integer: bool = False, **axes: int | None) -> None:
    """A floating-point or integer tensor with these axes; an axis of None may have any size."""
    right_kind = isinstance(tensor, Tensor) and tensor.is_floating_point() != integer
    if (
        right_kind
        and tensor.ndim == len(axes)
        and all(a in (None, n) for a, n in zip(axes.values(), tensor.shape, strict=True))
    ):
        return
    wanted = ", ".join(axis if size is None else f"{axis}={size}" for axis, size in axes.items())
    if right_kind:
        raise ValueError(f"{name} must have shape [{wanted}], got {list(tensor.shape)}")
    kind = "an integer" if integer else "a floating-point"
    raise ValueError(f"{name} must be {kind} tensor [{wanted}], got {getattr(tensor, 'dtype', type(tensor))}")


def same(attribute: str, **tensors: Tensor) -> None:
    """All on one "device", or all of one "dtype"."""
    (first, expected), *others = ((name, getattr(tensor, attribute)) for name, tensor in tensors.items())
    for name, value in others:
        if value != expected:
            raise ValueError(f"{name} must have the {attribute} of {first}, {expected}, got {value}")
