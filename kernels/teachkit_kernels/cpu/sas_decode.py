"""The three stages of a decode step on the CPU. Memory bounds them, so each reads its input once, where it lies.

A thread takes the units from `lo` to `hi`. A unit is one row's KV head.
"""

import numpy as np
import torch
from torch import Tensor

from teachkit_kernels.cpu import simd, threads
from teachkit_kernels.cpu.maths import Array, exp, helper, kernel
from teachkit_kernels.cpu.sas_select import WORTH_A_THREAD, exact, top_blocks

LANES = 16  # the head dimension must be a multiple of this
AHEAD = 32  # how many rows ahead memory is fetched

Width = tuple[int, ...]  # a 0 for each vector of a row. A tuple's length is part of its type, so loops over it unroll.


@helper
def fetch(rows: Array, row: int, width: Width) -> None:
    for d in range(0, len(width) * LANES, LANES):
        simd.prefetch(rows, (row, d))


@helper
def dot(x: Array, rows: Array, row: int, width: Width) -> float:
    sums = simd.zeros(x, LANES)
    for d in range(0, len(width) * LANES, LANES):
        sums += simd.load(x, (d,), LANES) * simd.load(rows, (row, d), LANES)
    return simd.total(sums)


@helper
def add_row(out: Array, weight: float, rows: Array, row: int, width: Width) -> None:
    for d in range(0, len(width) * LANES, LANES):
        simd.store(out, (d,), simd.load(out, (d,), LANES) + weight * simd.load(rows, (row, d), LANES))


@helper
def softmax(x: Array) -> None:
    """In place."""
    peak = -np.float32(np.inf)
    total = np.float32(0)
    for j in range(len(x)):
        peak = x[j] if x[j] > peak else peak
    for j in range(len(x)):
        x[j] = exp(x[j] - peak)
        total += x[j]
    for j in range(len(x)):
        x[j] /= total


@kernel
def score_range(lo: int, hi: int, queries: Array, summaries: Array, scores: Array, width: Width) -> None:
    _, kv_heads, blocks, dim = summaries.shape
    for unit in range(lo, hi):
        row, head = divmod(unit, kv_heads)
        query, its_summaries = queries[row, head], summaries[row, head]
        for block in range(blocks):
            fetch(its_summaries, block + AHEAD, width)
            scores[row, head, block] = dot(query, its_summaries, block, width) / np.sqrt(np.float32(dim))


@helper
def list_tokens(blocks: Array, start: int, end: int, block_size: int, tokens: Array) -> int:
    """Writes the tokens of the query's own block and of these blocks, and returns their number."""
    count = 0
    own = (end - start - 1) // block_size
    for slot in range(len(blocks) + 1):
        block = own if slot == 0 else blocks[slot - 1]
        if block >= 0 and (slot == 0 or block < own):
            for token in range(start + block * block_size, min(start + (block + 1) * block_size, end)):
                tokens[count] = token
                count += 1
    return count


@kernel
def attend_range(lo: int, hi: int, arrays: tuple[Array, ...], block_size: int, width: Width) -> None:
    q, k, v, blocks, extents, out = arrays  # q and `out` are [batch, kv_heads, group, dim]
    _, kv_heads, group, _ = q.shape
    tokens = np.zeros((blocks.shape[2] + 1) * block_size + AHEAD, np.uint32)
    weights = np.empty((group, len(tokens)), q.dtype)
    for unit in range(lo, hi):
        row, head = divmod(unit, kv_heads)
        start = max(extents[row, 0], 0)
        end = min(extents[row, 1], k.shape[2])
        count = list_tokens(blocks[row, head], start, end, block_size, tokens)
        attend_to(tokens[: count + AHEAD], q[row, head], k[row, head], v[row, head], weights, out[row, head], width)


