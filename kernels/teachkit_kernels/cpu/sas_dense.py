"""Gated attention over all blocks, as in training with full scope, forward and backward, on the CPU.

Every query reads every earlier key, so there are no lists to gather from. PANEL neighbouring queries of one head lie
along the SIMD lanes, and meet all their keys in one product.
q is [units, group, queries, dim]; k and v are [units, time, dim]; the log-gates are [units, queries, blocks].
"""

import numpy as np
from torch import Tensor

from teachkit_kernels.cpu import threads
from teachkit_kernels.cpu.maths import PANEL, Array, add_product, aligned, clear, copy, helper, kernel, pack, repack
from teachkit_kernels.cpu.sas_training import (
    exponentiate,
    prepare,
    raise_to_largest,
    run_backward,
    softmax_backward,
    softmax_terms,
)


@helper
def gated_logits(
    keys: Array, q_panel: Array, gates: Array, position: int, block_size: int, scale: float, logits: Array
) -> None:
    """logits[token, r] = q·k / √dim + log g for the query at `position` + r, and -∞ for a token after it."""
    clear(logits)
    add_product(logits, keys, q_panel)
    for j in range(len(keys)):
        gate = gates[0, j // block_size]
        for r in range(PANEL):
            logits[j, r] = logits[j, r] * scale + gate[r]
        for r in range(j - position):
            logits[j, r] = -np.inf


@helper
def raise_peaks(terms: Array, total: Array, block_size: int, largest: Array, peaks: Array) -> None:
    """peaks is [queries, blocks]. The weights are `terms` / `total`, and `largest` is room to work in."""
    for start in range(0, len(terms), block_size):
        copy(terms[start], largest)
        raise_to_largest(largest, terms[start : start + block_size])
        for r in range(len(peaks)):
            peaks[r, start // block_size] = np.maximum(peaks[r, start // block_size], largest[r] / total[r])


@kernel
def forward_part(
    part: int,
    parts: int,
    q: Array,
    k: Array,
    v: Array,
    gates: Array,
    block_size: int,
    scale: float,
    out: Array,
    lse: Array,
    peaks: Array,
) -> None:
    """Fills `out`, which must hold zeros. Unless `peaks` is empty, it gets each block's largest weight."""
    group, queries, dim = q.shape
    past = len(k) - queries
    peak = aligned((PANEL,), q)
    total = aligned((PANEL,), q)
    q_panel = aligned((1, dim, PANEL), q)
    gate_panel = aligned((1, gates.shape[1], PANEL), q)
    tile = aligned((len(k), PANEL), q)
    v_panels = pack(v)
    for first in range(part * PANEL, queries, parts * PANEL):
        end = min(first + PANEL, queries)
        weights = tile[: past + end]
        repack(gates[first:end].T, gate_panel)
        for head in range(group):
            repack(q[head, first:end].T, q_panel)
            gated_logits(k[: past + end], q_panel, gate_panel, past + first, block_size, scale, weights)
            peak[:] = -np.inf
            softmax_terms(weights, peak, total)
            add_product(out[head, first:end], weights.T[: end - first], v_panels)
            for r in range(end - first):
                lse[head, first + r] = peak[r] + np.log(total[r])
                for d in range(v.shape[1]):
                    out[head, first + r, d] /= total[r]
            if len(peaks):
                raise_peaks(weights, total, block_size, peak, peaks[first:end])


@kernel
def backward_part(
    part: int,
    parts: int,
    q: Array,
    k: Array,
    v: Array,
    gates: Array,
    block_size: int,
    scale: float,
    lse: Array,
    delta: Array,
    d_out: Array,
    d_q: Array,
    d_k: Array,
    d_v: Array,
    d_gates: Array,
) -> None:
    """Adds to the four gradients. The attention weights are made again, from the log-sum-exp."""
    group, queries, dim = q.shape
    past = len(k) - queries
    shift = aligned((PANEL,), q)
    sums = aligned((PANEL,), q)
    panel = aligned((1, dim, PANEL), q)
    row_panels = pack(panel[0].T)
    gate_panel = aligned((1, gates.shape[1], PANEL), q)
    tile = aligned((len(k), PANEL), q)
    d_tile = aligned((len(k), PANEL), q)
    k_panels = pack(k)
    for first in range(part * PANEL, queries, parts * PANEL):
        end = min(first + PANEL, queries)
        count = end - first
        seen = past + end
        weights = tile[:seen]
        d_logits = d_tile[:seen]
        repack(gates[first:end].T, gate_panel)
        for head in range(group):
            repack(q[head, first:end].T, panel)
            gated_logits(k[:seen], panel, gate_panel, past + first, block_size, scale, weights)
            copy(lse[head, first:end], shift)
            exponentiate(weights, shift)
            repack(d_out[head, first:end].T, panel)
            clear(d_logits)
            add_product(d_logits, v[:seen], panel)
            copy(delta[head, first:end], shift)
            for start in range(0, seen, block_size):
                tokens = slice(start, start + block_size)
                softmax_backward(weights[tokens], shift, scale, d_logits[tokens], sums)
                for r in range(count):
                    d_gates[first + r, start // block_size] += sums[r]
            repack(d_out[head, first:end], row_panels)
            add_product(d_v[:seen], weights[:, :count], row_panels)
            repack(q[head, first:end], row_panels)
            add_product(d_k[:seen], d_logits[:, :count], row_panels)
            add_product(d_q[head, first:end], d_logits.T[:count], k_panels)


def forward(q: Tensor, k: Tensor, v: Tensor, gates: Tensor, block_size: int) -> tuple[Tensor, Tensor]:
    """The output and its log-sum-exp."""
    out = gates.new_zeros(q.shape)
    lse = gates.new_empty(q.shape[:3])
    no_peaks = gates.new_empty(len(q), 0, 0)
    run_forward(q, k, v, gates, block_size, out, lse, no_peaks)
    return out, lse


def peaks(q: Tensor, k: Tensor, gates: Tensor, block_size: int) -> Tensor:
    """The largest attention weight in each block, over a group's heads, in the shape of `gates`."""
    no_values = k[:, :, :0]
    no_output = gates.new_empty(*q.shape[:3], 0)
    found = gates.new_zeros(gates.shape)
    run_forward(q, k, no_values, gates, block_size, no_output, gates.new_empty(q.shape[:3]), found)
    return found


def run_forward(q: Tensor, k: Tensor, v: Tensor, gates: Tensor, block_size: int, *outputs: Tensor) -> None:
    inputs, scale = prepare(q, k, v, gates)

    def work(unit: int, part: int, parts: int) -> None:
        unit_inputs = [array[unit] for array in inputs]
        forward_part(part, parts, *unit_inputs, block_size, scale, *(each[unit].numpy() for each in outputs))

    threads.share(work, len(q), parts_for(q))


def backward(
    q: Tensor, k: Tensor, v: Tensor, gates: Tensor, block_size: int, out: Tensor, lse: Tensor, d_out: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of q, k, v and the log-gates."""

    def run_part(unit: int, part: int, parts: int, inputs: list[Array], scale: float, *rest: Array) -> None:
        backward_part(part, parts, *inputs, block_size, scale, *rest)

    return run_backward(run_part, parts_for(q), q, k, v, gates, out, lse, d_out)


def parts_for(q: Tensor) -> int:
    return threads.parts(len(q), most=-(-q.shape[2] // PANEL))
