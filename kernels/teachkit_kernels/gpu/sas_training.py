"""Attention over selected blocks, forward and backward, in Triton.

A program keeps one tile of keys, and goes through the rows (a query, in one head of the group) that chose its block.
A row's blocks are thus spread over programs. One pass finds each block's log-sum-exp; with their total, a second adds
each block's share to the output. Sums across programs are atomic, so their last bits vary from run to run.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from teachkit_kernels.pairs import Pairs


class Sizes(NamedTuple):
    queries: int
    time: int
    slots: int
    lists: int  # of each unit
    blocks: int


@triton.jit
def key_tile(sizes: Sizes, BLOCK: constexpr, TOKENS: constexpr, DIM: constexpr, WIDTH: constexpr) -> tuple[tensor, ...]:
    """This program's tokens, their offsets in k and v, and a mask. Spare lanes get a token that no query can see."""
    unit = tl.program_id(0) // sizes.lists
    block = tl.program_id(0) % sizes.blocks
    within = tl.program_id(1) * TOKENS + tl.arange(0, TOKENS)
    d = tl.arange(0, WIDTH)
    token = tl.where(within < BLOCK, block * BLOCK + within, sizes.time)
    offsets = (unit.to(tl.int64) * sizes.time + token)[:, None] * DIM + d[None, :]
    return token, offsets, (token < sizes.time)[:, None] & (d < DIM)[None, :]


