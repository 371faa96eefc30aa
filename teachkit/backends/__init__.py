"""Which kernel serves a call, and the kernels as PyTorch operators.

"auto" takes the device's kernel if it applies. A backend that is named serves, or says why it cannot.
Numba and Triton take seconds to import, so each kernel is imported when it is first used.
"""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from teachkit import checks
from teachkit_kernels.cpu import spinning

PACKAGES = {"cpu": "cpu", "triton": "gpu"}  # each backend's package in teachkit_kernels
TRITON_INSTALLED = find_spec("triton") is not None

spinning.stop_when_busy()  # here, since all that computes imports this module


def choose(backend: str, x: Tensor, obstacle: Callable[[str], str | None]) -> str | None:
    """The kernels' package, "cpu" or "gpu", or None for the readable path. `obstacle` gives a kernel's own limits."""
    checks.one_of(checks.BACKENDS, backend=backend)
    if backend == "reference":
        return None
    native = "triton" if x.is_cuda else "cpu"
    wanted = native if backend == "auto" else backend
    reason = obstacle(wanted) or unavailable(wanted, x)
    if reason and backend != "auto":
        raise ValueError(f"backend={backend!r} cannot serve this call: {reason}. Use backend='reference'.")
    return None if reason else PACKAGES[wanted]


@cache
def kernels(package: str, name: str) -> Any:
    """A module of kernels, such as "sab" in the package "cpu"."""
    return import_module(f"teachkit_kernels.{package}.{name}")


def unavailable(backend: str, x: Tensor) -> str | None:
    if backend == "cpu":
        return None if x.is_cpu else f"the input is on {x.device}"
    if not TRITON_INSTALLED:
        return "Triton is not installed (it runs on Linux: pip install triton)"
    if not x.is_cuda and not interpreting():
        return f"the input is on {x.device}, and TRITON_INTERPRET=1 is not set"
    return None


def interpreting() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def register(name: str, kernel: Any, fake: Any, writes: tuple[str, ...] = ()) -> None:
    """Makes `kernel` the operator torch.ops.teachkit.NAME. `writes` names the arguments that it changes in place.

    torch.compile cannot look inside Numba. It keeps an operator whole, and asks `fake` for the shapes of its results.
    torch.library.custom_op does the same, but its first call imports the compiler, which takes over a second.
    """
    full_name = f"teachkit::{name}"
    torch.library.define(full_name, torch.library.infer_schema(kernel, mutates_args=writes))
    torch.library.impl(full_name, "default", kernel)
    torch.library.register_fake(full_name, fake)
