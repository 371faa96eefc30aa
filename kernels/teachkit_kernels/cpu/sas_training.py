"""Attention over selected blocks, forward and backward, on the CPU.

Each block of keys gathers the rows (a query, in one head of the group) that chose it, PANEL rows at a time.
Rows lie along the SIMD lanes, so the softmax needs no sum across lanes.
"""

import math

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


@helper
def find_rows(
    order: Array, first: int, count: int, gates: Array, group: int, lead: int, rows: Array, gate: Array
) -> None:
    """rows[:, r] is the head, the query, the slot, and the query's position counted from the block's start."""
    queries, slots = gates.shape
    pair, head = divmod(first, group)
    query, slot = divmod(order[pair] % (queries * slots), slots)
    for r in range(PANEL):
        if 0 < r < count:  # spare lanes repeat the last row, and are never stored
            head += 1
        if head == group:
            head = 0
            pair += 1
            query, slot = divmod(order[pair] % (queries * slots), slots)
        rows[0, r] = head
        rows[1, r] = query
        rows[2, r] = slot
        rows[3, r] = query + lead
        gate[r] = gates[query, slot]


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
def forward_part(
    unit: int,
    part: int,
    parts: int,
    q: Array,
    k: Array,
    v: Array,
    gates: Array,
    pairs: Pairs,
    block_size: int,
    scale: float,
    out: Array,
    peak: Array,
    total: Array,
) -> None:
    """The online softmax: each row keeps its highest logit so far, and sums that are relative to it."""
    group, queries, dim = q.shape
    rows = np.zeros((4, PANEL), np.int32)
    gate = aligned((PANEL,), q)
    shift = aligned((PANEL,), q)
    sums = aligned((PANEL,), q)
    shrink = aligned((PANEL,), q)
    tile = aligned((block_size, PANEL), q)
    mixed = aligned((PANEL, dim), q)
    q_rows = pack(mixed)
    q_panel = aligned((1, len(q_rows) * PANEL, PANEL), q)
    v_panels = pack(v[:block_size])
    for span in range(part, pairs.spans, parts):
        for block in range(pairs.blocks - 1, -1, -1):  # so a row meets its own block first, and its peak is finite
            index = (unit * pairs.spans + span) * pairs.blocks + block
            start = block * block_size
            begin = pairs.bounds[index] * group
            end = pairs.bounds[index + 1] * group
            keys = k[start : start + block_size]
            weights = tile[: len(keys)]
            if begin < end:
                repack(v[start : start + block_size], v_panels)
            for first in range(begin, end, PANEL):
                count = min(PANEL, end - first)
                find_rows(pairs.order, first, count, gates, group, len(k) - queries - start, rows, gate)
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
                    for d in range(dim):
                        row[d] = row[d] * factor + mixed[r, d]


@kernel
def backward_part(
    unit: int,
    part: int,
    parts: int,
    q: Array,
    k: Array,
    v: Array,
    gates: Array,
    pairs: Pairs,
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
    """The attention weights are made again, from the log-sum-exp."""
    group, queries, dim = q.shape
    rows = np.zeros((4, PANEL), np.int32)
    gate = aligned((PANEL,), q)
    shift = aligned((PANEL,), q)
    sums = aligned((PANEL,), q)
    mixed = aligned((PANEL, dim), q)
    k_panels = pack(k[:block_size])
    tile = aligned((block_size, PANEL), q)
    d_tile = aligned((block_size, PANEL), q)
    q_rows = pack(mixed)
    d_out_rows = pack(mixed)
    panel = aligned((1, len(q_rows) * PANEL, PANEL), q)
    for span in range(part, pairs.spans, parts):
        for block in range(pairs.blocks):
            index = (unit * pairs.spans + span) * pairs.blocks + block
            start = block * block_size
            begin = pairs.bounds[index] * group
            end = pairs.bounds[index + 1] * group
            tokens = slice(start, start + block_size)
            keys = k[tokens]
            weights = tile[: len(keys)]
            d_logits = d_tile[: len(keys)]
            if begin < end:
                repack(keys, k_panels)
            for first in range(begin, end, PANEL):
                count = min(PANEL, end - first)
                find_rows(pairs.order, first, count, gates, group, len(k) - queries - start, rows, gate)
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
                    for d in range(dim):
                        row[d] += mixed[r, d]


def span(q: Tensor, blocks: int, slots: int, block_size: int) -> int:
    """As many queries as the L2 cache holds, or more if a block's list would not fill the lanes."""
    _, group, _, dim = q.shape
    return max(2**17 // (group * dim), 2 * PANEL * blocks // (slots * group), 1)


def prepare(q: Tensor, k: Tensor, v: Tensor, gates: Tensor) -> tuple[list[Array], float]:
    """The inputs as NumPy arrays, and 1 / √dim in their dtype."""
    arrays = [each.detach().to(gates.dtype).contiguous().numpy() for each in (q, k, v, gates)]
    return arrays, arrays[0].dtype.type(q.shape[3] ** -0.5)


def as_arrays(pairs: Pairs) -> Pairs:
    return pairs._replace(order=pairs.order.numpy(), bounds=pairs.bounds.numpy())  # type: ignore[arg-type]


def forward(q: Tensor, k: Tensor, v: Tensor, gates: Tensor, pairs: Pairs, block_size: int) -> tuple[Tensor, Tensor]:
    """q is [units, group, queries, dim]; k and v are [units, time, dim]. Returns the output and its log-sum-exp."""
    inputs, scale = prepare(q, k, v, gates)
    lists = as_arrays(pairs)
    out = gates.new_zeros(q.shape)
    peak = gates.new_full(q.shape[:3], -math.inf)
    total = gates.new_zeros(q.shape[:3])
    outputs = [each.numpy() for each in (out, peak, total)]

    def work(unit: int, part: int, parts: int) -> None:
        unit_inputs = [array[unit] for array in inputs]
        unit_outputs = [array[unit] for array in outputs]
        forward_part(unit, part, parts, *unit_inputs, lists, block_size, scale, *unit_outputs)

    threads.share(work, len(q), threads.parts(len(q), pairs.spans))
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
    inputs, scale = prepare(q, k, v, gates)
    lists = as_arrays(pairs)
    parts = threads.parts(len(q), pairs.spans)
    d_q = gates.new_zeros(q.shape)
    d_k = gates.new_zeros(parts, *k.shape)  # parts share keys, so each has its own sums
    d_v = gates.new_zeros(parts, *v.shape)
    d_gates = gates.new_zeros(gates.shape)
    delta = out.to(gates.dtype, copy=True).mul_(d_out).sum(-1)
    given = [each.to(gates.dtype).contiguous().numpy() for each in (lse, delta, d_out, d_q)]

    def work(unit: int, part: int, parts: int) -> None:
        sums = (each.numpy() for each in (d_k[part, unit], d_v[part, unit], d_gates[unit]))
        unit_inputs = [array[unit] for array in inputs]
        unit_given = [array[unit] for array in given]
        backward_part(unit, part, parts, *unit_inputs, lists, block_size, scale, *unit_given, *sums)

    threads.share(work, len(q), parts)
    return d_q, sum(d_k[1:], d_k[0]), sum(d_v[1:], d_v[0]), d_gates