@helper
def attend_to(tokens: Array, q: Array, k: Array, v: Array, weights: Array, out: Array, width: Width) -> None:
    """One unit's attention. The last AHEAD of the tokens are there only to be fetched."""
    count = len(tokens) - AHEAD
    group, dim = q.shape
    for j in range(count):
        fetch(k, tokens[j + AHEAD], width)
        for g in range(group):
            weights[g, j] = dot(q[g], k, tokens[j], width) * dim**-0.5
    for g in range(group):
        softmax(weights[g, :count])
    for j in range(count):
        fetch(v, tokens[j + AHEAD], width)
        for g in range(group):
            add_row(out[g], weights[g, j], v, tokens[j], width)


@helper
def rotate(x: Array, cos: Array, sin: Array) -> None:
    """RoPE, in place."""
    half = len(cos) // 2
    for d in range(half):
        first, second = x[d], x[d + half]
        x[d] = first * cos[d] - second * sin[d]
        x[d + half] = second * cos[d] + first * sin[d]


@kernel
def query_kernel(q: Array, cos: Array, sin: Array, weight: Array, norm: Array, out: Array, width: Width) -> None:
    kv_heads, group, dim, _ = weight.shape
    for row in range(len(q)):
        scale = cos[row, 0] ** 2 + sin[row, 0] ** 2
        for head in range(kv_heads):
            query = out[row, head, 0]
            for g in range(group):
                plain = q[row, head * group + g, 0].copy()
                rotate(plain, cos[row, 0] / scale, -sin[row, 0] / scale)
                for d in range(dim):
                    add_row(query, plain[d], weight[head, g], d, width)
            query *= norm / np.sqrt(np.mean(query**2) + 1e-6)
            rotate(query, cos[row, 0], sin[row, 0])


def gate_query(q: Tensor, *tensors: Tensor) -> Tensor:
    """`AttnGate.query` for one token whose q has had RoPE. `tensors` are its cos and sin, and the two weights."""
    cos, sin, weight, norm = map(exact, tensors)
    out = np.zeros((len(q), len(weight), 1, len(norm)), np.float32)
    query_kernel(exact(q), cos, sin, weight, norm, out, width_of(q))
    return torch.from_numpy(out)


def width_of(x: Tensor) -> Width:
    return (0,) * (x.shape[-1] // LANES)


def in_place(tensor: Tensor) -> Array:
    """An array on the tensor's own memory, as `simd.load` reads it. The last axis must be dense, or it is copied."""
    tensor = tensor if tensor.stride(3) == 1 else tensor.contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def score(gate_query: Tensor, summaries: Tensor) -> Tensor:
    batch, kv_heads, blocks, _ = summaries.shape
    queries = exact(gate_query)
    scores = np.empty((batch, kv_heads, blocks), queries.dtype)
    given = (queries, in_place(summaries), scores, width_of(summaries))
    threads.split(score_range, batch * kv_heads, *given, most=summaries.numel() // WORTH_A_THREAD)
    return torch.from_numpy(scores)


def select(scores: Tensor, extents: Tensor, block_size: int, top_k: int, pinned: bool = False) -> Tensor:
    history = [[(end - start - 1) // block_size] for start, end in extents.tolist()]
    return top_blocks(scores, history, top_k, pinned)


def attend(q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, extents: Tensor, block_size: int) -> Tensor:
    batch, kv_heads, _, dim = k.shape
    queries = exact(q).reshape(batch, kv_heads, -1, dim)
    out = torch.from_numpy(queries).new_zeros(queries.shape)  # on a cache line, which NumPy's zeros are not
    arrays = (queries, in_place(k), in_place(v), blocks.numpy(), extents.numpy(), out.numpy())
    numbers = 2 * batch * kv_heads * (blocks.shape[2] + 1) * block_size * dim
    threads.split(attend_range, batch * kv_heads, arrays, block_size, width_of(q), most=numbers // WORTH_A_THREAD)
    return out.view(q.shape).to(q.dtype)
