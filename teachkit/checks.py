"""Argument checks. Each error names the argument, the value given and what would work."""

from collections.abc import Collection
from numbers import Integral, Real
from pathlib import Path

import psutil
import torch
from torch import Tensor

BACKENDS = ("auto", "reference", "cpu", "triton")
OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller, in cgroups 2 and 1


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


def one_of(choices: Collection[str | int], **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str | int) or value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, got {value!r}")


def device(name: str) -> None:
    cards = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    one_of(["cpu", "cuda", *cards] if cards else ["cpu"], device=name)


def memory(needed: float, device: torch.device | str, request: str, idle: bool = False) -> None:
    """Refuses what the machine cannot hold. With `idle`, it has to fit in what nothing else is using."""
    if torch.device(device).type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    else:
        total, free = main_memory()
    if needed > (0.8 * free if idle else total):
        room = f"{free / 1e9:.1f} GB is free" if idle else f"device {str(device)!r} has {total / 1e9:.1f} GB"
        raise ValueError(f"{request} needs {needed / 1e9:,.1f} GB, and {room}: ask for less")


def main_memory() -> tuple[int, int]:
    """The bytes that this process could have, and those that are free now. `ulimit -v` or a container lowers both."""
    total, free, *_ = psutil.virtual_memory()
    process = psutil.Process()
    used = process.memory_info()
    limits = [limit - used.rss for limit in container_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            limits.append(address_space - used.vms)
    return min([total, *limits]), min([free, *limits])


def container_limits() -> list[int]:
    """The limits of this process's control group and of those above it. Docker and Slurm set them."""
    limits = []
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in LIMIT_FILES:
            group = Path(name.lstrip("/"))
            files = [GROUPS / controller / folder / LIMIT_FILES[controller] for folder in (group, *group.parents)]
            limits += [file.read_text().strip() for file in files if file.exists()]
    return [int(limit) for limit in limits if limit != "max"]


def shape(name: str, tensor: Tensor, *, integer: bool = False, **axes: int | None) -> None:
    """A floating-point or integer tensor with these axes; an axis of None may have any size."""
    right_kind = isinstance(tensor, Tensor) and tensor.is_floating_point() != integer
    if right_kind and tensor.ndim == len(axes):
        for size, found in zip(axes.values(), tensor.shape, strict=True):
            if size is not None and size != found:
                break
        else:
            return
    wanted = ", ".join(axis if size is None else f"{axis}={size}" for axis, size in axes.items())
    if right_kind:
        raise ValueError(f"{name} must have shape [{wanted}], got {list(tensor.shape)}")
    kind = "an integer" if integer else "a floating-point"
    raise ValueError(f"{name} must be {kind} tensor [{wanted}], got {getattr(tensor, 'dtype', type(tensor))}")


def same(attribute: str, **tensors: Tensor) -> None:
    """All on one "device", or all of one "dtype"."""
    first = next(iter(tensors))
    expected = getattr(tensors[first], attribute)
    for name, tensor in tensors.items():
        if (value := getattr(tensor, attribute)) != expected:
            raise ValueError(f"{name} must have the {attribute} of {first}, {expected}, got {value}")
