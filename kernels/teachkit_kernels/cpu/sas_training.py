"""Attention over selected blocks, forward and backward, on the CPU.

Each block of keys gathers the rows (a query, in one head of the group) that chose it, PANEL rows at a time.
Rows lie along the SIMD lanes, so the softmax needs no sum across lanes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from teachkit_kernels.cpu import simd, threads
from teachkit_kernels.cpu.maths import (
    PANEL,
    Array,
    add_product,
    aligned,
    clear,
    copy,
    exp,
    helper,
    kernel,
    pack,
    repack,
)
from teachkit_kernels.cpu.simd import SQUARE
from teachkit_kernels.pairs import Inputs

NEGLIGIBLE = np.float32(-60)  # a smaller exponent counts as 0: denormal numbers are slow
ZERO = np.float32(0)


class Part(NamedTuple):
    """What one thread does at a time: some spans of queries, in one row's KV head."""

    q: Array  # [group * queries, dim]
    k: Array  # [time, dim], divided by √dim
    v: Array  # [time, dim]
    gates: Array  # [queries, slots, width]: a block has `width` gates, each for an equal share of its tokens
    order: Array  # as in `Inputs`
    lists: Array  # [spans, blocks, 2]: where each block's rows begin and end. Each pair in `order` has `group` rows.
    block_size: int


@helper
def find_rows(part: Part, first: int, count: int, rows: Array, gate: Array) -> None:
    """Fills `rows` with each one's row of q, query and slot, and `gate`, [width, PANEL], with their log-gates."""
    queries, slots, width = part.gates.shape
    group = len(part.q) // queries
    pair, head = divmod(first, group)
    for r in range(count):  # the spare lanes keep what they held, and are never stored
        if r == 0 or head == 0:
            query, slot = divmod(np.uint64(part.order[pair]) % np.uint64(queries * slots), np.uint64(slots))
        rows[0, r] = head * queries + np.int64(query)
        rows[1, r] = query
        rows[2, r] = slot
        for share in range(width):
            gate[share, r] = part.gates[query, slot, share]
        head += 1
        if head == group:
            head = 0
            pair += 1


