"""One sequence's read at one step: score, select, normalise, sum, and the way back."""

from typing import Any

import numpy as np

from teachkit_kernels.cpu import simd
from teachkit_kernels.cpu.maths import ONE, TWO, Array, exp, helper, tanh

LANES = 16  # memories scored together
SAFE = np.float32(43)  # e²ˣ is a normal float32 while |x| is below this


@helper
def exponentiate(values: Array, out: Array) -> bool:
    """out = e^(2 values). Returns whether all of them fit."""
    outside = 0
    for j in range(len(values)):
        out[j] = exp(TWO * values[j])
        outside += abs(values[j]) > SAFE
    return outside == 0


@helper
def score_fast(exp_keys: Array, exp_query: Array, w3: Array, scores: Array) -> None:
    """tanh(a + b) = 1 - 2 / (1 + e²ᵃ e²ᵇ), so no exponential is left in the loop over memories.

    The leading 1 adds the same to every score, which neither the threshold nor softmax can see: it is dropped.
    """
    for group in range(-(-len(scores) // LANES)):
        total = simd.zeros(w3, LANES)
        for j in range(len(w3)):
            total += w3[j] / (simd.load(exp_keys, (group, j, 0), LANES) * exp_query[j] + ONE)
        simd.store(scores, (group * LANES,), total * -TWO)  # the buffer behind `scores` ends on a whole group


@helper
def score_exact(keys: Array, query: Array, w3: Array, scores: Array) -> None:
    for m in range(len(scores)):
        total = np.float32(0)
        for j in range(len(w3)):
            total += w3[j] * tanh(keys[m, j] + query[j])
        scores[m] = total


@helper
def select(scores: Array, chosen: Array, excess: Array) -> None:
    """The best len(chosen) memories by insertion sort, and how far each is above the last of them."""
    last = min(len(chosen), len(scores)) - 1
    for m in range(len(scores)):
        place = min(m, last)
        if m > last and scores[m] <= excess[last]:
            continue
        while place > 0 and not scores[m] <= excess[place - 1]:
            chosen[place] = chosen[place - 1]
            excess[place] = excess[place - 1]
            place -= 1
        chosen[place] = m
        excess[place] = scores[m]
    for place in range(last + 1):
        excess[place] -= excess[last]


@helper
def softmax_terms(scores: Array) -> None:
    """In place, and not yet normalised."""
    best = -np.float32(np.inf)
    for m in range(len(scores)):
        best = max(best, scores[m])
    for m in range(len(scores)):
        scores[m] = exp(scores[m] - best)


@helper
def total_of(terms: Array) -> Any:
    total = np.float32(0)
    for term in terms:
        total += term
    return total


@helper
def summarise(memory: Array, chosen: Array, terms: Array, s: Array) -> None:
    """s = Σ α m, where α is `terms` normalised."""
    total = total_of(terms)
    for j in range(len(s)):
        s[j] = 0
    for place in range(len(terms)):
        if terms[place] != 0:
            alpha = terms[place] / total
            m = np.uintp(chosen[place])
            for j in range(len(s)):
                s[j] += alpha * memory[m, j]


@helper
def summarise_backward(
    memory: Array,
    chosen: Array,
    terms: Array,
    softmax: bool,
    floor: float,
    d_s: Array,
    d_memory: Array,
    d_scores: Array,
) -> None:
    """Add α · ds to each memory that was read, and fill `d_scores`."""
    total = total_of(terms)
    mean = np.float32(0)
    for place in range(len(terms)):
        d_alpha = np.float32(0)
        if terms[place] != 0:
            alpha = terms[place] / total
            m = np.uintp(chosen[place])
            for j in range(len(d_s)):
                d_alpha += d_s[j] * memory[m, j]
                d_memory[m, j] += alpha * d_s[j]
            mean += alpha * d_alpha
        d_scores[place] = d_alpha
    for place in range(len(terms)):
        if terms[place] != 0:
            d_scores[place] = (d_scores[place] - mean) * (terms[place] if softmax else ONE) / (total + floor)
    if not softmax and len(terms) > 0:
        d_scores[len(terms) - 1] = -total_of(d_scores[: len(terms)])  # the threshold was taken from all the others


@helper
def score_backward(
    keys: Array, query: Array, w3: Array, chosen: Array, d_scores: Array, d_keys: Array, d_query: Array, d_w3: Array
) -> None:
    for place in range(len(d_scores)):
        d_score = d_scores[place]
        m = np.uintp(chosen[place])
        if d_score != 0:
            for j in range(len(w3)):
                hidden = tanh(keys[m, j] + query[j])
                d_hidden = d_score * w3[j] * (ONE - hidden * hidden)
                d_w3[j] += d_score * hidden
                d_keys[m, j] += d_hidden
                d_query[j] += d_hidden
