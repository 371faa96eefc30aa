"""What SAB's Triton kernels share: the sizes, the buffers of gradients, and how a program loads and stores."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

TILE = tl.constexpr(4096)  # the values that a program holds at a time


class Sizes(NamedTuple):
    time: int
    batch: int
    input: int
    hidden: int
    score: int
    memories: int
    kept: int  # the length of the tape's ring of gates
    kept_queries: int


class Plan(NamedTuple):
    """What a kernel is compiled for. Its sizes are rounded up to powers of two."""

    hidden: int
    score: int
    memories: int
    slots: int  # k_top + 1
    rows: int  # how many memories are handled at a time
    softmax: bool
    mental_updates: bool
    wide: bool  # whether the caller multiplies by the cell's weights


class Credit(NamedTuple):
    """The gradients that `backward` collects. It makes the ordinary pass and, without mental updates, a sealed one."""

    logits: tensor  # [passes, time, batch, 4 * hidden]
    queries: tensor  # [passes, time, batch, score]
    memory: tensor  # [passes, batch, memories, hidden]
    keys: tensor  # [passes, batch, memories, score]
    h: tensor  # [batch, hidden]: one launch hands these three to the next
    c: tensor  # [batch, hidden]
    w3: tensor  # [batch, score]


@triton.jit
def tanh(x: tensor) -> tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def get(pointer: tensor, size: int, SIZE: constexpr) -> tensor:
    return tl.load(pointer + tl.arange(0, SIZE), tl.arange(0, SIZE) < size, 0)


@triton.jit
def put(pointer: tensor, values: tensor, size: int) -> None:
    tl.store(pointer + tl.arange(0, values.shape[0]), values, tl.arange(0, values.shape[0]) < size)


@triton.jit
def tile(base: tensor, rows: tensor, live: tensor, width: int, WIDTH: constexpr) -> tuple[tensor, tensor]:
    """Pointers to some rows of a matrix, and their mask."""
    columns = tl.arange(0, WIDTH)
    return base + rows[:, None] * width + columns[None, :], live[:, None] & (columns < width)[None, :]


@triton.jit
def matvec(vector: tensor, matrix: tensor, inner: int, outer: int, OUTER: constexpr) -> tensor:
    """vector [inner] @ matrix [inner, outer], once what the program has stored is visible."""
    tl.debug_barrier()
    INNER: constexpr = TILE // OUTER
    total = tl.zeros([INNER, OUTER], matrix.dtype.element_ty)
    for start in range(0, inner, INNER):
        k = start + tl.arange(0, INNER)
        pointers, mask = tile(matrix, k, k < inner, outer, OUTER)
        total += tl.load(vector + k, k < inner, 0)[:, None] * tl.load(pointers, mask, 0)
    return tl.sum(total, 0)
