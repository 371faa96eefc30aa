"""The three stages of a decode step on the CPU. Memory bounds them, so each reads its input once, where it lies.

A thread takes the units from `lo` to `hi`. A unit is one row's KV head.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from teachkit_kernels.cpu import simd, threads
from teachkit_kernels.cpu.maths import Array, aligned, exp, helper, kernel

LANES = 16  # the head dimension must be a multiple of this
AHEAD = 64  # how many rows ahead memory is fetched
WORTH_A_THREAD = 2**17  # numbers to read
LOWEST, HIGHEST = -(2**63), 2**63 - 1


@helper
def dot(x: Array, memory: Array, at: int) -> float:
    sums = simd.zeros(x, LANES)
    for d in range(0, len(x), LANES):
        sums += simd.load(x, (d,), LANES) * simd.load(memory, (at + d,), LANES)
    return simd.total(sums)


@helper
def fetch(memory: Array, at: int, dim: int) -> None:
    d = 0
    while d < dim:  # `range` with a step that is not a constant would divide
        simd.prefetch(memory, (at + d,))
        d += 64 // memory.itemsize


@kernel
def score_range(lo: int, hi: int, queries: Array, summaries: Array, strides: tuple[int, ...], scores: Array) -> None:
    _, kv_heads, dim = queries.shape
    for unit in range(lo, hi):
        row, head = divmod(unit, kv_heads)
        query = queries[row, head]
        for block in range(scores.shape[1]):
            at = row * strides[0] + head * strides[1] + block * strides[2]
            fetch(summaries, at + AHEAD * strides[2], dim)
            scores[unit, block] = dot(query, summaries, at) / np.sqrt(np.float32(dim))


@helper
def count_from(ranks: Array, lowest: int) -> int:
    count = 0
    for block in range(len(ranks)):
        count += ranks[block] >= lowest
    return count


@helper
def cutoff_of(ranks: Array, top_k: int) -> int:
    """A number that top_k of the ranks reach, or more if they tie with it. It is found bit by bit, from the sign on."""
    cutoff = LOWEST
    for bit in range(63, -1, -1):
        trial = cutoff ^ (1 << bit)
        count = count_from(ranks, trial)
        if count >= top_k:
            cutoff = trial
        if count == top_k:
            break
    return cutoff


@kernel
def select_range(lo: int, hi: int, scores: Array, history: Array, pinned: bool, blocks: Array) -> None:
    """Top-K by bisection, since counting vectorises and sorting does not. A tie goes to the lower index."""
    room = np.empty(scores.shape[1], np.int64)
    for row in range(lo, hi):
        ranks = room[: max(history[row], 0)]  # integers in the order of the scores
        for block in range(len(ranks)):
            bits = np.float64(scores[row, block]).view(np.int64)
            ranks[block] = bits if bits >= 0 else LOWEST - bits
        if pinned:
            ranks[:1] = HIGHEST
        top_k = min(blocks.shape[1], len(ranks))
        cutoff = cutoff_of(ranks, top_k)
        ties = top_k - (count_from(ranks, cutoff + 1) if cutoff < HIGHEST else 0)  # how many of them get in
        kept = 0
        for block in range(len(ranks)):
            if ranks[block] == cutoff:
                ties -= 1
            if kept < top_k:
                blocks[row, kept] = block
                kept += (ranks[block] > cutoff) | ((ranks[block] == cutoff) & (ties >= 0))
        blocks[row, top_k:] = -1


@kernel
def attend_range(
    lo: int,
    hi: int,
    q: Array,
    k: Array,
    k_strides: tuple[int, ...],
    v: Array,
    v_strides: tuple[int, ...],
    time: int,
    blocks: Array,
    extents: Array,
    block_size: int,
    mixed: Array,
) -> None:
    _, kv_heads, group, _ = q.shape
    slots = blocks.shape[1] + 1
    tokens = np.zeros(slots * block_size + AHEAD + 4, np.int64)
    weights = aligned((group, slots * block_size + 4), q)
    for unit in range(lo, hi):
        row, head = divmod(unit, kv_heads)
        start = max(extents[row, 0], 0)
        end = min(extents[row, 1], time)
        count = 0
        own = (end - start - 1) // block_size
        for slot in range(slots):
            block = own if slot == 0 else blocks[unit, slot - 1]
            if block >= 0 and (slot == 0 or block < own):
                for token in range(start + block * block_size, min(start + (block + 1) * block_size, end)):
                    tokens[count] = token
                    count += 1

        for j in range(count, count + AHEAD + 4):  # tokens go four at a time, and are fetched ahead
            tokens[j] = tokens[max(count - 1, 0)]

        find_logits(q[row, head], k, row * k_strides[0] + head * k_strides[1], k_strides[2], tokens, count, weights)
        for g in range(group):
            softmax(weights[g, :count])
            for j in range(count, count + 4):
                weights[g, j] = 0
        add_values(weights, v, row * v_strides[0] + head * v_strides[1], v_strides[2], tokens, count, mixed[row, head])


@kernel
def step_range(
    lo: int, hi: int, scoring: tuple[Any, ...], history: Array, pinned: bool, blocks: Array, attending: tuple[Any, ...]
) -> None:
    """All three stages. The tuples are the arguments of the first and the last."""
    score_range(lo, hi, *scoring)
    select_range(lo, hi, scoring[-1], history, pinned, blocks)
    attend_range(lo, hi, *attending)


@helper
def four(memory: Array, base: int, step: int, tokens: Array, j: int, dim: int) -> tuple[int, int, int, int]:
    """Where the next four tokens are."""
    for later in range(j + AHEAD, j + AHEAD + 4):
        fetch(memory, base + tokens[later] * step, dim)
    return (
        base + tokens[j] * step,
        base + tokens[j + 1] * step,
        base + tokens[j + 2] * step,
        base + tokens[j + 3] * step,
    )


@helper
def find_logits(queries: Array, k: Array, base: int, step: int, tokens: Array, count: int, logits: Array) -> None:
    group, dim = queries.shape
    for j in range(0, count, 4):
        a, b, c, d = four(k, base, step, tokens, j, dim)
        for g in range(group):
            s0 = s1 = s2 = s3 = simd.zeros(queries, LANES)
            for i in range(0, dim, LANES):
                x = simd.load(queries, (g, i), LANES)
                s0 += x * simd.load(k, (a + i,), LANES)
                s1 += x * simd.load(k, (b + i,), LANES)
                s2 += x * simd.load(k, (c + i,), LANES)
                s3 += x * simd.load(k, (d + i,), LANES)
            out = logits[g, j:]
            out[0] = simd.total(s0)
            out[1] = simd.total(s1)
            out[2] = simd.total(s2)
            out[3] = simd.total(s3)


@helper
def add_values(weights: Array, v: Array, base: int, step: int, tokens: Array, count: int, out: Array) -> None:
    group, dim = out.shape
    for j in range(0, count, 4):
        a, b, c, d = four(v, base, step, tokens, j, dim)
        for g in range(group):
            w0 = weights[g, j]
            w1 = weights[g, j + 1]
            w2 = weights[g, j + 2]
            w3 = weights[g, j + 3]
            for i in range(0, dim, LANES):
                first = (
                    simd.load(out, (g, i), LANES)
                    + w0 * simd.load(v, (a + i,), LANES)
                    + w1 * simd.load(v, (b + i,), LANES)
                )
                second = w2 * simd.load(v, (c + i,), LANES) + w3 * simd.load(v, (d + i,), LANES)
                simd.store(out, (g, i), first + second)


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


def in_place(tensor: Tensor) -> tuple[Array, tuple[int, ...]]:
    """The memory under a strided tensor, flat, and the strides. The last axis must be dense, or it is copied."""
    tensor = tensor.detach() if tensor.stride(3) == 1 else tensor.detach().contiguous()
    strides = tensor.stride()
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, strides, strict=True))
    flat = tensor.as_strided((last + 1 if tensor.numel() else 0,), (1,))
    return (flat.view(torch.int16) if flat.dtype == torch.bfloat16 else flat).numpy(), strides


def exact(tensor: Tensor) -> Array:
    return tensor.detach().to(torch.promote_types(tensor.dtype, torch.float32)).contiguous().numpy()


def scoring(gate_query: Tensor, summaries: Tensor) -> tuple[Any, ...]:
    """The arguments of `score_range`. The last is its output, [units, blocks]."""
    batch, kv_heads, blocks, _ = summaries.shape
    queries = exact(gate_query)
    return queries, *in_place(summaries), np.empty((batch * kv_heads, blocks), queries.dtype)


def attending(q: Tensor, k: Tensor, v: Tensor, blocks: Array, extents: Tensor, block_size: int) -> tuple[Any, ...]:
    """The arguments of `attend_range`. `blocks` is [units, top_k], and the last is its output."""
    batch, kv_heads, time, dim = k.shape
    queries = exact(q).reshape(batch, kv_heads, -1, dim) * dim**-0.5
    mixed = np.zeros(queries.shape, queries.dtype)
    return queries, *in_place(k), *in_place(v), time, blocks, extents.numpy(), block_size, mixed


def threads_for(k: Tensor, top_k: int, block_size: int) -> int:
    """How many threads it is worth waking to read the selected keys and values."""
    batch, kv_heads, _, dim = k.shape
    return batch * kv_heads * (top_k + 1) * block_size * dim * 2 // WORTH_A_THREAD


def score(gate_query: Tensor, summaries: Tensor) -> Tensor:
    given = scoring(gate_query, summaries)
    threads.split(lambda lo, hi: score_range(lo, hi, *given), len(given[-1]), summaries.numel() // WORTH_A_THREAD)
    return torch.from_numpy(given[-1]).view(summaries.shape[:3])


def histories(extents: Tensor, block_size: int) -> Array:
    """How many blocks come before the block of each row's last token, [batch]."""
    start, end = extents.numpy().T
    return (end - start - 1) // block_size


