"""What the CPU kernels share: compiler settings, activations that vectorise, and a small matrix product."""

import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba.extending import overload
from numpy.typing import NDArray

from teachkit_kernels.cpu import simd

Array: TypeAlias = NDArray[Any]

FAST = {"contract", "reassoc", "nsz"}  # sums may be reordered; NaN and infinity keep their meaning
SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
# Helpers are inlined. Otherwise a fresh compile calls their own copies and a cached one the kernel's, which LLVM has
# optimised twice; the two round differently, and a resumed run would drift from an unbroken one.
INNER = {"fastmath": FAST, "error_model": "numpy", "forceinline": True, "no_cpython_wrapper": True}
allocating = numba.njit(**INNER)
helper = numba.njit(**INNER, _nrt=False)  # cannot allocate, and so need not count references to every slice it takes

ONE, TWO = np.float32(1), np.float32(2)  # a Python literal would turn float32 arithmetic into float64
# The widest vector of which the registers hold five: 4 registers of AVX-512 or NEON, 2 of AVX2.
PANEL = 64 if get_host_cpu_features().get("avx512f") else 16
TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled on first use, and cached. Numba misses a change in a helper's file, so the name has every file's sum."""
    function.__qualname__ += f"_{SOURCES:08x}"
    compiled = numba.njit(function, nogil=True, fastmath=FAST, error_model="numpy")
    with suppress(RuntimeError):  # neither the installation nor the home folder can be written
        compiled.enable_caching()
    return compiled


def exp(x: Any) -> Any:
    return math.exp(x)


@overload(exp, jit_options={"fastmath": {"contract"}, "forceinline": True})
def compile_exp(x: Any) -> Callable[[Any], Any]:
    def float32(x: Any) -> Any:
        """eˣ = 2ⁿ · eʳ with r small, in arithmetic alone: a call to the C library would not vectorise."""
        x = np.float32(87) if x > np.float32(87) else np.float32(-87) if x < np.float32(-87) else x
        shifted = np.float32(x * np.float32(1 / math.log(2)) + np.float32(1.5 * 2**23))  # n, in the low bits
        n = shifted - np.float32(1.5 * 2**23)
        r = x - n * np.float32(0.693359375) + n * np.float32(0.693359375 - math.log(2))
        series = TAYLOR[0]
        for coefficient in TAYLOR[1:]:
            series = series * r + coefficient
        return series * np.int32((shifted.view(np.int32) + 127) << 23).view(np.float32)

    return float32 if x == numba.float32 else exp


@numba.njit(error_model="numpy", forceinline=True)
def sigmoid(x: Any) -> Any:
    return ONE / (ONE + exp(-x))


@numba.njit(error_model="numpy", forceinline=True)
def tanh(x: Any) -> Any:
    return ONE - TWO / (ONE + exp(TWO * x))


@helper
def copy(source: Array, target: Array) -> None:
    """Fill the start of `target`. Numba's slice assignment is slower, to run and to compile."""
    for j in range(len(source)):
        target[j] = source[j]


@helper
def clear(rows: Array) -> None:
    for r in range(len(rows)):
        for j in range(rows.shape[1]):
            rows[r, j] = 0


@allocating
def aligned(shape: tuple[int, ...], like: Array) -> Array:
    """Zeros that start on a cache line."""
    size = 1
    for axis in shape:
        size *= axis
    block = np.zeros(size + 16, like.dtype)
    start = np.intp(64 - block.ctypes.data % 64) % 64 // block.itemsize
    return block[start : start + size].reshape(shape)


@allocating
def pack(matrix: Array) -> Array:
    """[inner, columns] -> [panels, inner, PANEL]: the order in which `add_product` reads its right side."""
    panels = aligned((-(-matrix.shape[1] // PANEL), len(matrix), PANEL), matrix)
    repack(matrix, panels)
    return panels


@helper
def repack(matrix: Array, panels: Array) -> None:
    for k in range(len(matrix)):
        for p in range(len(panels)):
            copy(matrix[k, p * PANEL : p * PANEL + PANEL], panels[p, k])


@numba.njit(forceinline=True, _nrt=False)
def add_lanes(out: Array, places: Array | None, index: int, column: int, vector: Any) -> None:
    row = index if places is None else places[index]
    if column + PANEL <= out.shape[1]:
        simd.store(out, (row, column), simd.load(out, (row, column), PANEL) + vector)
    else:
        spill, rest = simd.spill(vector), out[row, column:]
        for j in range(len(rest)):
            rest[j] += spill[j]


@helper
def add_product(out: Array, left: Array, panels: Array, places: Array | None = None) -> None:
    """out[places] += left @ right, where panels = pack(right). Four rows of a panel are summed in registers at a time.

    BLAS would pack the same weights again at every time step, and start threads of its own inside ours.
    """
    rows, inner = left.shape
    for p in range(len(panels)):
        for i in range(0, rows - 3, 4):
            sum0 = sum1 = sum2 = sum3 = simd.zeros(out, PANEL)
            r0, r1, r2, r3 = np.uintp(i), np.uintp(i + 1), np.uintp(i + 2), np.uintp(i + 3)
            for k in range(inner):
                right = simd.load(panels, (p, k, 0), PANEL)
                sum0 += left[r0, k] * right
                sum1 += left[r1, k] * right
                sum2 += left[r2, k] * right
                sum3 += left[r3, k] * right
            add_lanes(out, places, i, p * PANEL, sum0)
            add_lanes(out, places, i + 1, p * PANEL, sum1)
            add_lanes(out, places, i + 2, p * PANEL, sum2)
            add_lanes(out, places, i + 3, p * PANEL, sum3)
        for i in range(rows - rows % 4, rows):
            sum0 = simd.zeros(out, PANEL)
            for k in range(inner):
                sum0 += left[np.uintp(i), k] * simd.load(panels, (p, k, 0), PANEL)
            add_lanes(out, places, i, p * PANEL, sum0)
