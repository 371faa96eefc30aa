"""Runs a reader's Triton kernel on the CPU, and notes the addresses that each of its programs touches."""

import os
import sys
from collections import defaultdict
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from torch import Tensor

from teachkit import backends

ROOM = 4096  # numbers on each side of a tensor, so that a stray address can be put down to its tensor
Touched = defaultdict[str, set[int]]  # by the name of a tensor, the offsets from its first number


def has_triton() -> bool:
    return find_spec("triton") is not None


def load_triton() -> tuple[Any, Any]:
    """`triton` and `triton.language`, set to run on the CPU. Without Triton, stand-ins that let a kernel be defined."""
    if not has_triton():
        return SimpleNamespace(jit=lambda function: function), SimpleNamespace(constexpr=int)
    if "triton" in sys.modules and not backends.interpreting():
        raise RuntimeError("Triton was imported for a GPU, and cannot change: restart Python, and call this first")
    os.environ["TRITON_INTERPRET"] = "1"
    import triton.language

    return triton, triton.language


def launch(kernel: Any, programs: int, tensors: dict[str, Tensor], *sizes: int) -> list[Touched]:
    """What each program loaded and stored. An address outside its tensor is noted, and never followed.

    `tensors` is left holding the copies on which the kernel ran.
    """
    from triton.runtime.interpreter import interpreter_builder as builder

    for name, tensor in tensors.items():
        tensors[name] = tensor.new_zeros(tensor.numel() + 2 * ROOM)[ROOM:-ROOM].view_as(tensor).copy_(tensor)
    touched: list[Touched] = [defaultdict(set) for _ in range(programs)]

    def guarded(pointers: Any, mask: Any) -> Any:
        addresses = pointers.data.astype(np.int64)
        name = min(tensors, key=lambda name: np.abs(addresses - tensors[name].data_ptr()).min())
        offsets = (addresses - tensors[name].data_ptr()) // tensors[name].element_size()
        wanted = np.broadcast_to(mask.data, offsets.shape)
        touched[builder.grid_idx[0]][name].update(offsets[wanted].tolist())
        return SimpleNamespace(data=wanted & (offsets >= 0) & (offsets < tensors[name].numel()))

    load = builder.create_masked_load
    store = builder.create_masked_store
    watchers: dict[str, Any] = {
        "create_masked_load": lambda at, mask, *rest, **more: load(at, guarded(at, mask), *rest, **more),
        "create_masked_store": lambda at, value, mask, *rest, **more: store(
            at, value, guarded(at, mask), *rest, **more
        ),
    }
    with patch.multiple(builder, **watchers), np.errstate(all="ignore"):
        kernel[(programs,)](*tensors.values(), *sizes)
    return touched
