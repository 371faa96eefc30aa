"""How the benchmarks time a call."""

import time
from collections.abc import Callable
from statistics import median

import torch


def milliseconds(call: Callable[[int], object], seconds: float, device: str = "cpu") -> float:
    """The median over at least three calls and about `seconds`, after one to warm up.

    `call` gets a count, so that it can rotate its inputs and not be timed on a warm cache.
    """
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < seconds:
        start = time.perf_counter()
        call(len(times))
        torch.get_device_module(device).synchronize(device)
        times.append(time.perf_counter() - start)
    return float(f"{1000 * median(times[1:]):.4g}")
