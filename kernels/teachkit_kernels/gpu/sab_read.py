"""One sequence's read at one step, in Triton: score, select, normalise, sum, and the way back.

A memory's *term* is its read weight before the weights are divided by their total.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from teachkit_kernels.gpu.sab_tiles import Credit, Sizes, get, put, tanh, tile
from teachkit_kernels.tape import Budgets, Tape


@triton.jit
def stored_before(t: int, budgets: Budgets) -> int:
    return budgets.stored + (budgets.elapsed + t) // budgets.k_att - budgets.elapsed // budgets.k_att


@triton.jit
def score(keys: tensor, query: tensor, w3: tensor, scratch: tensor, stored: int, width: int, PLAN: constexpr) -> tensor:
    """W3 tanh(W1 m + W2 ĥ) for every memory, and -inf past the last."""
    for start in range(0, stored, PLAN.rows):
        m = start + tl.arange(0, PLAN.rows)
        pointers, mask = tile(keys, m, m < stored, width, PLAN.score)
        hidden = tanh(tl.load(pointers, mask, 0) + query[None, :])
        tl.store(scratch + m, tl.sum(hidden * w3[None, :], 1), m < stored)
    tl.debug_barrier()
    everything = tl.arange(0, PLAN.memories)
    scores = tl.load(scratch + everything, everything < stored, -float("inf"))
    tl.debug_barrier()
    return scores


@triton.jit
def select(scores: tensor, chosen: tensor, terms: tensor, stored: int, count: int, PLAN: constexpr) -> tensor:
    """Store the `count` best memories and how far each is above the last of them. Returns the sum of that."""
    places = tl.arange(0, PLAN.slots)
    best = tl.full([PLAN.slots], 0, scores.dtype)
    indices = tl.full([PLAN.slots], 0, tl.int32)
    for place in range(count):
        m = tl.minimum(tl.argmax(scores, 0), stored - 1)  # in bounds even if a score is NaN
        taken = tl.arange(0, PLAN.memories) == m
        best = tl.where(places == place, tl.sum(tl.where(taken, scores, 0)), best)
        indices = tl.where(places == place, m, indices)
        scores = tl.where(taken, -float("inf"), scores)
    excess = tl.where(places < count, best - tl.sum(tl.where(places == count - 1, best, 0)), 0)
    put(chosen, indices, count)
    put(terms, excess, count)
    tl.debug_barrier()
    return tl.sum(excess)


@triton.jit
def softmax_terms(scores: tensor, terms: tensor, stored: int, PLAN: constexpr) -> tensor:
    """Store softmax's numerators, and return their sum."""
    m = tl.arange(0, PLAN.memories)
    exps = tl.where(m < stored, tl.exp(scores - tl.where(stored > 0, tl.max(scores), 0)), 0)
    put(terms, exps, stored)
    tl.debug_barrier()
    return tl.sum(exps)


@triton.jit
def summarise(memory: tensor, chosen: tensor, terms: tensor, count: int, hidden: int, PLAN: constexpr) -> tensor:
    """The sum of the memories, each multiplied by its term."""
    s = tl.full([PLAN.hidden], 0, memory.dtype.element_ty)
    for start in range(0, count, PLAN.rows):
        places = start + tl.arange(0, PLAN.rows)
        live = places < count
        m = places if PLAN.softmax else tl.load(chosen + places, live, 0)
        pointers, mask = tile(memory, m, live, hidden, PLAN.hidden)
        s += tl.sum(tl.load(terms + places, live, 0)[:, None] * tl.load(pointers, mask, 0), 0)
    return s


@triton.jit
def backward(
    t: int,
    b: tensor,
    PASS: constexpr,
    d_s: tensor,
    w3: tensor,
    budgets: Budgets,
    tape: Tape,
    sizes: Sizes,
    credit: Credit,
    scratch: tensor,
    PLAN: constexpr,
) -> tuple[tensor, tensor]:
    """Add to this pass's credit of the memories and keys. Returns the gradients of the query and of W3."""
    n = sizes.hidden
    width = sizes.score
    row = t * sizes.batch + b
    stored = stored_before(t, budgets)
    memory = tape.memory + b * sizes.memories * n
    keys = tape.keys + b * sizes.memories * width
    d_memory = credit.memory + (PASS * sizes.batch + b) * sizes.memories * n
    d_keys = credit.keys + (PASS * sizes.batch + b) * sizes.memories * width
    chosen = tape.chosen + row * (budgets.k_top + 1)
    query = get(tape.queries + row * width, width, PLAN.score)
    if PLAN.softmax:  # all the scores matter, and keeping them would take quadratic memory
        terms = scratch + b * sizes.memories
        count = stored
        total = softmax_terms(score(keys, query, w3, terms, stored, width, PLAN), terms, stored, PLAN)
    else:
        terms = tape.excess + row * (budgets.k_top + 1)
        count = tl.minimum(budgets.k_top + 1, stored)
        total = tl.sum(get(terms, count, PLAN.slots))
    total = tl.where(total == 0, 1, total)
    floor = tl.load(tape.gradient_floor)
    s = get(tape.features + (row + sizes.batch) * 2 * n + n, n, PLAN.hidden)
    mean = tl.sum(d_s * s)  # Σ α dα

    d_query = tl.zeros_like(w3)
    d_w3 = tl.zeros_like(w3)
    d_threshold = tl.zeros_like(mean)
    for start in range(0, count, PLAN.rows):
        places = start + tl.arange(0, PLAN.rows)
        live = places < count
        m = places if PLAN.softmax else tl.load(chosen + places, live, 0)
        term = tl.load(terms + places, live, 0)

        pointers, mask = tile(memory, m, live, n, PLAN.hidden)
        d_alpha = tl.sum(tl.load(pointers, mask, 0) * d_s[None, :], 1)
        pointers, mask = tile(d_memory, m, live, n, PLAN.hidden)
        tl.store(pointers, tl.load(pointers, mask, 0) + (term / total)[:, None] * d_s[None, :], mask)

        d_scores = tl.where(term != 0, (d_alpha - mean) / (total + floor), 0)
        if PLAN.softmax:
            d_scores *= term
        else:  # the threshold, listed last, was taken from all the others
            d_threshold -= tl.sum(d_scores)
            d_scores = tl.where(places == count - 1, d_threshold, d_scores)

        key_pointers, key_mask = tile(keys, m, live, width, PLAN.score)
        layer = tanh(tl.load(key_pointers, key_mask, 0) + query[None, :])
        d_layer = d_scores[:, None] * w3[None, :] * (1 - layer * layer)
        key_pointers, key_mask = tile(d_keys, m, live, width, PLAN.score)
        tl.store(key_pointers, tl.load(key_pointers, key_mask, 0) + d_layer, key_mask)
        d_query += tl.sum(d_layer, 0)
        d_w3 += tl.sum(d_scores[:, None] * layer, 0)
    return d_query, d_w3
