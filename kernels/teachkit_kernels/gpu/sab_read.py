"""One sequence's read at one step, in Triton: score, select, normalise, sum, and the way back.

Pointers are to this sequence's part of each tensor. HIDDEN, SCORE, MEMORIES and SLOTS are sizes rounded up to powers
of two, and ROWS is how many memories are handled at a time.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def tanh(x: tensor) -> tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def tile(base: tensor, rows: tensor, live: tensor, width: int, WIDTH: constexpr) -> tuple[tensor, tensor]:
    """Pointers to some rows of a matrix, and their mask."""
    columns = tl.arange(0, WIDTH)
    return base + rows[:, None] * width + columns[None, :], live[:, None] & (columns < width)[None, :]


@triton.jit
def score(
    keys: tensor,
    query: tensor,
    w3: tensor,
    scratch: tensor,
    stored: int,
    width: int,
    SCORE: constexpr,
    MEMORIES: constexpr,
    ROWS: constexpr,
) -> tensor:
    """W3 tanh(W1 m + W2 ĥ) for every memory, and -inf past the last."""
    for start in range(0, stored, ROWS):
        m = start + tl.arange(0, ROWS)
        pointers, mask = tile(keys, m, m < stored, width, SCORE)
        hidden = tanh(tl.load(pointers, mask, 0) + query[None, :])
        tl.store(scratch + m, tl.sum(hidden * w3[None, :], 1), m < stored)
    tl.debug_barrier()
    everything = tl.arange(0, MEMORIES)
    scores = tl.load(scratch + everything, everything < stored, -float("inf"))
    tl.debug_barrier()
    return scores


@triton.jit
def select(
    scores: tensor, chosen: tensor, terms: tensor, stored: int, count: int, MEMORIES: constexpr, SLOTS: constexpr
) -> tensor:
    """Store the `count` best memories and how far each is above the last of them. Returns the sum of that."""
    places = tl.arange(0, SLOTS)
    best = tl.zeros([SLOTS], scores.dtype)
    indices = tl.zeros([SLOTS], tl.int32)
    for place in range(count):
        m = tl.minimum(tl.argmax(scores, 0), stored - 1)  # in bounds even if a score is NaN
        taken = tl.arange(0, MEMORIES) == m
        best = tl.where(places == place, tl.sum(tl.where(taken, scores, 0)), best)
        indices = tl.where(places == place, m, indices)
        scores = tl.where(taken, -float("inf"), scores)
    excess = tl.where(places < count, best - tl.sum(tl.where(places == count - 1, best, 0)), 0)
    tl.store(chosen + places, indices, places < count)
    tl.store(terms + places, excess, places < count)
    tl.debug_barrier()
    return tl.sum(excess)


@triton.jit
def softmax_terms(scores: tensor, terms: tensor, stored: int, MEMORIES: constexpr) -> tensor:
    """Store softmax's numerators, and return their sum."""
    m = tl.arange(0, MEMORIES)
    exps = tl.where(m < stored, tl.exp(scores - tl.where(stored > 0, tl.max(scores), 0)), 0)
    tl.store(terms + m, exps, m < stored)
    tl.debug_barrier()
    return tl.sum(exps)


@triton.jit
def listed(chosen: tensor, places: tensor, live: tensor, SOFTMAX: constexpr) -> tensor:
    if SOFTMAX:  # noqa: SIM108
        m = places
    else:
        m = tl.load(chosen + places, live, 0)
    return m


@triton.jit
def summarise(
    memory: tensor,
    chosen: tensor,
    terms: tensor,
    total: tensor,
    count: int,
    hidden: int,
    SOFTMAX: constexpr,
    HIDDEN: constexpr,
    ROWS: constexpr,
) -> tensor:
    """s = Σ α m."""
    s = tl.zeros([HIDDEN], total.dtype)
    for start in range(0, count, ROWS):
        places = start + tl.arange(0, ROWS)
        pointers, mask = tile(memory, listed(chosen, places, places < count, SOFTMAX), places < count, hidden, HIDDEN)
        s += tl.sum(tl.load(terms + places, places < count, 0)[:, None] * tl.load(pointers, mask, 0), 0)
    return s / tl.where(total == 0, 1, total)


@triton.jit
def backward(
    memory: tensor,
    keys: tensor,
    d_memory: tensor,
    d_keys: tensor,
    chosen: tensor,
    terms: tensor,
    total: tensor,
    floor: tensor,
    count: int,
    query: tensor,
    w3: tensor,
    s: tensor,
    d_s: tensor,
    hidden: int,
    width: int,
    SOFTMAX: constexpr,
    HIDDEN: constexpr,
    SCORE: constexpr,
    ROWS: constexpr,
) -> tuple[tensor, tensor]:
    """Add to `d_memory` and `d_keys`. Returns the gradients of the query and of W3."""
    total = tl.where(total == 0, 1, total)
    mean = tl.sum(d_s * s)  # Σ α dα
    d_query = tl.zeros_like(w3)
    d_w3 = tl.zeros_like(w3)
    d_threshold = tl.zeros_like(mean)
    for start in range(0, count, ROWS):
        places = start + tl.arange(0, ROWS)
        live = places < count
        m = listed(chosen, places, live, SOFTMAX)
        term = tl.load(terms + places, live, 0)

        pointers, mask = tile(memory, m, live, hidden, HIDDEN)
        d_alpha = tl.sum(tl.load(pointers, mask, 0) * d_s[None, :], 1)
        pointers, mask = tile(d_memory, m, live, hidden, HIDDEN)
        tl.store(pointers, tl.load(pointers, mask, 0) + (term / total)[:, None] * d_s[None, :], mask)

        d_scores = tl.where(term != 0, (d_alpha - mean) / (total + floor), 0)
        if SOFTMAX:
            d_scores *= term
        else:  # the threshold, listed last, was taken from all the others
            d_threshold -= tl.sum(d_scores)
            d_scores = tl.where(places == count - 1, d_threshold, d_scores)

        key_pointers, key_mask = tile(keys, m, live, width, SCORE)
        layer = tanh(tl.load(key_pointers, key_mask, 0) + query[None, :])
        d_layer = d_scores[:, None] * w3[None, :] * (1 - layer * layer)
        key_pointers, key_mask = tile(d_keys, m, live, width, SCORE)
        tl.store(key_pointers, tl.load(key_pointers, key_mask, 0) + d_layer, key_mask)
        d_query += tl.sum(d_layer, 0)
        d_w3 += tl.sum(d_scores[:, None] * layer, 0)
    return d_query, d_w3
