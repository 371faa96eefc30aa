"""An exact Top-K with no sort, for training and decoding: guess a cut-off, count what reaches it, halve the range.

One program takes one row of scores. It works on their ordinals, which are whole numbers in the order of the scores,
so 32 rounds are always enough. The same program can also make the log-gates of the blocks that it selects.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from teachkit_kernels.gpu.card import all_registers

WIDEST = 8192  # the scores that a program holds in registers; most of a longer row is read again in each round
SPARE_BITS = {torch.bfloat16: 16, torch.float16: 13}  # of a float32 that was made from these: they need no rounds
LOWEST = tl.constexpr(-(2**31) + 2)  # the ordinals of candidates lie between these two
HIGHEST = tl.constexpr(2**31 - 2)
LARGEST_SCORE = tl.constexpr(torch.finfo(torch.float32).max / 4)  # a gate treats a larger score as this one


class Candidates(NamedTuple):
    """The blocks that compete in one row: the history, less a pinned block."""

    scores: tensor
    first: tensor
    end: tensor


@triton.jit
def scores_of(candidates: Candidates, block: tensor) -> tuple[tensor, tensor]:
    """These blocks' scores, and whether each block is a candidate."""
    competes = (block >= candidates.first) & (block < candidates.end)
    return tl.load(candidates.scores + block, competes, 0).to(tl.float32), competes


@triton.jit
def ordinals_of(candidates: Candidates, block: tensor, SPARE: constexpr) -> tensor:
    """A float's bits, read as a whole number, are in order but for the negative floats, whose order is reversed."""
    scores, competes = scores_of(candidates, block)
    bits = tl.where(scores == 0, 0, scores.to(tl.int32, bitcast=True))  # -0 ties with 0
    ordinals = tl.where(bits < 0, bits ^ 0x7FFFFFFF, bits) >> SPARE
    return tl.where(competes, tl.minimum(tl.maximum(ordinals, LOWEST), HIGHEST), LOWEST - 1)


@triton.jit
def count_reaching(cutoff: tensor, held: tensor, candidates: Candidates, SPARE: constexpr, LONG: constexpr) -> tensor:
    count = tl.sum((held >= cutoff).to(tl.int32))
    if LONG:
        for start in range(held.shape[0], candidates.end, held.shape[0]):
            more = ordinals_of(candidates, start + tl.arange(0, held.shape[0]), SPARE)
            count += tl.sum((more >= cutoff).to(tl.int32))
    return count


