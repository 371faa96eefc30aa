"""SAB's forward pass for rows lo to hi of the batch: at each step advance, read, and perhaps write."""

from typing import NamedTuple

import numpy as np

from teachkit_kernels.cpu import lstm, sab_read
from teachkit_kernels.cpu.maths import Array, add_product, aligned, clear, copy, helper, kernel, pack
from teachkit_kernels.cpu.sab_read import LANES
from teachkit_kernels.tape import Budgets, Tape, Weights


class Scratch(NamedTuple):
    inputs: Array  # [rows, input + hidden + 1]
    logits: Array  # [rows, 4 * hidden]
    provisional: Array  # [rows, hidden]
    exp_keys: Array  # [rows, memories / LANES, score, LANES]
    fits: Array  # [rows]: whether float32 can hold all of the row's exp_keys
    exps: Array  # [score]
    scores: Array  # [memories], rounded up to LANES
    everything: Array  # 0, 1, 2, ...: what softmax "chooses"


@kernel
def forward_rows(lo: int, hi: int, weights: Weights, budgets: Budgets, tape: Tape) -> None:
    rows = hi - lo
    hidden, width = weights.query.shape
    groups = -(-tape.keys.shape[1] // LANES)
    packed = Weights(pack(weights.cell), pack(weights.memory), pack(weights.query), weights.out)
    scratch = Scratch(
        aligned((rows, len(weights.cell)), tape.x),
        aligned((rows, 4 * hidden), tape.x),
        aligned((rows, hidden), tape.x),
        aligned((rows, groups, width, LANES), tape.x),
        np.ones(rows, np.bool_),
        np.empty(width, tape.x.dtype),
        np.empty(groups * LANES, tape.x.dtype),
        np.arange(groups * LANES, dtype=np.int32),
    )
    stored = budgets.stored
    for m in range(stored):
        index_key(lo, hi, m, tape, scratch)
    for t in range(len(tape.x)):
        advance(lo, hi, t, packed, tape, scratch)
        read(lo, hi, t, stored, budgets.k_top == 0, weights.out, tape, scratch)
        if (budgets.elapsed + t + 1) % budgets.k_att == 0:
            write(lo, hi, t, stored, packed, tape)
            index_key(lo, hi, stored, tape, scratch)
            stored += 1


@helper
def advance(lo: int, hi: int, t: int, packed: Weights, tape: Tape, scratch: Scratch) -> None:
    """The LSTM cell and the query W2 ĥ."""
    gates = tape.gates[t % len(tape.gates), lo:hi]
    queries = tape.queries[t % len(tape.queries), lo:hi]
    c_before = tape.cells[t % len(tape.cells), lo:hi]
    c = tape.cells[(t + 1) % len(tape.cells), lo:hi]
    for r in range(hi - lo):
        lstm.inputs(tape, t, lo + r, scratch.inputs[r])
    clear(scratch.logits)
    add_product(scratch.logits, scratch.inputs, packed.cell)
    for r in range(hi - lo):
        lstm.forward(scratch.logits[r], c_before[r], gates[r], c[r], scratch.provisional[r])
    clear(queries)
    add_product(queries, scratch.provisional, packed.query)


@helper
def read(lo: int, hi: int, t: int, stored: int, softmax: bool, w3: Array, tape: Tape, scratch: Scratch) -> None:
    hidden = tape.cells.shape[2]
    scores = scratch.scores[:stored]
    for r in range(hi - lo):
        b = lo + r
        query = tape.queries[t % len(tape.queries), lo + r]
        if scratch.fits[r] and sab_read.exponentiate(query, scratch.exps):
            sab_read.score_fast(scratch.exp_keys[r], scratch.exps, w3, scores)
        else:
            sab_read.score_exact(tape.keys[b], query, w3, scores)
        if softmax:
            chosen = scratch.everything
            terms = scores
            sab_read.softmax_terms(terms)
        else:
            chosen = tape.chosen[t, b]
            terms = tape.excess[t, b]
            sab_read.select(scores, chosen, terms)
        h = tape.features[t + 1, b, :hidden]
        s = tape.features[t + 1, b, hidden:]
        sab_read.summarise(tape.memory[b], chosen, terms, s)
        for j in range(hidden):
            h[j] = scratch.provisional[r, j] + s[j]


@helper
def write(lo: int, hi: int, t: int, m: int, packed: Weights, tape: Tape) -> None:
    """Store h as memory m, with its key W1 m."""
    for b in range(lo, hi):
        copy(tape.features[t + 1, b, : tape.cells.shape[2]], tape.memory[b, m])
        for j in range(tape.keys.shape[2]):
            tape.keys[b, m, j] = 0
    add_product(tape.keys[lo:hi, m], tape.memory[lo:hi, m], packed.memory)


@helper
def index_key(lo: int, hi: int, m: int, tape: Tape, scratch: Scratch) -> None:
    """Put key m where `score_fast` reads it."""
    for r in range(hi - lo):
        scratch.fits[r] &= sab_read.exponentiate(tape.keys[lo + r, m], scratch.exps)
        copy(scratch.exps, scratch.exp_keys[r, m // LANES, :, m % LANES])
