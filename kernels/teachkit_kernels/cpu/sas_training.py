"""Attention over selected blocks, forward and backward, on the CPU.

Each block of keys gathers the rows (a query, in one head of the group) that chose it, PANEL rows at a time.
Rows lie along the SIMD lanes, so the softmax needs no sum across lanes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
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
from teachkit_kernels.pairs import Pairs

NEGLIGIBLE = np.float32(-60)  # a smaller exponent counts as 0: denormal numbers are slow
ZERO = np.float32(0)


class Part(NamedTuple):
    """What one thread does at a time: some spans of queries, in one row's KV head."""

    q: Array  # [group, queries, dim]
    k: Array  # [time, dim]
    v: Array  # [time, dim]
    gates: Array  # [queries, slots]
    order: Array  # as in `Pairs`
    lists: Array  # [spans, blocks, 2]: where each block's rows begin and end. Each pair in `order` has `group` rows.
    block_size: int
    scale: float  # 1 / √dim


@helper
def find_rows(part: Part, first: int, count: int, start: int, rows: Array, gate: Array) -> None:
    """rows[:, r] is the head, the query, the slot, and the query's position counted from the block's `start`."""
    group = len(part.q)
    queries, slots = part.gates.shape
    pair, head = divmod(first, group)
    query, slot = divmod(part.order[pair] % (queries * slots), slots)
    for r in range(PANEL):
        if 0 < r < count:  # spare lanes repeat the last row, and are never stored
            head += 1
        if head == group:
            head = 0
            pair += 1
            query, slot = divmod(part.order[pair] % (queries * slots), slots)
        rows[0, r] = head
        rows[1, r] = query
        rows[2, r] = slot
        rows[3, r] = query + len(part.k) - queries - start
        gate[r] = part.gates[query, slot]


