"""Runs kernels that release the GIL side by side."""

import ctypes
import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import get_ident
from typing import TypeVar

import torch

T = TypeVar("T")

# After each of torch's operations its OpenMP threads spin for milliseconds, and a thread of ours would wait that long
# for a core. So on Linux we borrow torch's threads. Numba's own pool is no way out: it can crash beside torch's.
OPENMP = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if sys.platform == "linux" else None
TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def split(work: Callable[..., T], size: int, *arguments: object, most: int = sys.maxsize) -> list[T]:
    """work(lo, hi, *arguments) for equal parts of range(size), on as many threads as torch uses, or `most`."""
    count = max(1, min(torch.get_num_threads(), size, most))
    if count == 1:
        return [work(0, size, *arguments)]
    parts = list(pairwise(size * i // count for i in range(count + 1)))
    if OPENMP is None:
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(lambda part: work(*part, *arguments), parts))

    waiting, results, errors, arrived = iter(parts), {}, [], set()

    def drain(_: object) -> None:
        try:
            arrived.add(get_ident())
            for part in waiting:
                results[part] = work(*part, *arguments)
        except BaseException as error:  # nothing, not even Ctrl-C, can be raised through the C caller
            errors.append(error)

    OPENMP(TASK(drain), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
    if get_ident() not in arrived:  # Ctrl-C came on the way into `drain`, before its `try`, and ctypes dropped it
        raise KeyboardInterrupt
    return [results[part] for part in parts]


def parts(units: int, most: int) -> int:
    """Into how many parts to cut each unit of work, so that the threads get equal shares."""
    count = torch.get_num_threads()
    return max(1, min(count // math.gcd(units, count), -(-2 * count // units), most))