@triton.jit
def row_tile(
    order: tensor, gates: tensor, first: int, end: int, sizes: Sizes, GROUP: constexpr, ROWS: constexpr
) -> tuple[tensor, ...]:
    """The next rows of the list: their pairs, their rows of q, their positions (-1 past the end) and log-gates."""
    item = first + tl.arange(0, ROWS)
    pair = tl.load(order + item // GROUP, item < end, 0)
    unit = (tl.program_id(0) // sizes.lists).to(tl.int64)
    query = (pair - unit * sizes.queries * sizes.slots).to(tl.int32) // sizes.slots
    row = (unit * GROUP + item % GROUP) * sizes.queries + query
    return pair, row, tl.where(item < end, query + sizes.time - sizes.queries, -1), tl.load(gates + pair)


@triton.jit
def rows_of(base: tensor, row: tensor, position: tensor, DIM: constexpr, WIDTH: constexpr) -> tuple[tensor, tensor]:
    d = tl.arange(0, WIDTH)
    return base + row[:, None] * DIM + d[None, :], (position >= 0)[:, None] & (d < DIM)[None, :]


@triton.jit
def gated_logits(
    queries: tensor, keys: tensor, gate: tensor, position: tensor, token: tensor, DIM: constexpr
) -> tensor:
    """q·k / √dim + log g. The gate is one addition, and the rest is ordinary attention."""
    logits = tl.dot(queries, tl.trans(keys), input_precision="ieee") * DIM**-0.5 + gate[:, None]
    return tl.where(token[None, :] <= position[:, None], logits, -float("inf"))


@triton.jit
def forward_kernel(
    q: tensor,
    k: tensor,
    v: tensor,
    gates: tensor,
    order: tensor,
    bounds: tensor,
    lse: tensor,
    out: tensor,
    sizes: Sizes,
    SECOND_PASS: constexpr,
    GROUP: constexpr,
    BLOCK: constexpr,
    DIM: constexpr,
    ROWS: constexpr,
    TOKENS: constexpr,
    WIDTH: constexpr,
) -> None:
    begin = tl.load(bounds + tl.program_id(0)) * GROUP
    end = tl.load(bounds + tl.program_id(0) + 1) * GROUP
    if begin == end:
        return
    token, offsets, mask = key_tile(sizes, BLOCK, TOKENS, DIM, WIDTH)
    keys = tl.load(k + offsets, mask, 0)
    values = tl.load(v + offsets, mask, 0)
    for first in range(begin, end, ROWS):
        pair, row, position, gate = row_tile(order, gates, first, end, sizes, GROUP, ROWS)
        pointers, live = rows_of(q, row, position, DIM, WIDTH)
        logits = gated_logits(tl.load(pointers, live, 0), keys, gate, position, token, DIM)
        if SECOND_PASS:
            weights = tl.exp(logits - tl.load(lse + row, position >= 0, 0)[:, None])
            share = tl.dot(weights.to(values.dtype), values, input_precision="ieee")
            tl.atomic_add(rows_of(out, row, position, DIM, WIDTH)[0], share, live, sem="relaxed")
        else:
            peak = tl.maximum(tl.max(logits, 1), -3e38)  # finite, for a row that sees none of this tile
            total = tl.maximum(tl.sum(tl.exp(logits - peak[:, None]), 1), 1)
            place = (row * sizes.slots + pair % sizes.slots) * tl.num_programs(1) + tl.program_id(1)
            tl.store(lse + place, peak + tl.log(total), position >= 0)


@triton.jit
def backward_kernel(
    q: tensor,
    k: tensor,
    v: tensor,
    gates: tensor,
    order: tensor,
    bounds: tensor,
    lse: tensor,
    delta: tensor,
    d_out: tensor,
    d_q: tensor,
    d_k: tensor,
    d_v: tensor,
    d_gates: tensor,
    sizes: Sizes,
    GROUP: constexpr,
    BLOCK: constexpr,
    DIM: constexpr,
    ROWS: constexpr,
    TOKENS: constexpr,
    WIDTH: constexpr,
) -> None:
    """With p the attention and δ = do·o: d logit = p (do·v - δ), and a gate's gradient is the sum over its block."""
    begin = tl.load(bounds + tl.program_id(0)) * GROUP
    end = tl.load(bounds + tl.program_id(0) + 1) * GROUP
    if begin == end:
        return
    token, offsets, mask = key_tile(sizes, BLOCK, TOKENS, DIM, WIDTH)
    keys = tl.load(k + offsets, mask, 0)
    values = tl.load(v + offsets, mask, 0)
    d_keys = tl.zeros([TOKENS, WIDTH], tl.float32)
    d_values = tl.zeros([TOKENS, WIDTH], tl.float32)
    for first in range(begin, end, ROWS):
        pair, row, position, gate = row_tile(order, gates, first, end, sizes, GROUP, ROWS)
        pointers, live = rows_of(q, row, position, DIM, WIDTH)
        queries = tl.load(pointers, live, 0)
        d_o = tl.load(rows_of(d_out, row, position, DIM, WIDTH)[0], live, 0)
        logits = gated_logits(queries, keys, gate, position, token, DIM)
        weights = tl.exp(logits - tl.load(lse + row, position >= 0, 0)[:, None])
        d_values = tl.dot(tl.trans(weights.to(keys.dtype)), d_o, d_values, input_precision="ieee")
        d_weights = tl.dot(d_o, tl.trans(values), input_precision="ieee")
        d_logits = weights * (d_weights - tl.load(delta + row, position >= 0, 0)[:, None])
        tl.atomic_add(d_gates + pair, tl.sum(d_logits, 1), position >= 0, sem="relaxed")
        scaled = (d_logits * DIM**-0.5).to(keys.dtype)
        d_keys = tl.dot(tl.trans(scaled), queries, d_keys, input_precision="ieee")
        share = tl.dot(scaled, keys, input_precision="ieee")
        tl.atomic_add(rows_of(d_q, row, position, DIM, WIDTH)[0], share, live, sem="relaxed")
    tl.atomic_add(d_k + offsets, d_keys, mask, sem="relaxed")
    tl.atomic_add(d_v + offsets, d_values, mask, sem="relaxed")


def span(q: Tensor, blocks: int, slots: int) -> int:
    """Every query may choose the same block. This bounds that program's work, and keeps its rows in the L2 cache."""
    return 4096


def plan(
    q: Tensor, k: Tensor, gates: Tensor, pairs: Pairs, block_size: int
) -> tuple[tuple[int, int], Sizes, dict[str, Any]]:
    _, group, queries, dim = q.shape
    width = max(16, triton.next_power_of_2(dim))
    most = max(16, min(64, 2**14 // (width * q.itemsize)))  # so that the tiles fit a consumer card's shared memory
    tokens = max(16, min(most, triton.next_power_of_2(block_size)))
    options = {"GROUP": group, "BLOCK": block_size, "DIM": dim, "ROWS": most, "TOKENS": tokens, "WIDTH": width}
    sizes = Sizes(queries, k.shape[1], gates.shape[2], pairs.spans * pairs.blocks, pairs.blocks)
    launch = {"num_warps": 8, "num_stages": 1, "maxnreg": 255}
    return (len(pairs.bounds) - 1, triton.cdiv(block_size, tokens)), sizes, options | launch


def forward(q: Tensor, k: Tensor, v: Tensor, gates: Tensor, pairs: Pairs, block_size: int) -> tuple[Tensor, Tensor]:
    """q is [units, group, queries, dim]; k and v are [units, time, dim]. Returns the output and its log-sum-exp."""
    grid, sizes, options = plan(q, k, gates, pairs, block_size)
    inputs = (*(each.contiguous() for each in (q, k, v, gates)), pairs.order, pairs.bounds)
    with torch.cuda.device_of(q):
        lse = gates.new_full((*q.shape[:3], sizes.slots * grid[1]), -torch.inf)
        forward_kernel[grid](*inputs, lse, lse, sizes, False, **options)
        lse = lse.logsumexp(-1)
        out = gates.new_zeros(q.shape)
        forward_kernel[grid](*inputs, lse, out, sizes, True, **options)
    return out, lse


def backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gates: Tensor,
    pairs: Pairs,
    block_size: int,
    lse: Tensor,
    delta: Tensor,
    d_out: Tensor,
) -> tuple[Tensor, ...]:
    grid, sizes, options = plan(q, k, gates, pairs, block_size)
    options["ROWS"] = max(16, options["ROWS"] // 2)  # d_keys and d_values stay in registers too
    gradients = tuple(gates.new_zeros(each.shape) for each in (q, k, v, gates))
    given = (each.contiguous() for each in (q, k, v, gates, pairs.order, pairs.bounds, lse, delta, d_out))
    with torch.cuda.device_of(q):
        backward_kernel[grid](*given, *gradients, sizes, **options)
    return gradients
