"""Runs all the programs of a kernel exercise on the CPU, and notes the addresses that each touches.

A kernel takes (inputs..., outputs..., time, sizes...). A tile function takes (program, inputs..., BLOCK).
"""

import os
import sys
from collections import defaultdict
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from teachkit import backends
from teachkit.exercises.exercise import Answer, Case, Exercise, Trial
from teachkit.exercises.judge import NOT_DONE, NotTriedError, WrongAnswerError
from teachkit.plots import Drawing
from teachkit.plots.answers import addresses

BLOCK = 4
DIM = 8
NO_TRITON = "Triton is not installed here, so this kernel cannot run. Write the PyTorch version of this rung."
ROOM = 4096  # numbers on each side of a tensor, so that a stray address can be put down to its tensor
Touched = defaultdict[str, set[int]]  # by the name of a tensor, the offsets from its first number


def load_triton() -> tuple[Any, Any]:
    """`triton` and `triton.language`, set to run on the CPU. Without Triton, stand-ins that let a kernel be defined."""
    if not backends.TRITON_INSTALLED:
        return SimpleNamespace(jit=lambda function: function), SimpleNamespace(constexpr=int)
    if "triton" in sys.modules and not backends.interpreting():
        raise RuntimeError("Triton was imported for a GPU, and cannot change: restart Python, and call this first")
    os.environ["TRITON_INTERPRET"] = "1"
    import triton.language

    return triton, triton.language


def is_per_query(inputs: Case) -> bool:
    """Given several queries, a program looks after one of them. Otherwise it looks after a block."""
    return inputs[0].ndim == 2


def count_programs(inputs: Case) -> int:
    return len(inputs[0]) if is_per_query(inputs) else len(inputs[-1].split(BLOCK))


def launch(rung: Exercise, kernel: Any, inputs: Case) -> tuple[dict[str, Tensor], list[Touched]]:
    """The kernel's tensors afterwards, and what each program touched. A stray address is noted, and never followed."""
    from triton.runtime.interpreter import interpreter_builder as builder

    expected = rung.right(*inputs)
    outputs = zip(("out", "lse"), expected if isinstance(expected, tuple) else [expected], strict=False)
    tensors = rung.named(inputs) | {name: torch.full_like(each, torch.nan) for name, each in outputs}
    for name, tensor in tensors.items():
        tensors[name] = tensor.new_zeros(tensor.numel() + 2 * ROOM)[ROOM:-ROOM].view_as(tensor).copy_(tensor)
    sizes = [len(tensors["x"]), BLOCK] if "x" in tensors else [len(tensors["k"]), BLOCK, DIM]
    slots = tensors["blocks"].shape[1:] if "blocks" in tensors else []
    touched: list[Touched] = [defaultdict(set) for _ in range(count_programs(inputs))]

    def guarded(pointers: Any, mask: Any) -> Any:
        places = pointers.data.astype(np.int64)
        name = min(tensors, key=lambda name: np.abs(places - tensors[name].data_ptr()).min())
        offsets = (places - tensors[name].data_ptr()) // tensors[name].element_size()
        wanted = np.broadcast_to(mask.data, offsets.shape)
        touched[builder.grid_idx[0]][name].update(offsets[wanted].tolist())
        return SimpleNamespace(data=wanted & (offsets >= 0) & (offsets < tensors[name].numel()))

    load = builder.create_masked_load
    store = builder.create_masked_store
    watchers: dict[str, Any] = {
        "create_masked_load": lambda at, mask, *rest, **more: load(at, guarded(at, mask), *rest, **more),
        "create_masked_store": lambda at, tile, mask, *rest, **more: store(at, tile, guarded(at, mask), *rest, **more),
    }
    with patch.multiple(builder, **watchers), np.errstate(all="ignore"):
        kernel[(len(touched),)](*tensors.values(), *sizes, *slots)
    return tensors, touched


def run_kernel(rung: Exercise, kernel: Any, *inputs: Tensor) -> Any:
    if not backends.TRITON_INSTALLED:
        raise NotTriedError(NO_TRITON)
    if not hasattr(kernel, "fn"):
        raise WrongAnswerError("put @triton.jit above the function, to make it a kernel.")
    tensors, touched = launch(rung, kernel, inputs)
    outputs = list(tensors)[len(inputs) :]
    if not any(touched):
        raise NotTriedError(NOT_DONE)
    if not any(each["out"] or each["lse"] for each in touched):
        raise WrongAnswerError("your kernel stores nothing. A kernel cannot `return` its result: use `tl.store`.")
    for name, tensor in tensors.items():
        offsets = set().union(*(each[name] for each in touched))
        if strays := sorted(offsets - set(range(tensor.numel()))):
            cure = "Check the address." if name in outputs else "Mask the load, or check its address."
            raise WrongAnswerError(f"you reach {name} + {strays[0]}, which is outside {name}. {cure}")
        if name in outputs and (unwritten := sorted(set(range(tensor.numel())) - offsets)):
            raise WrongAnswerError(f"no program stores to {name} + {unwritten[0]}, so it is never written.")
    return [tensors[name] for name in outputs]


def panels(rung: Exercise, kernel: Any, trial: Trial, difference: object) -> list[Drawing]:
    """The first program that touches other addresses than it should, on a worked case."""
    if not trial.words or not hasattr(kernel, "fn"):
        return []
    tensors, touched = launch(rung, kernel, trial.arguments)
    shapes = {name: torch.atleast_2d(tensor).shape for name, tensor in tensors.items()}
    for program, yours in enumerate(touched):
        block = None if is_per_query(trial.arguments) else program
        target = {name: to_touch(name, tensor, block) for name, tensor in tensors.items()}
        if any(yours[name] != offsets for name, offsets in target.items()):
            views = {f"What your program {program} loads and stores": yours, "Target": target}
            return [addresses(heading, shapes, each) for heading, each in views.items()]
    return []


def to_touch(name: str, tensor: Tensor, block: int | None) -> set[int]:
    """The offsets that a program should touch in a worked case: its block's, or for the one query, all."""
    offsets = torch.arange(tensor.numel()).view_as(tensor)
    if block is not None and name != "q":
        offsets = offsets[block] if name in ("out", "lse") else offsets.split(BLOCK)[block]
    return set(offsets.flatten().tolist())


def run_tiles(tile: Answer, *inputs: Tensor) -> Any:
    results = [tile(program, *inputs, BLOCK) for program in range(count_programs(inputs))]
    if all(isinstance(each, tuple) for each in results):
        return tuple(stacked(parts) for parts in zip(*results, strict=True))
    return stacked(results)


def stacked(results: Any) -> Any:
    """The programs' results as one tensor, or else the first that is no number or tensor."""
    if odd := [each for each in results if not isinstance(each, Tensor | float)]:
        return odd[0]
    tensors = [torch.as_tensor(each) for each in results]
    if len({each.shape for each in tensors}) > 1:
        counts = f"the first program returns {tensors[0].numel()} numbers, and the last returns {tensors[-1].numel()}"
        raise WrongAnswerError(f"{counts}. A tile has a fixed size, so pad the last block's logits with -inf.")
    return torch.stack(tensors)
