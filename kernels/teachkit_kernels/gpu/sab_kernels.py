"""SAB's recurrence as two Triton kernels. A program takes one sequence through the steps from `first` to `end`.

For a narrow model those are all the steps. For a wide one they are a single step, and the product with the cell's
weights is left to the caller.

A program's threads pass vectors to each other through memory, so a barrier follows each store that is read back.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from teachkit_kernels.gpu import sab_read as read
from teachkit_kernels.gpu.sab_tiles import Credit, Sizes, get, matvec, put, tanh
from teachkit_kernels.tape import Budgets, Tape, Upstream, Weights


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
    PLAN: constexpr,
) -> None:
    """all_logits: [batch, 4 * hidden], which the caller fills if wide. scratch: [batch, hidden + memories]."""
    b = tl.program_id(0).to(tl.int64)
    n = sizes.hidden
    width = sizes.score
    memory = tape.memory + b * sizes.memories * n
    keys = tape.keys + b * sizes.memories * width
    logits = all_logits + b * 4 * n
    provisional_at = scratch + b * (n + sizes.memories)
    scores_at = provisional_at + n
    bias = get(weights.cell + (sizes.input + n) * 4 * n, 4 * n, 4 * PLAN.hidden)
    w3 = get(weights.out, width, PLAN.score)
    c = get(tape.cells + (first % (sizes.kept + 1) * sizes.batch + b) * n, n, PLAN.hidden)

    for t in range(first, end):
        row = t * sizes.batch + b
        stored = read.stored_before(t, budgets)
        if not PLAN.wide:
            from_x = matvec(tape.x + row * sizes.input, weights.cell, sizes.input, 4 * n, 4 * PLAN.hidden)
            from_h = matvec(tape.features + row * 2 * n, weights.cell + sizes.input * 4 * n, n, 4 * n, 4 * PLAN.hidden)
            put(logits, from_x + from_h + bias, 4 * n)
            tl.debug_barrier()
        i = tl.sigmoid(get(logits, n, PLAN.hidden))
        f = tl.sigmoid(get(logits + n, n, PLAN.hidden))
        g = tanh(get(logits + 2 * n, n, PLAN.hidden))
        o = tl.sigmoid(get(logits + 3 * n, n, PLAN.hidden))
        c = f * c + i * g
        provisional = o * tanh(c)
        gates = tape.gates + (t % sizes.kept * sizes.batch + b) * 4 * n
        put(gates, i, n)
        put(gates + n, f, n)
        put(gates + 2 * n, g, n)
        put(gates + 3 * n, o, n)
        put(tape.cells + ((t + 1) % (sizes.kept + 1) * sizes.batch + b) * n, c, n)
        put(provisional_at, provisional, n)
        query = matvec(provisional_at, weights.query, n, width, PLAN.score)
        put(tape.queries + (t % sizes.kept_queries * sizes.batch + b) * width, query, width)

        scores = read.score(keys, query, w3, scores_at, stored, width, PLAN)
        chosen = tape.chosen + row * (budgets.k_top + 1)
        if PLAN.softmax:
            terms = scores_at
            count = stored
            total = read.softmax_terms(scores, terms, stored, PLAN)
        else:
            terms = tape.excess + row * (budgets.k_top + 1)
            count = tl.minimum(budgets.k_top + 1, stored)
            total = read.select(scores, chosen, terms, stored, count, PLAN)
        s = read.summarise(memory, chosen, terms, count, n, PLAN) / tl.where(total == 0, 1, total)
        features = tape.features + (row + sizes.batch) * 2 * n
        put(features, provisional + s, n)
        put(features + n, s, n)

        if (budgets.elapsed + t + 1) % budgets.k_att == 0:
            put(memory + stored * n, provisional + s, n)
            put(keys + stored * width, matvec(features, weights.memory, n, width, PLAN.score), width)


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
    scratch: tensor,
    PLAN: constexpr,
) -> None:
    """transposed.cell is [4 * hidden, hidden]. scratch: [batch, memories]."""
    b = tl.program_id(0).to(tl.int64)
    n = sizes.hidden
    width = sizes.score
    nothing = tl.full([PLAN.hidden], 0, upstream.features.dtype.element_ty)
    d_h = get(credit.h + b * n, n, PLAN.hidden)
    d_c = get(credit.c + b * n, n, PLAN.hidden)
    d_w3 = get(credit.w3 + b * width, width, PLAN.score)
    last = tl.load(upstream.lengths + b).to(tl.int32) - 1
    for done in range(end - first):
        t = end - 1 - done
        row = t * sizes.batch + b
        if (budgets.elapsed + t + 1) % budgets.k_att == 0:  # all reads of this step's memory have been undone
            m = b * sizes.memories + read.stored_before(t, budgets)
            collected = matvec(credit.keys + m * width, transposed.memory, width, n, PLAN.hidden)
            collected += get(credit.memory + m * n, n, PLAN.hidden)
            if PLAN.mental_updates:
                d_h += collected
            else:
                d_w3 += step_backward(
                    t, b, 1, collected, nothing, nothing, transposed, budgets, tape, sizes, credit, scratch, PLAN
                )[1]
        if t == last:
            d_c += get(upstream.c + b * n, n, PLAN.hidden)
        d_h += get(upstream.features + row * 2 * n, n, PLAN.hidden)
        d_s = get(upstream.features + row * 2 * n + n, n, PLAN.hidden)
        d_c, more = step_backward(t, b, 0, d_h, d_s, d_c, transposed, budgets, tape, sizes, credit, scratch, PLAN)
        d_w3 += more
        if (budgets.elapsed + t) % budgets.k_trunc == 0:
            d_h = nothing
            d_c = tl.where(budgets.elapsed + t == 0, d_c, 0)  # c0 gets its gradient, and the caller makes h0's
        elif not PLAN.wide:
            d_h = matvec(credit.logits + row * 4 * n, transposed.cell, 4 * n, n, PLAN.hidden)
    put(credit.h + b * n, d_h, n)  # if wide, the caller replaces it, unless the chain is cut here
    put(credit.c + b * n, d_c, n)
    put(credit.w3 + b * width, d_w3, width)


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
    PLAN: constexpr,
) -> tuple[tensor, tensor]:
    """Undo step t's read and cell, into `credit`. Returns the gradients of the earlier c and of W3."""
    n = sizes.hidden
    width = sizes.score
    row = t * sizes.batch + b
    credit_row = row + PASS * sizes.time * sizes.batch
    w3 = get(transposed.out, width, PLAN.score)
    d_query, d_w3 = read.backward(t, b, PASS, d_h + d_s, w3, budgets, tape, sizes, credit, scratch, PLAN)
    put(credit.queries + credit_row * width, d_query, width)
    d_h += matvec(credit.queries + credit_row * width, transposed.query, width, n, PLAN.hidden)

    gates = tape.gates + row * 4 * n
    i = get(gates, n, PLAN.hidden)
    f = get(gates + n, n, PLAN.hidden)
    g = get(gates + 2 * n, n, PLAN.hidden)
    o = get(gates + 3 * n, n, PLAN.hidden)
    c_before = get(tape.cells + row * n, n, PLAN.hidden)
    squashed = tanh(get(tape.cells + (row + sizes.batch) * n, n, PLAN.hidden))
    d_c += d_h * o * (1 - squashed * squashed)
    d_logits = credit.logits + credit_row * 4 * n
    put(d_logits, d_c * g * i * (1 - i), n)
    put(d_logits + n, d_c * c_before * f * (1 - f), n)
    put(d_logits + 2 * n, d_c * i * (1 - g * g), n)
    put(d_logits + 3 * n, d_h * squashed * o * (1 - o), n)
    return d_c * f, d_w3