@triton.jit
def first_range(held: tensor, wanted: tensor, GROUPS: constexpr, LONG: constexpr) -> tuple[tensor, tensor]:
    """A narrow range to start from. Deal the scores into groups: every group's best reaches the weakest group's."""
    bests = tl.max(tl.reshape(held, [held.shape[0] // GROUPS, GROUPS]), 0)
    low = tl.where(wanted <= GROUPS, tl.maximum(tl.min(bests), LOWEST), LOWEST)
    high = tl.where(LONG, HIGHEST, tl.max(bests)) + 1
    return low, high


@triton.jit
def bisect(
    low: tensor, high: tensor, wanted: tensor, held: tensor, candidates: Candidates, SPARE: constexpr, LONG: constexpr
) -> tuple[tensor, tensor, tensor]:
    """The cut-off, whether too many scores tie on it, and how many of those can then be kept."""
    reach_low = count_reaching(low, held, candidates, SPARE, LONG)  # always enough
    reach_high = 0  # always too few
    while (reach_low > wanted) & (low + 1 < high):
        guess = ((low.to(tl.int64) + high) >> 1).to(tl.int32)  # the middle of the range
        reach = count_reaching(guess, held, candidates, SPARE, LONG)
        if reach >= wanted:
            low = guess
            reach_low = reach
        else:
            high = guess
            reach_high = reach
    return low, reach_low > wanted, wanted - reach_high


@triton.jit
def keep(ordinals: tensor, cutoff: tensor, has_tie: tensor, room_for_tied: tensor) -> tensor:
    """Whether each block is selected. A tie goes to the lower index."""
    kept = ordinals >= cutoff
    if has_tie:
        place_in_tie = tl.cumsum((ordinals == cutoff).to(tl.int32), 0)
        kept = (ordinals > cutoff) | (kept & (place_in_tie <= room_for_tied))
    return kept


@triton.jit
def gate_logits(candidates: Candidates, block: tensor) -> tensor:
    """The scores as the softmax gate sees them: finite for a candidate, and -∞ for any other block."""
    scores, competes = scores_of(candidates, block)
    finite = tl.where(tl.abs(scores) > LARGEST_SCORE, tl.where(scores > 0, LARGEST_SCORE, -LARGEST_SCORE), scores)
    return tl.where(competes, finite, -float("inf"))


@triton.jit
def softmax_terms(logits: tensor) -> tuple[tensor, tensor]:
    """The peak, and the log of the sum of e^(logit - peak). Both are finite even if there is no candidate."""
    peak = tl.maximum(tl.max(logits), -LARGEST_SCORE)
    total = tl.sum(tl.exp(logits - peak))
    return peak, tl.log(tl.where(total == 0, 1, total))


@triton.jit(do_not_specialize=["period", "top_k", "pinned"])
def select_kernel(
    scores: tensor,
    limits: tensor,
    blocks: tensor,
    log_gates: tensor,
    count: int,
    period: int,
    top_k: int,
    pinned: int,
    DECODE_BLOCK: constexpr,
    WIDTH: constexpr,
    GROUPS: constexpr,
    SPARE: constexpr,
    LONG: constexpr,
) -> None:
    """Writes one row's blocks in rising order, then -1 in its empty slots. `log_gates` may be None."""
    row = tl.program_id(0).to(tl.int64)
    if DECODE_BLOCK:  # `limits` holds a start and an end for every `period` rows
        extent = limits + tl.program_id(0) // period * 2
        history = (tl.load(extent + 1) - tl.load(extent) - 1).to(tl.int32) // DECODE_BLOCK
    else:  # `limits` holds the histories of `period` queries
        history = tl.load(limits + tl.program_id(0) % period).to(tl.int32)
    history = tl.minimum(tl.maximum(history, 0), count)
    used = tl.minimum(history, top_k)  # slots
    candidates = Candidates(scores + row * count, tl.minimum(pinned, history), history)
    wanted = used - candidates.first

    block = tl.arange(0, WIDTH)
    held = ordinals_of(candidates, block, SPARE)
    low, high = first_range(held, wanted, GROUPS, LONG)
    cutoff, has_tie, room_for_tied = bisect(low, high, wanted, held, candidates, SPARE, LONG)
    kept = keep(held, cutoff, has_tie, room_for_tied) | (block < candidates.first)
    slot = tl.cumsum(kept.to(tl.int32), 0) - 1
    blocks += row * top_k
    tl.store(blocks + slot, block, kept)

    if LONG:
        filled = tl.sum(kept.to(tl.int32))
        for start in range(WIDTH, history, WIDTH):
            room_for_tied -= tl.sum((held == cutoff).to(tl.int32))
            held = ordinals_of(candidates, start + block, SPARE)
            also_kept = keep(held, cutoff, has_tie, room_for_tied)
            tl.store(blocks + filled + tl.cumsum(also_kept.to(tl.int32), 0) - 1, start + block, also_kept)
            filled += tl.sum(also_kept.to(tl.int32))
    if log_gates is not None:
        logits = gate_logits(candidates, block)
        peak, log_total = softmax_terms(logits)
        log_gates += row * top_k
        tl.store(log_gates + slot, tl.where(block < candidates.first, 0, logits - peak - log_total), kept)
    for start in range(used, top_k, GROUPS):
        empty = start + tl.arange(0, GROUPS)
        tl.store(blocks + empty, -1, empty < top_k)
        if log_gates is not None:
            tl.store(log_gates + empty, 0, empty < top_k)


@triton.jit
def store_d_scores(d_scores: tensor, candidates: Candidates, block: tensor, gradient: tensor, mask: tensor) -> None:
    """A score beyond LARGEST_SCORE does not move its gate, and so gets no gradient."""
    scores, _ = scores_of(candidates, block)
    tl.store(d_scores + block, tl.where(tl.abs(scores) > LARGEST_SCORE, 0, gradient), mask)


@triton.jit(do_not_specialize=["queries", "top_k", "pinned"])
def gates_backward_kernel(
    scores: tensor,
    histories: tensor,
    blocks: tensor,
    d_log_gates: tensor,
    d_scores: tensor,
    count: int,
    queries: int,
    top_k: int,
    pinned: int,
    WIDTH: constexpr,
    SLOTS: constexpr,
) -> None:
    """d score = d log g - g Σ d log g. The first term is 0 for a block that was not selected."""
    row = tl.program_id(0).to(tl.int64)
    history = tl.minimum(tl.load(histories + tl.program_id(0) % queries).to(tl.int32), count)
    candidates = Candidates(scores + row * count, pinned, history)
    d_scores += row * count
    slot = tl.arange(0, SLOTS)
    selected = tl.load(blocks + row * top_k + slot, slot < top_k, -1).to(tl.int32)
    has_gate = selected >= pinned
    d_selected = tl.load(d_log_gates + row * top_k + slot, has_gate, 0)
    d_total = tl.sum(d_selected)

    block = tl.arange(0, WIDTH)
    logits = gate_logits(candidates, block)
    peak, log_total = softmax_terms(logits)
    store_d_scores(d_scores, candidates, block, -tl.exp(logits - peak - log_total) * d_total, block < count)
    tl.debug_barrier()  # the second store must land after the first
    gates = tl.exp(gate_logits(candidates, selected) - peak - log_total)
    store_d_scores(d_scores, candidates, selected, d_selected - gates * d_total, has_gate)


def width_of(scores: Tensor) -> int:
    return min(max(triton.next_power_of_2(scores.shape[-1]), 32), WIDEST)


def warps_for(scores: Tensor, scores_per_warp: int) -> int:
    return min(max(width_of(scores) // scores_per_warp, 1), 8)


def top_blocks(
    scores: Tensor, limits: Tensor, top_k: int, pinned: bool, decode_block: int = 0, log_gates: Tensor | None = None
) -> Tensor:
    """`limits` is each query's history, or with `decode_block` each row's extents. A decode step gets more warps."""
    *rows, count = scores.shape
    top_k = min(top_k, count)
    blocks = scores.new_empty(*rows, top_k, dtype=torch.int64)
    if blocks.numel() == 0:
        return blocks
    width = width_of(scores) if count <= WIDEST else WIDEST // 2  # of a long row, two stretches are held at once
    with torch.cuda.device_of(scores):
        select_kernel[(scores.numel() // count,)](
            scores.contiguous(),
            limits.contiguous(),
            blocks,
            log_gates,
            count,
            rows[-1],
            top_k,
            int(pinned),
            DECODE_BLOCK=decode_block,
            WIDTH=width,
            GROUPS=min(triton.next_power_of_2(top_k), width),
            SPARE=SPARE_BITS.get(scores.dtype, 0),
            LONG=count > width,
            num_warps=warps_for(scores, 256 if decode_block else 1024),
            **(all_registers(scores) if count > width else {}),
        )
    return blocks


def select(scores: Tensor, extents: Tensor, block_size: int, top_k: int, pinned: bool = False) -> Tensor:
    """A decode step's blocks. scores is [batch, kv_heads, blocks]."""
    return top_blocks(scores, extents, top_k, pinned, decode_block=block_size)


def top_blocks_and_log_gates(scores: Tensor, history: Tensor, top_k: int, pinned: bool) -> tuple[Tensor, Tensor]:
    """`top_blocks`, and the logs of their softmax gates. A row may have WIDEST scores at most."""
    log_gates = scores.new_empty(*scores.shape[:-1], min(top_k, scores.shape[-1]), dtype=torch.float32)
    return top_blocks(scores, history, top_k, pinned, log_gates=log_gates), log_gates


def gates_backward(scores: Tensor, history: Tensor, blocks: Tensor, d_log_gates: Tensor, pinned: bool) -> Tensor:
    """The gradient of the scores."""
    *_, queries, count = scores.shape
    top_k = blocks.shape[-1]
    d_scores = scores.new_empty(scores.shape)
    given = (each.contiguous() for each in (scores, history, blocks, d_log_gates))
    with torch.cuda.device_of(scores):
        gates_backward_kernel[(scores.numel() // count,)](
            *given,
            d_scores,
            count,
            queries,
            top_k,
            int(pinned),
            WIDTH=width_of(scores),
            SLOTS=triton.next_power_of_2(top_k),
            num_warps=warps_for(scores, 1024),
            **all_registers(scores),
        )
    return d_scores