@helper
def gather(source: Array, rows: Array, as_rows: Array, as_columns: Array) -> None:
    """Packs these rows of `source` for `add_product`, and their transpose too."""
    dim = source.shape[1]
    for r in range(len(rows)):
        for p in range(dim // PANEL):
            simd.store(as_rows, (p, r, 0), simd.load(source, (rows[r], p * PANEL), PANEL))
        if dim % PANEL:
            copy(source[rows[r], dim - dim % PANEL :], as_rows[-1, r])
    for r in range(0, len(rows), SQUARE):
        for d in range(0, dim, SQUARE):
            simd.transpose(as_rows[d // PANEL], (r, d % PANEL), as_columns[0], (d, r))


@helper
def gated_logits(part: Part, start: int, q_panel: Array, queries: Array, gate: Array, logits: Array) -> None:
    """logits[token, row] = q·k / √dim + log g for the tokens from `start` on, and -∞ for a token after the query."""
    past = len(part.k) - len(part.gates)
    for j in range(len(logits)):
        simd.store(logits, (j, 0), simd.load(gate, (j * len(gate) // part.block_size, 0), PANEL))
        for r in range(len(queries)):
            if past + queries[r] >= start + j:
                break  # a list's queries are in order
            logits[j, r] = -np.inf
    add_product(logits, part.k[start : start + len(logits)], q_panel)


@helper
def exponentiate(logits: Array, shift: Array) -> None:
    for j in range(len(logits)):
        for r in range(len(shift)):  # not PANEL: LLVM unrolls a short loop of known length, and leaves it scalar
            x = logits[j, r] - shift[r]
            logits[j, r] = ZERO if x < NEGLIGIBLE else exp(x)


@helper
def softmax_terms(logits: Array, peak: Array, total: Array) -> None:
    """Raises `peak` to each row's highest logit. The logits become e^(logit - peak), and `total` their sum."""
    for j in range(len(logits)):
        for r in range(len(peak)):
            peak[r] = logits[j, r] if logits[j, r] > peak[r] else peak[r]
    exponentiate(logits, peak)
    sums = simd.zeros(total, PANEL)
    for j in range(len(logits)):
        sums += simd.load(logits, (j, 0), PANEL)
    simd.store(total, (0,), sums)


@helper
def softmax_backward(weights: Array, delta: Array, gradients: Array, d_gate: Array) -> None:
    """Turns the gradients of one gate's weights into those of their logits, and fills `d_gate`.

    With p the attention and δ = do·o: d logit = p (do·v - δ), and a gate's gradient is the sum over its tokens.
    """
    sums = simd.zeros(d_gate, PANEL)
    for j in range(len(weights)):
        excess = simd.load(gradients, (j, 0), PANEL) - simd.load(delta, (0,), PANEL)
        d_logit = simd.load(weights, (j, 0), PANEL) * excess
        sums += d_logit
        simd.store(gradients, (j, 0), d_logit)
    simd.store(d_gate, (0,), sums)


@kernel
def forward_part(part: Part, out: Array, peak: Array, total: Array) -> None:
    """The online softmax: each row keeps its highest logit so far, and sums that are relative to it."""
    q, k, v, gates, _, lists, block_size = part
    rows = np.zeros((3, PANEL), np.uint32)
    gate = aligned((gates.shape[2], PANEL), q)
    shift = aligned((PANEL,), q)
    sums = aligned((PANEL,), q)
    shrink = aligned((PANEL,), q)
    tile = aligned((block_size, PANEL), q)
    q_rows = pack(aligned((PANEL, q.shape[1]), q))
    q_panel = aligned((1, len(q_rows) * PANEL, PANEL), q)
    v_panels = pack(v[:block_size])
    for span in lists:
        for block in range(len(span) - 1, -1, -1):  # so a row meets its own block first, and its peak is finite
            start = block * block_size
            begin, end = span[block, 0], span[block, 1]
            weights = tile[: len(k) - start]
            if begin < end:
                repack(v[start : start + block_size], v_panels)
            for first in range(begin, end, PANEL):
                count = min(PANEL, end - first)
                find_rows(part, first, count, rows, gate)
                places = rows[0, :count]
                gather(q, places, q_rows, q_panel)
                gated_logits(part, start, q_panel, rows[1, :count], gate, weights)
                for r in range(count):
                    shift[r] = shrink[r] = peak[places[r]]
                softmax_terms(weights, shift, sums)
                for r in range(len(shrink)):
                    shrink[r] = exp(shrink[r] - shift[r])
                for r in range(count):
                    row = places[r]
                    peak[row] = shift[r]
                    total[row] = total[row] * shrink[r] + sums[r]
                    if shrink[r] != 1:
                        for d in range(out.shape[1]):
                            out[row, d] *= shrink[r]
                add_product(out, weights.T[:count], v_panels, places)


@kernel
def backward_part(
    part: Part, lse: Array, delta: Array, d_out: Array, d_q: Array, d_k: Array, d_v: Array, d_gates: Array
) -> None:
    """The attention weights are made again, from the log-sum-exp."""
    q, k, v, gates, _, lists, block_size = part
    rows = np.zeros((3, PANEL), np.uint32)
    gate = aligned((gates.shape[2], PANEL), q)
    shift = aligned((PANEL,), q)
    deltas = aligned((PANEL,), q)
    sums = aligned((PANEL,), q)
    tile = aligned((block_size, PANEL), q)
    d_tile = aligned((block_size, PANEL), q)
    k_panels = pack(k[:block_size])
    q_rows = pack(aligned((PANEL, q.shape[1]), q))
    d_out_rows = aligned(q_rows.shape, q)
    panel = aligned((1, len(q_rows) * PANEL, PANEL), q)
    gated_tokens = block_size // len(gate)
    for span in lists:
        for block in range(len(span)):
            start = block * block_size
            begin, end = span[block, 0], span[block, 1]
            tokens = slice(start, start + block_size)
            weights = tile[: len(k) - start]
            d_logits = d_tile[: len(k) - start]
            if begin < end:
                repack(k[tokens], k_panels)
            for first in range(begin, end, PANEL):
                count = min(PANEL, end - first)
                find_rows(part, first, count, rows, gate)
                places = rows[0, :count]
                gather(q, places, q_rows, panel)
                gated_logits(part, start, panel, rows[1, :count], gate, weights)
                for r in range(count):
                    shift[r] = lse[places[r]]
                    deltas[r] = delta[places[r]]
                exponentiate(weights, shift)
                gather(d_out, places, d_out_rows, panel)
                clear(d_logits)
                add_product(d_logits, v[tokens], panel)
                for share in range(len(gate)):
                    gated = slice(share * gated_tokens, (share + 1) * gated_tokens)
                    softmax_backward(weights[gated], deltas, d_logits[gated], sums)
                    for r in range(count):
                        d_gates[rows[1, r], rows[2, r] * len(gate) + share] += sums[r]
                add_product(d_v[tokens], weights[:, :count], d_out_rows)
                add_product(d_k[tokens], d_logits[:, :count], q_rows)
                add_product(d_q, d_logits.T[:count], k_panels, places)


def span(q: Tensor, blocks: int, slots: int, block_size: int) -> int:
    """As many queries as the L2 cache holds, or more if a block's list would not fill the lanes."""
    _, group, _, dim = q.shape
    return max(2**17 // (group * dim), 2 * PANEL * blocks // (slots * group), 1)


def over_parts(work: Any, inputs: Inputs, by_row: list[Tensor], by_part: list[Tensor]) -> None:
    """Runs the kernel `work` on every part of every unit.

    `by_row` are [units, group, queries, ...]. `by_part` are [units, parts, ...], for sums that the parts would share.
    """
    units, group, queries, dim = inputs.q.shape
    q, k, v, gates = (each.detach().to(inputs.log_gates.dtype).numpy() for each in inputs[:4])
    gates = gates.reshape(units, queries, len(inputs.order) // (units * queries), -1)
    lists = inputs.bounds.numpy() * group
    k = k * dim**-0.5
    order = inputs.order.numpy()
    rows = [each.flatten(1, 2).numpy() for each in by_row]  # here, since autograd is on in the other threads
    sums = [each.numpy() for each in by_part]
    parts = threads.parts(units, inputs.bounds.shape[1])

    def run(lo: int, hi: int) -> None:
        for item in range(lo, hi):
            unit, number = divmod(item, parts)
            its_lists = np.ascontiguousarray(lists[unit, number::parts])
            given = (q[unit].reshape(-1, dim), k[unit], v[unit], gates[unit], order, its_lists)
            shares = [each[unit, number] for each in sums]
            work(Part(*given, inputs.block_size), *(each[unit] for each in rows), *shares)

    threads.split(run, units * parts)


def forward(inputs: Inputs) -> tuple[Tensor, Tensor]:
    """The output and its log-sum-exp."""
    out = inputs.log_gates.new_zeros(inputs.q.shape)
    peak = out.new_full(out.shape[:3], -math.inf)
    total = torch.zeros_like(peak)
    over_parts(forward_part, inputs, [out, peak, total], [])
    return out.div_(total[..., None]), peak + total.log()


def backward(inputs: Inputs, out: Tensor, lse: Tensor, d_out: Tensor) -> tuple[Tensor, ...]:
    """The gradients of q, k, v and the log-gates."""
    q, k, _, log_gates, *_ = inputs
    parts = threads.parts(len(q), inputs.bounds.shape[1])
    d_out = d_out.to(lse.dtype)
    d_q = torch.zeros_like(d_out)
    d_k = lse.new_zeros(len(k), parts, *k.shape[1:])
    d_v = torch.zeros_like(d_k)
    d_gates = torch.zeros_like(log_gates)
    shared = d_gates[:, None].expand(-1, parts, -1, -1)  # each part has its own queries
    over_parts(backward_part, inputs, [lse, (out * d_out).sum(-1), d_out, d_q], [d_k, d_v, shared])
    return d_q, d_k.sum(1).mul_(k.shape[2] ** -0.5), d_v.sum(1), d_gates
