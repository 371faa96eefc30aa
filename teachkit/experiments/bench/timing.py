"""What the benchmarks share: how a call is timed, and the checks around it."""

import time
from collections.abc import Callable
from statistics import median, quantiles

import torch
from torch import Tensor

Call = Callable[[int], object]  # it gets a count, so that it can rotate its inputs and not be timed on a warm cache

CALLS_IN_A_GRAPH = 16
FEWEST_CALLS = 3
NOISY = 0.25  # the spread between the quartiles, as a share of the median
PATIENCE = 4  # noisy calls are timed for up to this many times as long


def measure(call: Call, seconds: float, device: str = "cpu") -> float:
    """The median milliseconds of calls for about `seconds`, after one to warm up. Noisy times take longer."""
    synchronize = torch.get_device_module(device).synchronize
    call(0)
    synchronize(device)
    times: list[float] = []
    total = 0.0
    for rounds in range(1, PATIENCE + 1):
        while len(times) < rounds * FEWEST_CALLS or total < rounds * seconds:
            start = time.perf_counter()
            call(len(times) + 1)
            synchronize(device)
            times.append(time.perf_counter() - start)
            total += times[-1]
        lower, middle, upper = quantiles(times, method="inclusive")
        if (upper - lower) / middle <= NOISY:
            break
    return rounded(1000 * median(times))


def measure_as_served(call: Call, seconds: float, device: str) -> float:
    """The same, but a GPU replays the calls from a CUDA graph, as a server would."""
    if device == "cpu":
        return measure(call, seconds)
    call(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for count in range(CALLS_IN_A_GRAPH):
            call(count)
    return rounded(measure(lambda _: graph.replay(), seconds, device) / CALLS_IN_A_GRAPH)


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def dtype_for(device: str) -> torch.dtype:
    return torch.float32 if device == "cpu" else torch.bfloat16


def dtype_name(device: str) -> str:
    return str(dtype_for(device)).removeprefix("torch.")


def require_agreement(ours: Tensor, reference: Tensor, tolerance: float | None = None) -> float:
    """A fast wrong answer is no result. Returns the median difference, as a share of the median size."""
    tolerance = tolerance or max(1e-3, 4 * torch.finfo(ours.dtype).eps)
    difference = float((ours.float() - reference.float()).abs().median() / reference.float().abs().median())
    if not difference < tolerance:
        raise ArithmeticError(f"the kernel's output differs from its reference by {difference:.2g} of its size")
    return rounded(difference)
