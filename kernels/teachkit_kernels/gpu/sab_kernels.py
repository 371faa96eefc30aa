"""SAB's recurrence as two Triton kernels. A program takes one sequence through the steps from `first` to `end`.

For a narrow model those are all the steps. For a WIDE one they are a single step, and the product with the cell's
weights is left to the caller.

A program's threads pass vectors to each other through memory, so a barrier follows each store that is read back.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from teachkit_kernels.gpu import sab_read as read
from teachkit_kernels.gpu.sab_read import tanh
from teachkit_kernels.tape import Budgets, Tape, Upstream, Weights

TILE = tl.constexpr(4096)  # the values that a program holds at a time


class Sizes(NamedTuple):
    time: int
    batch: int
    input: int
    hidden: int
    score: int
    memories: int
    kept: int  # the length of the tape's ring of gates
    kept_queries: int


class Credit(NamedTuple):
    """Each has a first axis of passes: the ordinary one and, without mental updates, a sealed one."""

    logits: tensor  # [passes, time, batch, 4 * hidden]
    queries: tensor  # [passes, time, batch, score]
    memory: tensor  # [passes, batch, memories, hidden]
    keys: tensor  # [passes, batch, memories, score]


class Carried(NamedTuple):
    """The gradients that one launch of `backward` hands to the next."""

    h: tensor  # [batch, hidden]
    c: tensor  # [batch, hidden]
    w3: tensor  # [batch, score]


@triton.jit
def get(pointer: tensor, size: int, SIZE: constexpr) -> tensor:
    return tl.load(pointer + tl.arange(0, SIZE), tl.arange(0, SIZE) < size, 0)


@triton.jit
def put(pointer: tensor, values: tensor, size: int) -> None:
    tl.store(pointer + tl.arange(0, values.shape[0]), values, tl.arange(0, values.shape[0]) < size)


@triton.jit
def matvec(vector: tensor, matrix: tensor, inner: int, outer: int, OUTER: constexpr) -> tensor:
    """vector [inner] @ matrix [inner, outer], once what the program has stored is visible."""
    tl.debug_barrier()
    INNER: constexpr = TILE // OUTER
    total = tl.zeros([INNER, OUTER], matrix.dtype.element_ty)
    for start in range(0, inner, INNER):
        k = start + tl.arange(0, INNER)
        pointers, mask = read.tile(matrix, k, k < inner, outer, OUTER)
        total += tl.load(vector + k, k < inner, 0)[:, None] * tl.load(pointers, mask, 0)
    return tl.sum(total, 0)


@triton.jit
def four_gates(gates: tensor, n: int, HIDDEN: constexpr) -> tuple[tensor, tensor, tensor, tensor]:
    return (
        get(gates, n, HIDDEN),
        get(gates + n, n, HIDDEN),
        get(gates + 2 * n, n, HIDDEN),
        get(gates + 3 * n, n, HIDDEN),
    )


@triton.jit
def put_gates(gates: tensor, i: tensor, f: tensor, g: tensor, o: tensor, n: int) -> None:
    put(gates, i, n)
    put(gates + n, f, n)
    put(gates + 2 * n, g, n)
    put(gates + 3 * n, o, n)


@triton.jit
def stored_before(t: int, budgets: Budgets) -> int:
    return budgets.stored + (budgets.elapsed + t) // budgets.k_att - budgets.elapsed // budgets.k_att


@triton.jit(do_not_specialize=["first", "end"])
def forward(
    first: int,
    end: int,
    weights: Weights,
    budgets: Budgets,
    tape: Tape,
    sizes: Sizes,
    all_logits: tensor,
    scratch: tensor,
    WIDE: constexpr,
    SOFTMAX: constexpr,
    HIDDEN: constexpr,
    SCORE: constexpr,
    MEMORIES: constexpr,
    SLOTS: constexpr,
    ROWS: constexpr,
) -> None:
    """all_logits: [batch, 4 * hidden], which the caller fills if WIDE. scratch: [batch, hidden + memories]."""
    b = tl.program_id(0).to(tl.int64)
    n = sizes.hidden
    width = sizes.score
    memory = tape.memory + b * sizes.memories * n
    keys = tape.keys + b * sizes.memories * width
    logits = all_logits + b * 4 * n
    provisional_at = scratch + b * (n + sizes.memories)
    scores_at = provisional_at + n
    bias = get(weights.cell + (sizes.input + n) * 4 * n, 4 * n, 4 * HIDDEN)
    w3 = get(weights.out, width, SCORE)
    c = get(tape.cells + (first % (sizes.kept + 1) * sizes.batch + b) * n, n, HIDDEN)

    for t in range(first, end):
        row = t * sizes.batch + b
        stored = stored_before(t, budgets)
        if not WIDE:
            from_x = matvec(tape.x + row * sizes.input, weights.cell, sizes.input, 4 * n, 4 * HIDDEN)
            from_h = matvec(tape.features + row * 2 * n, weights.cell + sizes.input * 4 * n, n, 4 * n, 4 * HIDDEN)
            put(logits, from_x + from_h + bias, 4 * n)
            tl.debug_barrier()
        i, f, g, o = four_gates(logits, n, HIDDEN)
        i = tl.sigmoid(i)
        f = tl.sigmoid(f)
        g = tanh(g)
        o = tl.sigmoid(o)
        c = f * c + i * g
        provisional = o * tanh(c)
        put_gates(tape.gates + (t % sizes.kept * sizes.batch + b) * 4 * n, i, f, g, o, n)
        put(tape.cells + ((t + 1) % (sizes.kept + 1) * sizes.batch + b) * n, c, n)
        put(provisional_at, provisional, n)
        query = matvec(provisional_at, weights.query, n, width, SCORE)
        put(tape.queries + (t % sizes.kept_queries * sizes.batch + b) * width, query, width)

        scores = read.score(keys, query, w3, scores_at, stored, width, SCORE, MEMORIES, ROWS)
        chosen = tape.chosen + row * (budgets.k_top + 1)
        if SOFTMAX:
            terms = scores_at
            count = stored
            total = read.softmax_terms(scores, terms, stored, MEMORIES)
        else:
            terms = tape.excess + row * (budgets.k_top + 1)
            count = tl.minimum(budgets.k_top + 1, stored)
            total = read.select(scores, chosen, terms, stored, count, MEMORIES, SLOTS)
        s = read.summarise(memory, chosen, terms, total, count, n, SOFTMAX, HIDDEN, ROWS)
        features = tape.features + (row + sizes.batch) * 2 * n
        put(features, provisional + s, n)
        put(features + n, s, n)

        if (budgets.elapsed + t + 1) % budgets.k_att == 0:
            put(memory + stored * n, provisional + s, n)
            put(keys + stored * width, matvec(features, weights.memory, n, width, SCORE), width)


@triton.jit
def step_backward(
    t: int,
    b: tensor,
    PASS: constexpr,
    d_h: tensor,
    d_s: tensor,
    d_c: tensor,
    transposed: Weights,
    budgets: Budgets,
    tape: Tape,
    sizes: Sizes,
    credit: Credit,
    scratch: tensor,
    SOFTMAX: constexpr,
    HIDDEN: constexpr,
    SCORE: constexpr,
    MEMORIES: constexpr,
    SLOTS: constexpr,
    ROWS: constexpr,
) -> tuple[tensor, tensor]:
    """Undo step t's read and cell, into `credit`. Returns the gradients of the earlier c and of W3."""
    n = sizes.hidden
    width = sizes.score
    row = t * sizes.batch + b
    stored = stored_before(t, budgets)
    credit_row = row + PASS * sizes.time * sizes.batch
    credit_m = (PASS * sizes.batch + b) * sizes.memories
    memory = tape.memory + b * sizes.memories * n
    keys = tape.keys + b * sizes.memories * width
    query = get(tape.queries + row * width, width, SCORE)
    w3 = get(transposed.out, width, SCORE)
    if SOFTMAX:  # all the scores matter, and keeping them would take quadratic memory
        terms = scratch + b * sizes.memories
        count = stored
        scores = read.score(keys, query, w3, terms, stored, width, SCORE, MEMORIES, ROWS)
        total = read.softmax_terms(scores, terms, stored, MEMORIES)
    else:
        terms = tape.excess + row * (budgets.k_top + 1)
        count = tl.minimum(budgets.k_top + 1, stored)
        total = tl.sum(get(terms, count, SLOTS))
    s = get(tape.features + (row + sizes.batch) * 2 * n + n, n, HIDDEN)
    d_query, d_w3 = read.backward(
        memory,
        keys,
        credit.memory + credit_m * n,
        credit.keys + credit_m * width,
        tape.chosen + row * (budgets.k_top + 1),
        terms,
        total,
        tl.load(tape.gradient_floor),
        count,
        query,
        w3,
        s,
        d_h + d_s,
        n,
        width,
        SOFTMAX,
        HIDDEN,
        SCORE,
        ROWS,
    )
    put(credit.queries + credit_row * width, d_query, width)
    d_h += matvec(credit.queries + credit_row * width, transposed.query, width, n, HIDDEN)

    i, f, g, o = four_gates(tape.gates + row * 4 * n, n, HIDDEN)
    c_before = get(tape.cells + row * n, n, HIDDEN)
    squashed = tanh(get(tape.cells + (row + sizes.batch) * n, n, HIDDEN))
    d_c += d_h * o * (1 - squashed * squashed)
    d_i = d_c * g * i * (1 - i)
    d_f = d_c * c_before * f * (1 - f)
    d_g = d_c * i * (1 - g * g)
    put_gates(credit.logits + credit_row * 4 * n, d_i, d_f, d_g, d_h * squashed * o * (1 - o), n)
    return d_c * f, d_w3


