"""What the benchmarks share: how a call is timed, and the checks around it."""

import time
from collections.abc import Callable
from statistics import median

import torch
from torch import Tensor

IN_A_GRAPH = 16  # calls


def milliseconds(call: Callable[[int], object], seconds: float, device: str = "cpu", graph: bool = False) -> float:
    """The median over at least three calls and about `seconds`, after one to warm up.

    `call` gets a count, so that it can rotate its inputs and not be timed on a warm cache. With `graph`, a GPU
    replays the calls from a CUDA graph, as a server would.
    """
    if graph and device != "cpu":
        call(0)
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
            for i in range(IN_A_GRAPH):
                call(i)
        return float(f"{milliseconds(lambda _: captured.replay(), seconds, device) / IN_A_GRAPH:.4g}")
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < seconds:
        start = time.perf_counter()
        call(len(times))
        torch.get_device_module(device).synchronize(device)
        times.append(time.perf_counter() - start)
    return float(f"{1000 * median(times[1:]):.4g}")


def dtype_for(device: str) -> torch.dtype:
    return torch.float32 if device == "cpu" else torch.bfloat16


def require_agreement(ours: Tensor, theirs: Tensor) -> float:
    """A fast wrong answer is no result. Returns the median difference, as a share of the median size."""
    difference = float((ours.float() - theirs.float()).abs().median() / theirs.float().abs().median())
    if not difference < max(1e-3, 4 * torch.finfo(ours.dtype).eps):
        raise ArithmeticError(f"the kernel's output differs from its reference by {difference:.2g} of its size")
    return difference
