"""A decode step in Triton. Lengths are read on the card and nothing waits for it, so a CUDA graph can hold the step."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from teachkit_kernels.gpu.card import padded, tile_tokens
from teachkit_kernels.gpu.sas_select import select
from teachkit_kernels.gpu.sas_summaries import Strided, at, strided

__all__ = ["attend", "score", "select"]


@triton.jit
def score_kernel(
    queries: tensor, summaries: Strided, scores: tensor, count: int, DIM: constexpr, WIDTH: constexpr, BLOCKS: constexpr
) -> None:
    unit = tl.program_id(0).to(tl.int64)
    block = tl.program_id(1) * BLOCKS + tl.arange(0, BLOCKS)
    d = tl.arange(0, WIDTH)
    query = tl.load(queries + unit * DIM + d, d < DIM, 0).to(tl.float32)
    pointers = at(summaries, block[:, None], d[None, :])
    tile = tl.load(pointers, (block < count)[:, None] & (d < DIM)[None, :], 0).to(tl.float32)
    tl.store(scores + unit * count + block, tl.sum(tile * query[None, :], 1) * DIM**-0.5, block < count)


@triton.jit
def attend_kernel(
    q: tensor,
    k: Strided,
    v: Strided,
    blocks: tensor,
    extents: tensor,
    shares: tensor,
    lse: tensor,
    time: int,
    GROUP: constexpr,
    BLOCK: constexpr,
    DIM: constexpr,
    HEADS: constexpr,
    TOKENS: constexpr,
    WIDTH: constexpr,
) -> None:
    """One tile of one selected block, for all the heads of a group. Slot 0 is the query's own block."""
    unit = tl.program_id(0).to(tl.int64)
    slot = tl.program_id(1)
    slots = tl.num_programs(1)
    start = tl.load(extents + unit // k.kv_heads * 2)
    end = tl.minimum(tl.load(extents + unit // k.kv_heads * 2 + 1), time)
    block = tl.where(
        slot == 0, (end - start - 1) // BLOCK, tl.load(blocks + unit * (slots - 1) + slot - 1, slot > 0, 0)
    )
    within = tl.program_id(2) * TOKENS + tl.arange(0, TOKENS)
    head = tl.arange(0, HEADS)
    d = tl.arange(0, WIDTH)
    token = start + block * BLOCK + within
    visible = (within < BLOCK) & (token >= tl.maximum(start, 0)) & (token < end)  # an empty slot lies before the start
    mask = visible[:, None] & (d < DIM)[None, :]
    live = (head < GROUP)[:, None] & (d < DIM)[None, :]
    keys = tl.load(at(k, token[:, None], d[None, :]), mask, 0)
    values = tl.load(at(v, token[:, None], d[None, :]), mask, 0)
    queries = tl.load(q + (unit * GROUP + head)[:, None] * DIM + d[None, :], live, 0)

    logits = tl.dot(queries, tl.trans(keys), input_precision="ieee") * DIM**-0.5
    logits = tl.where(visible[None, :], logits, -float("inf"))
    peak = tl.maximum(tl.max(logits, 1), -3e38)  # finite, for an empty slot
    weights = tl.exp(logits - peak[:, None])
    total = tl.maximum(tl.sum(weights, 1), 1)
    share = tl.dot(weights.to(values.dtype), values, input_precision="ieee") / total[:, None]
    part = ((unit * GROUP + head) * slots + slot) * tl.num_programs(2) + tl.program_id(2)
    tl.store(shares + part[:, None] * DIM + d[None, :], share, live)
    tl.store(lse + part, peak + tl.log(total), head < GROUP)


@triton.jit
def merge_kernel(
    shares: tensor, lse: tensor, out: tensor, parts: int, DIM: constexpr, WIDTH: constexpr, PARTS: constexpr
) -> None:
    """The online softmax: keep the highest log-sum-exp so far, and shrink the sums whenever it rises."""
    head = tl.program_id(0).to(tl.int64)
    d = tl.arange(0, WIDTH)
    peak = -3e38
    total = 0.0
    mixed = tl.zeros([WIDTH], tl.float32)
    for first in range(0, parts, PARTS):
        part = first + tl.arange(0, PARTS)
        sizes = tl.load(lse + head * parts + part, part < parts, -float("inf"))
        tile = tl.load(
            shares + (head * parts + part)[:, None] * DIM + d[None, :], (part < parts)[:, None] & (d < DIM)[None, :], 0
        )
        higher = tl.maximum(peak, tl.max(sizes, 0))
        shrink = tl.exp(peak - higher)
        weights = tl.exp(sizes - higher)
        peak = higher
        total = total * shrink + tl.sum(weights, 0)
        mixed = mixed * shrink + tl.sum(tile * weights[:, None], 0)
    tl.store(out + head * DIM + d, mixed / total, d < DIM)


def score(gate_query: Tensor, summaries: Tensor) -> Tensor:
    batch, kv_heads, count, dim = summaries.shape
    scores = summaries.new_empty(batch, kv_heads, count, dtype=torch.float32)
    blocks = 8192 // padded(dim)
    if count:
        with torch.cuda.device_of(summaries):
            score_kernel[batch * kv_heads, triton.cdiv(count, blocks)](
                gate_query.contiguous(), strided(summaries), scores, count, dim, padded(dim), blocks
            )
    return scores


def attend(q: Tensor, k: Tensor, v: Tensor, blocks: Tensor, extents: Tensor, block_size: int) -> Tensor:
    (batch, heads, _, dim) = q.shape
    (_, kv_heads, time, _) = k.shape
    group = heads // kv_heads
    tokens = tile_tokens(q, block_size)
    grid = batch * kv_heads, blocks.shape[2] + 1, triton.cdiv(block_size, tokens)
    parts = grid[1] * grid[2]
    out = q.new_empty(q.shape)
    shares, lse = (q.new_empty(batch, heads, parts, *last, dtype=torch.float32) for last in ([dim], []))
    chosen = blocks.contiguous() if blocks.numel() else extents  # an empty tensor has no address
    tensors = (q.contiguous(), strided(k), strided(v), chosen, extents, shares, lse)
    with torch.cuda.device_of(q):
        attend_kernel[grid](*tensors, time, group, block_size, dim, padded(group), tokens, padded(dim))
        merge_kernel[(batch * heads,)](shares, lse, out, parts, dim, padded(dim), min(64, 8192 // padded(dim)))
    return out
