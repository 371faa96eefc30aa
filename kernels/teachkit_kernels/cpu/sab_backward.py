"""SAB's backward pass for rows lo to hi of the batch, last step first."""

from typing import NamedTuple

import numpy as np

from teachkit_kernels.cpu import lstm, sab_read
from teachkit_kernels.cpu.maths import (
    Array,
    add_product,
    aligned,
    allocating,
    clear,
    copy,
    helper,
    kernel,
    pack,
    repack,
)
from teachkit_kernels.tape import Budgets, StateCredit, Tape, Upstream, Weights

LEDGER_ROWS = 128


class Ledger(NamedTuple):
    """A few steps' worth of rows. They wait in the cache, and go into the weights' gradients in one product."""

    inputs: Array
    d_logits: Array
    provisional: Array
    d_queries: Array


class Scratch(NamedTuple):
    d_s: Array  # [hidden]
    scores: Array  # [memories]
    d_scores: Array  # [memories]
    everything: Array  # 0, 1, 2, ...: what softmax "chooses"


@allocating
def no_credit(rows: int, memories: int, hidden: int, width: int, like: Array) -> StateCredit:
    h = aligned((rows, hidden), like)
    c = aligned((rows, hidden), like)
    return StateCredit(h, c, aligned((rows, memories, hidden), like), aligned((rows, memories, width), like))


@kernel
def backward_rows(
    lo: int, hi: int, weights: Weights, budgets: Budgets, tape: Tape, upstream: Upstream, d_x: Array
) -> tuple[tuple[Array, Array, Array, Array], StateCredit]:
    """Adds to `d_x` unless it is empty, and returns these rows' share of the weights' gradients, and their state's."""
    x = tape.x
    rows = hi - lo
    hidden, width = weights.query.shape
    stored = tape.keys.shape[1]
    to_x = pack(weights.cell[: x.shape[2]].T)
    to_h = pack(weights.cell[x.shape[2] : -1].T)
    from_key = pack(weights.memory.T)
    from_query = pack(weights.query.T)
    d_cell = aligned(weights.cell.shape, x)
    d_w1 = aligned((hidden, width), x)
    d_w2 = aligned((hidden, width), x)
    d_w3 = np.zeros(width, x.dtype)
    room = max(LEDGER_ROWS, rows)
    used = 0
    ledger = Ledger(
        aligned((room, len(weights.cell)), x),
        aligned((room, 4 * hidden), x),
        aligned((room, hidden), x),
        aligned((room, width), x),
    )
    logit_panels = pack(ledger.d_logits)
    query_panels = pack(ledger.d_queries)
    everything = np.arange(stored, dtype=np.int32)
    scratch = Scratch(np.empty(hidden, x.dtype), np.empty(stored, x.dtype), np.empty(stored, x.dtype), everything)
    # Without mental updates, what a memory has collected goes through the step that made it on a sealed second pass.
    live = no_credit(rows, stored, hidden, width, x)
    sealed = live if budgets.mental_updates else no_credit(rows, stored, hidden, width, x)
    copy(upstream.memory[lo:hi].reshape(-1), live.memory.reshape(-1))

    for t in range(len(x) - 1, -1, -1):
        for r in range(rows):
            if t + 1 == upstream.lengths[lo + r]:
                for j in range(hidden):
                    live.c[r, j] += upstream.c[lo + r, j]
        writes = (budgets.elapsed + t + 1) % budgets.k_att == 0
        if writes:
            stored -= 1
            write_backward(stored, live, from_key, sealed.h)
        for is_sealed in range(2 if writes and not budgets.mental_updates else 1):
            credit = sealed if is_sealed else live
            new = slice(used, used + rows)
            from_output = upstream.features[t, lo : lo if is_sealed else hi]
            d_queries = ledger.d_queries[new]
            d_logits = ledger.d_logits[new]
            read_backward(
                lo, t, stored, budgets.k_top == 0, weights.out, tape, from_output, credit, d_queries, d_w3, scratch
            )
            add_product(credit.h, d_queries, from_query)
            cell_backward(lo, t, tape, credit, ledger, used)
            if len(d_x):
                add_product(d_x[t, lo:hi], d_logits, to_x)
            clear(credit.h)
            if is_sealed or (budgets.elapsed + t > 0 and (budgets.elapsed + t) % budgets.k_trunc == 0):
                clear(credit.c)
            else:
                add_product(credit.h, d_logits, to_h)

            used += rows
            if used + rows > room or t == 0:
                add_outer(d_cell, ledger.inputs[:used], ledger.d_logits[:used], logit_panels)
                add_outer(d_w2, ledger.provisional[:used], ledger.d_queries[:used], query_panels)
                used = 0

    key_panels = pack(live.keys[0])
    for credit in (live, sealed):
        for r in range(rows):
            add_outer(d_w1, tape.memory[lo + r], credit.keys[r], key_panels)
        if budgets.mental_updates:
            break
    return (d_cell, d_w1, d_w2, d_w3), live


@helper
def write_backward(m: int, collected: StateCredit, from_key: Array, d_h: Array) -> None:
    """Every later read has been undone, so memory m's credit is complete: hand it to the step that made it."""
    for r in range(len(d_h)):
        for j in range(d_h.shape[1]):
            d_h[r, j] += collected.memory[r, m, j]
    add_product(d_h, collected.keys[:, m], from_key)


@helper
def read_backward(
    lo: int,
    t: int,
    stored: int,
    softmax: bool,
    w3: Array,
    tape: Tape,
    from_output: Array,
    credit: StateCredit,
    d_queries: Array,
    d_w3: Array,
    scratch: Scratch,
) -> None:
    hidden = len(scratch.d_s)
    d_s = scratch.d_s
    clear(d_queries)
    for r in range(len(d_queries)):
        b = lo + r
        query = tape.queries[t, lo + r]
        d_h = credit.h[r]
        copy(d_h, d_s)  # h = ĥ + s
        if len(from_output):
            output_h = from_output[r, :hidden]
            output_s = from_output[r, hidden:]
            for j in range(hidden):
                d_h[j] += output_h[j]
                d_s[j] += output_h[j] + output_s[j]
        if softmax:  # all the scores matter, and keeping them would take quadratic memory
            chosen = scratch.everything
            terms = scratch.scores[:stored]
            sab_read.score_exact(tape.keys[b], query, w3, terms)
            sab_read.softmax_terms(terms)
        else:
            chosen = tape.chosen[t, b]
            terms = tape.excess[t, b, :stored]
        d_scores = scratch.d_scores[: len(terms)]
        sab_read.summarise_backward(
            tape.memory[b], chosen, terms, softmax, tape.gradient_floor[0], d_s, credit.memory[r], d_scores
        )
        sab_read.score_backward(tape.keys[b], query, w3, chosen, d_scores, credit.keys[r], d_queries[r], d_w3)


@helper
def cell_backward(lo: int, t: int, tape: Tape, credit: StateCredit, ledger: Ledger, used: int) -> None:
    for r in range(len(credit.h)):
        b = lo + r
        row = used + r
        lstm.inputs(tape, t, b, ledger.inputs[row])
        gates = tape.gates[t, b]
        c_before = tape.cells[t, b]
        c = tape.cells[t + 1, b]
        lstm.backward(gates, c_before, c, credit.h[r], credit.c[r], ledger.d_logits[row], ledger.provisional[row])


@helper
def add_outer(d_weight: Array, inputs: Array, d_outputs: Array, panels: Array) -> None:
    """d_weight += inputsᵀ @ d_outputs."""
    repack(d_outputs, panels)
    add_product(d_weight, inputs.T, panels)