def select(scores: Tensor, extents: Tensor, block_size: int, top_k: int, pinned: bool = False) -> Tensor:
    return top_blocks(scores, torch.from_numpy(histories(extents, block_size)[:, None]), top_k, pinned)


def top_blocks(scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> Tensor:
    *shape, candidates = scores.shape
    blocks = np.empty((scores.shape[:-1].numel(), min(top_k, candidates)), np.int64)
    if blocks.size:
        rows = exact(scores).reshape(-1, candidates)
        counts = history.expand(shape).flatten().long().contiguous().numpy()
        most = rows.size // WORTH_A_THREAD
        threads.split(lambda lo, hi: select_range(lo, hi, rows, counts, pinned, blocks), len(rows), most)
    return torch.from_numpy(blocks.reshape(*shape, blocks.shape[1]))


def attend(q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, extents: Tensor, block_size: int) -> Tensor:
    by_unit = blocks.flatten(0, 1).contiguous().numpy()
    given = attending(q, k, v, by_unit, extents, block_size)
    most = threads_for(k, blocks.shape[2], block_size)
    threads.split(lambda lo, hi: attend_range(lo, hi, *given), len(by_unit), most)
    return torch.from_numpy(given[-1].reshape(q.shape)).to(q.dtype)


def fused_step(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate_query: Tensor,
    summaries: Tensor,
    extents: Tensor,
    block_size: int,
    top_k: int,
    pinned: bool,
) -> Tensor:
    """The three stages in one call, so that the threads meet once."""
    batch, kv_heads, candidates, _ = summaries.shape
    blocks = np.empty((batch * kv_heads, min(top_k, candidates)), np.int64)
    history = histories(extents, block_size).repeat(kv_heads)
    last = attending(q, k, v, blocks, extents, block_size)
    given = (scoring(gate_query, summaries), history, pinned, blocks, last)
    most = threads_for(k, blocks.shape[1], block_size) + summaries.numel() // WORTH_A_THREAD
    threads.split(lambda lo, hi: step_range(lo, hi, *given), len(history), most)
    return torch.from_numpy(last[-1].reshape(q.shape)).to(q.dtype)
