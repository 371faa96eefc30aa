"""Tells a user's gate function or selector class from an edited one, so that a folder never gives a stale run."""

import sys
import zlib
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from torch import Tensor

PLAIN = (bool, int, float, str, tuple, Tensor)


def fingerprint(idea: Any) -> str:
    """Its name, and a checksum of its code and of the constants and helpers that the code uses."""
    name = getattr(idea, "__name__", type(idea).__name__)
    checksum = zlib.crc32(repr(list(ingredients(idea, seen=set()))).encode())
    return f"{name}-{checksum:08x}"


def ingredients(thing: Any, seen: set[int]) -> Iterator[Any]:
    """Compiled code stands for the source, which a notebook does not keep for a class."""
    if isinstance(thing, PLAIN):
        yield thing
    elif id(thing) not in seen:
        seen.add(id(thing))
        for part in parts_of(thing):
            yield from ingredients(part, seen)


def parts_of(thing: Any) -> list[Any]:
    if isinstance(thing, CodeType):
        return [thing.co_code.hex(), thing.co_names, *thing.co_consts]
    if isinstance(thing, partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if is_library(thing):
        return [getattr(thing, "__name__", "")]
    if isinstance(thing, FunctionType):
        used = [thing.__globals__.get(name) for name in thing.__code__.co_names]
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        defaults = [*(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values()]
        return [thing.__code__, *defaults, *enclosed, *used]
    if isinstance(thing, type):
        members = [value for name, value in vars(thing).items() if callable(value) or not name.startswith("_")]
        return [*thing.__bases__, *members]
    return [type(thing), *getattr(thing, "__dict__", {}).values()] if callable(thing) else []


def is_library(thing: Any) -> bool:
    """Installed code counts by its name alone."""
    module = getattr(thing, "__module__", None) or "builtins"
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in {"teachkit", *sys.stdlib_module_names} or "-packages" in file
