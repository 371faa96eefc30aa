"""An exact Top-K with no sort and no passes over bits: a candidate's rank is the number of candidates that beat it.

Every candidate counts for itself, so the work spreads over the whole card. A long row is first thinned in heats.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

MINE = 16  # the candidates that one program ranks
RIVALS = 256  # the candidates that they meet at a time
FINAL = 1024  # the most candidates in the last heat


@triton.jit
def entrants(source: tensor, index: tensor, count: int, history: tensor, pinned: int, FIRST: constexpr) -> tensor:
    """One integer for each candidate, in the order of the scores. Its low half breaks ties, and names the block."""
    if FIRST:
        score = tl.where(index < pinned, float("inf"), tl.load(source + index, index < count, 0).to(tl.float32))
        bits = tl.where(score == 0, 0, score.to(tl.int32, bitcast=True))  # -0 ties with 0
        ordered = tl.where(index < history, bits ^ ((bits >> 31) & 0x7FFFFFFF), -0x7FFFFFFF)
        return (ordered.to(tl.int64) << 32) | (0x7FFFFFFF - index).to(tl.int64)
    else:
        return tl.load(source + index, index < count, 0)


@triton.jit
def rank_kernel(
    source: tensor,
    histories: tensor,
    out: tensor,
    count: int,
    kept: int,
    heat: int,
    top_k: int,
    kv_heads: int,
    pinned: int,
    FIRST: constexpr,
    LAST: constexpr,
    MINE: constexpr,
    RIVALS: constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    index = tl.program_id(1) * MINE + tl.arange(0, MINE)
    history = tl.load(histories + row // kv_heads)
    number = tl.program_id(1) * MINE // heat
    mine = entrants(source + row * count, index, count, history, pinned, FIRST)
    rank = tl.zeros([MINE], tl.int32)
    for first in range(number * heat, tl.minimum(number * heat + heat, count), RIVALS):
        others = first + tl.arange(0, RIVALS)
        rivals = entrants(source + row * count, others, count, history, pinned, FIRST)
        rank += tl.sum(((rivals[None, :] > mine[:, None]) & (others < count)[None, :]).to(tl.int32), 1)
    if LAST:
        block = 0x7FFFFFFF - (mine & 0x7FFFFFFF)
        mine = tl.where(block < history, block, -1)
    tl.store(out + row * kept + number * top_k + rank, mine, (rank < top_k) & (index < count))


def select(scores: Tensor, history: Tensor, top_k: int, pinned: bool = False) -> Tensor:
    """scores is [batch, kv_heads, blocks], and history [batch, 1]."""
    batch, kv_heads, count = scores.shape
    source = scores.contiguous()
    first = True
    last = count == 0
    out = scores.new_empty(batch, kv_heads, 0, dtype=torch.int64)
    while not last:
        heat = max(RIVALS, triton.next_power_of_2(8 * top_k))
        last = count <= max(FINAL, heat)
        if last:
            heat = max(FINAL, heat)
        kept = count // heat * top_k + min(count % heat, top_k)
        out = out.new_empty(batch, kv_heads, kept)
        with torch.cuda.device_of(scores):
            rank_kernel[batch * kv_heads, triton.cdiv(count, MINE)](
                source,
                history.contiguous(),
                out,
                count,
                kept,
                heat,
                top_k,
                kv_heads,
                int(pinned),
                first,
                last,
                MINE,
                RIVALS,
            )
        source = out
        count = kept
        first = False
    return out
