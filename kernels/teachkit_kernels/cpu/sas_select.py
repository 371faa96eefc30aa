"""An exact Top-K on the CPU, for training and decoding. It bisects, since counting vectorises and sorting does not."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from teachkit_kernels.cpu import threads
from teachkit_kernels.cpu.maths import Array, helper, kernel

WORTH_A_THREAD = 2**18  # numbers to read
GROUP = 16  # the fewest scores in a group for which `floor_of` pays
LOWEST, HIGHEST = -(2**63), 2**63 - 1


@helper
def floor_of(scores: Array, bests: Array) -> float:
    """A number that len(bests) of the scores reach: deal them into that many groups, and take the weakest best."""
    if len(scores) < GROUP * len(bests):
        return -np.inf
    bests[:] = -np.inf
    for first in range(0, len(scores), len(bests)):
        dealt = scores[first : first + len(bests)]
        for j in range(len(dealt)):
            bests[j] = dealt[j] if dealt[j] > bests[j] else bests[j]
    return min(bests)


@helper
def count_from(ranks: Array, lowest: int) -> int:
    count = 0
    for j in range(len(ranks)):
        count += ranks[j] >= lowest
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
    """A tie goes to the lower index."""
    bests = np.empty(blocks.shape[1], scores.dtype)
    candidates = np.empty(scores.shape[1], np.int64)
    room = np.empty(scores.shape[1], np.int64)
    for row in range(lo, hi):
        its_scores = scores[row, : max(history[row], 0)]
        floor = floor_of(its_scores, bests)
        count = 0
        for block in range(len(its_scores)):
            if not its_scores[block] < floor or block == 0:
                bits = np.float64(its_scores[block]).view(np.int64)
                room[count] = bits if bits >= 0 else LOWEST - bits
                candidates[count] = block
                count += 1
        ranks = room[:count]  # integers in the order of the candidates' scores
        if pinned:
            ranks[:1] = HIGHEST
        top_k = min(blocks.shape[1], count)
        cutoff = cutoff_of(ranks, top_k)
        ties = top_k - (count_from(ranks, cutoff + 1) if cutoff < HIGHEST else 0)  # how many of them get in
        kept = 0
        for j in range(count):
            if ranks[j] == cutoff:
                ties -= 1
            if kept < top_k:
                blocks[row, kept] = candidates[j]
                kept += (ranks[j] > cutoff) | ((ranks[j] == cutoff) & (ties >= 0))
        blocks[row, top_k:] = -1


def exact(tensor: Tensor) -> Array:
    """A contiguous array, in float32 at least."""
    return np.ascontiguousarray((tensor if tensor.itemsize >= 4 else tensor.float()).numpy(force=True))


def top_blocks(scores: Tensor, history: ArrayLike, top_k: int, pinned: bool) -> Tensor:
    *shape, candidates = scores.shape
    histories = np.full(shape, history, np.int64).ravel()
    rows = exact(scores).reshape(len(histories), candidates)
    blocks = np.empty((len(rows), min(top_k, candidates)), np.int64)
    if blocks.size:
        threads.split(select_range, len(rows), rows, histories, pinned, blocks, most=rows.size // WORTH_A_THREAD)
    return torch.from_numpy(blocks.reshape(*shape, blocks.shape[1]))
