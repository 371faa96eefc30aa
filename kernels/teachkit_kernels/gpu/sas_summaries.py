"""AttnGate's summary of a block that has just been finished, made from the cached keys."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from teachkit_kernels.gpu.card import all_registers, padded


class Strided(NamedTuple):
    """A tensor [batch, kv_heads, time, dim] where it lies: its first number, its KV heads and its four strides."""

    base: tensor
    kv_heads: int
    row: int
    head: int
    time: int
    dim: int


def strided(x: Tensor) -> Strided:
    return Strided(x, x.shape[1], *x.stride())


@triton.jit
def at(x: Strided, time: tensor, d: tensor) -> tensor:
    """Pointers into this program's row and KV head. Offsets have 64 bits: a long cache passes 2³¹ numbers."""
    unit = tl.program_id(0).to(tl.int64)
    return x.base + unit // x.kv_heads * x.row + unit % x.kv_heads * x.head + time.to(tl.int64) * x.time + d * x.dim


@triton.jit
def project(pooled: tensor, weight: tensor, DIM: constexpr, WIDTH: constexpr) -> tensor:
    d = tl.arange(0, WIDTH)
    tile = tl.load(weight + d[:, None] * DIM + d[None, :], (d < DIM)[:, None] & (d < DIM)[None, :], 0)
    return tl.sum(tl.where(d < DIM, pooled, 0)[:, None] * tile, 0)


@triton.jit
def summary_kernel(
    k: Strided,
    extents: tensor,
    cos: tensor,
    sin: tensor,
    weight: tensor,
    norm: tensor,
    summaries: Strided,
    room: int,
    BLOCK: constexpr,
    DIM: constexpr,
    WIDTH: constexpr,
) -> None:
    row = (tl.program_id(0) // k.kv_heads).to(tl.int64)
    d = tl.arange(0, WIDTH)
    start = tl.load(extents + row * 2)
    end = tl.load(extents + row * 2 + 1)
    block = (end - start - 1) // BLOCK - 1
    if (end - start - 1) % BLOCK != 0 or block < 0 or block >= room:
        return
    partner = (d + DIM // 2) % DIM  # RoPE turns pairs of numbers
    sign = tl.where(d < DIM // 2, -1.0, 1.0)
    highest = tl.full([WIDTH], -float("inf"), tl.float32)
    lowest = tl.full([WIDTH], float("inf"), tl.float32)
    total = tl.zeros([WIDTH], tl.float32)
    for first in range(0, BLOCK, 16):
        within = tl.minimum(first + tl.arange(0, 16), BLOCK - 1)[:, None]
        token = end - 1 - BLOCK + within
        table = (row * BLOCK + within) * DIM
        c = tl.load(cos + table + d[None, :] % DIM)
        s = tl.load(sin + table + d[None, :] % DIM)
        x = tl.load(at(k, token, d[None, :] % DIM))
        other = tl.load(at(k, token, partner[None, :]))
        plain = (x * c - sign[None, :] * other * s) / (c * c + s * s)  # the key before RoPE
        highest = tl.maximum(highest, tl.max(plain, 0))
        lowest = tl.minimum(lowest, tl.min(plain, 0))
        total += tl.sum(tl.where((first + tl.arange(0, 16) < BLOCK)[:, None], plain, 0), 0)
    y = tl.zeros([WIDTH], tl.float32)
    for part in range(3):
        pooled = tl.where(part == 0, highest, tl.where(part == 1, lowest, total / BLOCK))
        y += project(pooled, weight + (tl.program_id(0) % k.kv_heads * 3 + part) * DIM * DIM, DIM, WIDTH)
    y *= tl.rsqrt(tl.sum(y * y, 0) / DIM + 1e-6) * tl.load(norm + d, d < DIM, 0)
    first_cos = tl.load(cos + row * BLOCK * DIM + d % DIM)
    first_sin = tl.load(sin + row * BLOCK * DIM + d % DIM)
    turned = y * first_cos + sign * tl.gather(y, partner, 0) * first_sin
    tl.store(at(summaries, block, d), turned, d < DIM)


def update_summaries(
    k: Tensor, extents: Tensor, cos: Tensor, sin: Tensor, weight: Tensor, norm: Tensor, summaries: Tensor
) -> None:
    """Writes the summary for each row whose newest token opens a block, and leaves the other rows alone.

    cos and sin are float32 [batch, block_size, dim], for the positions just before the newest token.
    """
    (batch, kv_heads, room, dim) = summaries.shape
    tables = (each.contiguous() for each in (cos, sin, weight, norm))
    settings = {"num_warps": 16, **all_registers(k, 128)}  # all that 16 warps can have
    with torch.cuda.device_of(k):
        summary_kernel[(batch * kv_heads,)](
            strided(k), extents, *tables, strided(summaries), room, cos.shape[1], dim, padded(dim), **settings
        )