@triton.jit(do_not_specialize=["first", "end"])
def backward(
    first: int,
    end: int,
    transposed: Weights,
    budgets: Budgets,
    tape: Tape,
    sizes: Sizes,
    credit: Credit,
    upstream: Upstream,
    carried: Carried,
    scratch: tensor,
    WIDE: constexpr,
    MENTAL_UPDATES: constexpr,
    SOFTMAX: constexpr,
    HIDDEN: constexpr,
    SCORE: constexpr,
    MEMORIES: constexpr,
    SLOTS: constexpr,
    ROWS: constexpr,
) -> None:
    """transposed.cell is [4 * hidden, hidden]. scratch: [batch, memories]."""
    b = tl.program_id(0).to(tl.int64)
    n = sizes.hidden
    width = sizes.score
    nothing = tl.zeros([HIDDEN], upstream.features.dtype.element_ty)
    d_h = get(carried.h + b * n, n, HIDDEN)
    d_c = get(carried.c + b * n, n, HIDDEN)
    d_w3 = get(carried.w3 + b * width, width, SCORE)
    last = tl.load(upstream.lengths + b).to(tl.int32) - 1
    for done in range(end - first):
        t = end - 1 - done
        row = t * sizes.batch + b
        if (budgets.elapsed + t + 1) % budgets.k_att == 0:  # all reads of this step's memory have been undone
            m = b * sizes.memories + stored_before(t, budgets)
            collected = matvec(credit.keys + m * width, transposed.memory, width, n, HIDDEN)
            collected += get(credit.memory + m * n, n, HIDDEN)
            if MENTAL_UPDATES:
                d_h += collected
            else:
                d_w3 += step_backward(
                    t,
                    b,
                    1,
                    collected,
                    nothing,
                    nothing,
                    transposed,
                    budgets,
                    tape,
                    sizes,
                    credit,
                    scratch,
                    SOFTMAX,
                    HIDDEN,
                    SCORE,
                    MEMORIES,
                    SLOTS,
                    ROWS,
                )[1]
        if t == last:
            d_c += get(upstream.c + b * n, n, HIDDEN)
        d_h += get(upstream.features + row * 2 * n, n, HIDDEN)
        d_c, more = step_backward(
            t,
            b,
            0,
            d_h,
            get(upstream.features + row * 2 * n + n, n, HIDDEN),
            d_c,
            transposed,
            budgets,
            tape,
            sizes,
            credit,
            scratch,
            SOFTMAX,
            HIDDEN,
            SCORE,
            MEMORIES,
            SLOTS,
            ROWS,
        )
        d_w3 += more
        if (budgets.elapsed + t) % budgets.k_trunc == 0:
            d_h = nothing
            d_c = tl.where(budgets.elapsed + t == 0, d_c, 0)  # c0 gets its gradient, and the caller makes h0's
        elif not WIDE:
            d_h = matvec(credit.logits + row * 4 * n, transposed.cell, 4 * n, n, HIDDEN)
    put(carried.h + b * n, d_h, n)  # if WIDE, the caller replaces it, unless the chain is cut here
    put(carried.c + b * n, d_c, n)
    put(carried.w3 + b * width, d_w3, width)