@helper
def gather(source: Array, rows: Array, count: int, as_rows: Array, as_columns: Array) -> None:
    """Packs these rows of `source` for `add_product`, and their transpose too."""
    dim = source.shape[2]
    for r in range(count):
        head = rows[0, r]
        query = rows[1, r]
        for p in range(dim // PANEL):
            simd.store(as_rows, (p, r, 0), simd.load(source, (head, query, p * PANEL), PANEL))
        if dim % PANEL:
            copy(source[head, query, dim - dim % PANEL :], as_rows[-1, r])
    for r in range(0, count, SQUARE):
        for d in range(0, dim, SQUARE):
            simd.transpose(as_rows[d // PANEL], (r, d % PANEL), as_columns[0], (d, r))


@helper
def gated_logits(keys: Array, q_panel: Array, rows: Array, gate: Array, scale: float, logits: Array) -> None:
    """logits[token, row] = q·k / √dim + log g, and -∞ for a token after the query."""
    clear(logits)
    add_product(logits, keys, q_panel)
    hidden = -np.float32(np.inf)
    for j in range(len(keys)):
        for r in range(PANEL):
            logits[j, r] = logits[j, r] * scale + gate[r] if j <= rows[3, r] else hidden


@helper
def exponentiate(logits: Array, shift: Array) -> None:
    for j in range(len(logits)):
        for r in range(PANEL):
            x = logits[j, r] - shift[r]
            logits[j, r] = ZERO if x < NEGLIGIBLE else exp(x)


@helper
def softmax_terms(logits: Array, peak: Array, total: Array) -> None:
    """Raises `peak` to each row's highest logit. The logits become e^(logit - peak), and `total` their sum."""
    for j in range(len(logits)):
        for r in range(PANEL):
            peak[r] = logits[j, r] if logits[j, r] > peak[r] else peak[r]
    exponentiate(logits, peak)
    for r in range(PANEL):
        total[r] = 0
    for j in range(len(logits)):
        for r in range(PANEL):
            total[r] += logits[j, r]


@helper
def softmax_backward(weights: Array, delta: Array, scale: float, gradients: Array, d_gate: Array) -> None:
    """For one block: turns the gradients of the weights into those of the products q·k, and fills `d_gate`.

    With p the attention and δ = do·o: d logit = p (do·v - δ), and a gate's gradient is the sum over its block.
    """
    for r in range(PANEL):
        d_gate[r] = 0
    for j in range(len(weights)):
        for r in range(PANEL):
            d_logit = weights[j, r] * (gradients[j, r] - delta[r])
            d_gate[r] += d_logit
            gradients[j, r] = d_logit * scale


@kernel
def forward_part(part: Part, out: Array, peak: Array, total: Array) -> None:
    """The online softmax: each row keeps its highest logit so far, and sums that are relative to it."""
    q, k, v, _, _, lists, block_size, scale = part
    rows = np.zeros((4, PANEL), np.int32)
    gate = aligned((PANEL,), q)
    shift = aligned((PANEL,), q)
    sums = aligned((PANEL,), q)
    shrink = aligned((PANEL,), q)
    tile = aligned((block_size, PANEL), q)
    mixed = aligned((PANEL, q.shape[2]), q)
    q_rows = pack(mixed)
    q_panel = aligned((1, len(q_rows) * PANEL, PANEL), q)
    v_panels = pack(v[:block_size])
    for span in lists:
        for block in range(len(span) - 1, -1, -1):  # so a row meets its own block first, and its peak is finite
            start = block * block_size
            begin = span[block, 0]
            end = span[block, 1]
            keys = k[start : start + block_size]
            weights = tile[: len(keys)]
            if begin < end:
                repack(v[start : start + block_size], v_panels)
            for first in range(begin, end, PANEL):
                count = min(PANEL, end - first)
                find_rows(part, first, count, start, rows, gate)
                gather(q, rows, count, q_rows, q_panel)
                gated_logits(keys, q_panel, rows, gate, scale, weights)
                for r in range(PANEL):
                    shift[r] = shrink[r] = peak[rows[0, r], rows[1, r]]
                softmax_terms(weights, shift, sums)
                for r in range(PANEL):
                    shrink[r] = exp(shrink[r] - shift[r])
                clear(mixed[:count])
                add_product(mixed[:count], weights.T[:count], v_panels)
                for r in range(count):
                    head = rows[0, r]
                    query = rows[1, r]
                    factor = shrink[r]
                    row = out[head, query]
                    peak[head, query] = shift[r]
                    total[head, query] = total[head, query] * factor + sums[r]
                    for d in range(len(row)):
                        row[d] = row[d] * factor + mixed[r, d]


@kernel
def backward_part(
    part: Part, lse: Array, delta: Array, d_out: Array, d_q: Array, d_k: Array, d_v: Array, d_gates: Array
) -> None:
    """The attention weights are made again, from the log-sum-exp."""
    q, k, v, _, _, lists, block_size, scale = part
    rows = np.zeros((4, PANEL), np.int32)
    gate = aligned((PANEL,), q)
    shift = aligned((PANEL,), q)
    sums = aligned((PANEL,), q)
    mixed = aligned((PANEL, q.shape[2]), q)
    k_panels = pack(k[:block_size])
    tile = aligned((block_size, PANEL), q)
    d_tile = aligned((block_size, PANEL), q)
    q_rows = pack(mixed)
    d_out_rows = pack(mixed)
    panel = aligned((1, len(q_rows) * PANEL, PANEL), q)
    for span in lists:
        for block in range(len(span)):
            start = block * block_size
            begin = span[block, 0]
            end = span[block, 1]
            tokens = slice(start, start + block_size)
            keys = k[tokens]
            weights = tile[: len(keys)]
            d_logits = d_tile[: len(keys)]
            if begin < end:
                repack(keys, k_panels)
            for first in range(begin, end, PANEL):
                count = min(PANEL, end - first)
                find_rows(part, first, count, start, rows, gate)
                gather(q, rows, count, q_rows, panel)
                gated_logits(keys, panel, rows, gate, scale, weights)
                for r in range(PANEL):
                    shift[r] = lse[rows[0, r], rows[1, r]]
                exponentiate(weights, shift)
                gather(d_out, rows, count, d_out_rows, panel)
                clear(d_logits)
                add_product(d_logits, v[tokens], panel)
                for r in range(PANEL):
                    shift[r] = delta[rows[0, r], rows[1, r]]
                softmax_backward(weights, shift, scale, d_logits, sums)
                add_product(d_v[tokens], weights[:, :count], d_out_rows)
                add_product(d_k[tokens], d_logits[:, :count], q_rows)
                clear(mixed[:count])
                add_product(mixed[:count], d_logits.T[:count], k_panels)
                for r in range(count):
                    d_gates[rows[1, r], rows[2, r]] += sums[r]
                    row = d_q[rows[0, r], rows[1, r]]
                    for d in range(len(row)):
                        row[d] += mixed[r, d]


def span(q: Tensor, blocks: int, slots: int, block_size: int) -> int:
    """As many queries as the L2 cache holds, or more if a block's list would not fill the lanes."""
    _, group, _, dim = q.shape
    return max(2**17 // (group * dim), 2 * PANEL * blocks // (slots * group), 1)


def over_parts(work: Callable[[Part, int, int], None], inputs: list[Tensor], pairs: Pairs, block_size: int) -> None:
    """work(part, unit, number) for every part of every unit. `inputs` are q, k, v and the log-gates."""
    q, k, v, gates = (each.detach().to(inputs[3].dtype).contiguous().numpy() for each in inputs)
    units, group, _, dim = q.shape
    order = pairs.order.numpy()
    lists = (pairs.bounds * group).unfold(0, 2, 1).reshape(units, pairs.spans, pairs.blocks, 2).contiguous().numpy()
    scale = q.dtype.type(dim**-0.5)
    parts = threads.parts(units, pairs.spans)

    def run(lo: int, hi: int) -> None:
        for item in range(lo, hi):
            unit, number = divmod(item, parts)
            its_lists = np.ascontiguousarray(lists[unit, number::parts])
            work(Part(q[unit], k[unit], v[unit], gates[unit], order, its_lists, block_size, scale), unit, number)

    threads.split(run, units * parts)


def forward(q: Tensor, k: Tensor, v: Tensor, gates: Tensor, pairs: Pairs, block_size: int) -> tuple[Tensor, Tensor]:
    """q is [units, group, queries, dim]; k and v are [units, time, dim]. Returns the output and its log-sum-exp."""
    out = gates.new_zeros(q.shape)
    peak = gates.new_full(q.shape[:3], -math.inf)
    total = gates.new_zeros(q.shape[:3])
    outputs = [each.numpy() for each in (out, peak, total)]

    def work(part: Part, unit: int, _: int) -> None:
        forward_part(part, *(each[unit] for each in outputs))

    over_parts(work, [q, k, v, gates], pairs, block_size)
    return out.div_(total[..., None]), peak + total.log()


def backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gates: Tensor,
    pairs: Pairs,
    block_size: int,
    out: Tensor,
    lse: Tensor,
    d_out: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of q, k, v and the log-gates."""
    parts = threads.parts(len(q), pairs.spans)
    d_q = gates.new_zeros(q.shape)
    d_k = gates.new_zeros(parts, *k.shape)  # parts share keys, so each has its own sums
    d_v = gates.new_zeros(parts, *v.shape)
    d_gates = gates.new_zeros(gates.shape)
    delta = out.to(gates.dtype, copy=True).mul_(d_out).sum(-1)
    given = [each.to(gates.dtype).contiguous().numpy() for each in (lse, delta, d_out, d_q)]

    def work(part: Part, unit: int, number: int) -> None:
        sums = (each.numpy() for each in (d_k[number, unit], d_v[number, unit], d_gates[unit]))
        backward_part(part, *(each[unit] for each in given), *sums)

    over_parts(work, [q, k, v, gates], pairs, block_size)
    return d_q, sum(d_k[1:], d_k[0]), sum(d_v[1:], d_v[0]), d_gates
