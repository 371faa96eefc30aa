"""The kernels that hold one block of keys, and go through the rows that chose it. A row is a query in one head.

They write one part for each row, and sas_merge.py joins a row's parts. A block that is too large for a program is cut
into tiles, and each tile then gives a part. Parts are [queries of this launch, slots, tiles, group, dim].
"""

import math
from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from teachkit_kernels.pairs import Inputs

LOG2_E = tl.constexpr(math.log2(math.e))  # the card computes 2^x, and e^x = 2^(x log₂ e)


class Sizes(NamedTuple):
    queries: int
    time: int
    slots: int
    spans: int  # of each unit
    blocks: int


class Chosen(NamedTuple):
    """One program's list: the pairs that chose its block, among one span of one unit's queries."""

    pairs: tensor
    rows: tensor  # how many: each pair counts once for each head
    unit: tensor


@triton.jit
def list_of(inputs: Inputs, first_span: tensor, sizes: Sizes, GROUP: constexpr) -> Chosen:
    number = first_span.to(tl.int64) * sizes.blocks + tl.program_id(0)
    begin = tl.load(inputs.bounds + 2 * number)
    end = tl.load(inputs.bounds + 2 * number + 1)
    unit = (first_span + tl.program_id(0) // sizes.blocks) // sizes.spans
    return Chosen(inputs.order + begin, (end - begin).to(tl.int32) * GROUP, unit.to(tl.int64))


@triton.jit
def key_tile(unit: tensor, sizes: Sizes, BLOCK: constexpr, TOKENS: constexpr) -> tuple[tensor, tensor]:
    """This program's tokens, and their rows of k and v.

    A spare lane gets a token that no query can see, and repeats the block's first row, so that no load needs a mask.
    """
    start = tl.program_id(0) % sizes.blocks * BLOCK
    within = tl.program_id(1) * TOKENS + tl.arange(0, TOKENS)
    token = tl.where(within < BLOCK, start + within, sizes.time)
    return token, unit * sizes.time + tl.where(token < sizes.time, token, start)


@triton.jit
def row_tile(
    chosen: Chosen, item: tensor, first_query: tensor, sizes: Sizes, GROUP: constexpr
) -> tuple[tensor, tensor, tensor, tensor]:
    """For these items of the list: the pair, the row of q, the query's position, and the place among the parts.

    An item past the end repeats the last pair, so that no load needs a mask.
    """
    pair = tl.load(chosen.pairs + tl.minimum(item, chosen.rows - 1) // GROUP)
    head = item % GROUP
    pair_in_launch = (pair - first_query.to(tl.int64) * sizes.slots).to(tl.int32)
    query = pair_in_launch // sizes.slots + (first_query - chosen.unit * sizes.queries).to(tl.int32)
    row = (chosen.unit.to(tl.int32) * GROUP + head) * sizes.queries + query  # 64 bits would spill registers
    place = (pair_in_launch * tl.num_programs(1) + tl.program_id(1)) * GROUP + head
    return pair, row, query + sizes.time - sizes.queries, place


@triton.jit
def load_rows(base: tensor, row: tensor, DIM: constexpr, WIDTH: constexpr) -> tensor:
    d = tl.arange(0, WIDTH)[None, :]
    return tl.load(base + row.to(tl.int64)[:, None] * DIM + d, d < DIM, 0)


@triton.jit
def store_rows(base: tensor, row: tensor, tile: tensor, is_real: tensor, DIM: constexpr) -> None:
    d = tl.arange(0, tile.shape[1])[None, :]
    offsets = row[:, None] * DIM + d  # summed before they become 64-bit pointers, which saves registers
    tl.store(base + offsets, tile, is_real[:, None] & (d < DIM))


@triton.jit
def add_to_keys(base: tensor, unit: tensor, token: tensor, tile: tensor, sizes: Sizes, DIM: constexpr) -> None:
    """The only atomic sum: each span of queries adds its share of a block's gradient."""
    d = tl.arange(0, tile.shape[1])[None, :]
    pointers = base + (unit * sizes.time + token)[:, None] * DIM + d
    tl.atomic_add(pointers, tile, (token < sizes.time)[:, None] & (d < DIM), sem="relaxed")


@triton.jit(do_not_specialize=["first_span", "first_query"])
def forward_kernel(
    inputs: Inputs,
    parts: tensor,
    part_lse: tensor,
    first_span: tensor,
    first_query: tensor,
    sizes: Sizes,
    GROUP: constexpr,
    BLOCK: constexpr,
    DIM: constexpr,
    ROWS: constexpr,
    TOKENS: constexpr,
    WIDTH: constexpr,
) -> None:
    """Ordinary attention over this block alone, and its log-sum-exp. No gate is needed yet."""
    chosen = list_of(inputs, first_span, sizes, GROUP)
    if chosen.rows == 0:
        return
    token, key_row = key_tile(chosen.unit, sizes, BLOCK, TOKENS)
    keys = load_rows(inputs.k, key_row, DIM, WIDTH)  # [TOKENS, WIDTH]
    values = load_rows(inputs.v, key_row, DIM, WIDTH)
    for first in range(0, chosen.rows, ROWS):
        item = first + tl.arange(0, ROWS)
        _, row, position, place = row_tile(chosen, item, first_query, sizes, GROUP)
        queries = load_rows(inputs.q, row, DIM, WIDTH)  # [ROWS, WIDTH]
        logits = tl.dot(queries, tl.trans(keys), input_precision="ieee") * (DIM**-0.5 * LOG2_E)
        logits = tl.where(token[None, :] <= position[:, None], logits, -float("inf"))
        peak = tl.maximum(tl.max(logits, 1), -1e38)  # finite, for a row that sees none of this tile
        weights = tl.exp2(logits - peak[:, None])
        total = tl.maximum(tl.sum(weights, 1), 1)
        tl.store(part_lse + place, (peak + tl.log2(total)) * (1 / LOG2_E), item < chosen.rows)
        part = tl.dot(weights.to(values.dtype), values, input_precision="ieee") * (1 / total)[:, None]
        store_rows(parts, place, part, item < chosen.rows, DIM)


@triton.jit
def delta_kernel(
    out: tensor, d_out: tensor, delta: tensor, rows: int, DIM: constexpr, WIDTH: constexpr, ROWS: constexpr
) -> None:
    """δ = do·o for each row."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    real_row = tl.minimum(row, rows - 1)
    o = load_rows(out, real_row, DIM, WIDTH).to(tl.float32)
    d_o = load_rows(d_out, real_row, DIM, WIDTH).to(tl.float32)
    tl.store(delta + row, tl.sum(o * d_o, 1), row < rows)


@triton.jit(do_not_specialize=["first_span", "first_query"])
def backward_kernel(
    inputs: Inputs,
    lse: tensor,
    delta: tensor,
    d_out: tensor,
    d_q_parts: tensor,
    d_gate_parts: tensor,
    d_k: tensor,
    d_v: tensor,
    first_span: tensor,
    first_query: tensor,
    sizes: Sizes,
    GROUP: constexpr,
    BLOCK: constexpr,
    DIM: constexpr,
    ROWS: constexpr,
    TOKENS: constexpr,
    WIDTH: constexpr,
) -> None:
    """With p the attention and δ = do·o: d logit = p (do·v - δ), and a gate's gradient is the sum over its block."""
    chosen = list_of(inputs, first_span, sizes, GROUP)
    if chosen.rows == 0:
        return
    token, key_row = key_tile(chosen.unit, sizes, BLOCK, TOKENS)
    keys = load_rows(inputs.k, key_row, DIM, WIDTH)  # [TOKENS, WIDTH]
    values = load_rows(inputs.v, key_row, DIM, WIDTH)
    d_keys = tl.zeros([TOKENS, WIDTH], tl.float32)
    d_values = tl.zeros([TOKENS, WIDTH], tl.float32)
    for first in range(0, chosen.rows, ROWS):
        item = first + tl.arange(0, ROWS)
        is_real = item < chosen.rows
        pair, row, position, place = row_tile(chosen, item, first_query, sizes, GROUP)
        queries = load_rows(inputs.q, row, DIM, WIDTH)  # [ROWS, WIDTH]
        d_o = load_rows(d_out, row, DIM, WIDTH)
        shift = (tl.load(inputs.log_gates + pair) - tl.load(lse + row)) * LOG2_E
        logits = tl.dot(queries, tl.trans(keys), input_precision="ieee") * (DIM**-0.5 * LOG2_E) + shift[:, None]
        visible = token[None, :] <= tl.where(is_real, position, -1)[:, None]
        weights = tl.exp2(tl.where(visible, logits, -float("inf")))  # [ROWS, TOKENS]
        d_values = tl.dot(tl.trans(weights.to(keys.dtype)), d_o, d_values, input_precision="ieee")
        d_weights = tl.dot(d_o, tl.trans(values), input_precision="ieee")
        d_logits = weights * (d_weights - tl.load(delta + row)[:, None])
        tl.store(d_gate_parts + place, tl.sum(d_logits, 1), is_real)
        d_products = d_logits.to(keys.dtype)  # the factor 1 / √dim comes after the products
        d_keys = tl.dot(tl.trans(d_products), queries, d_keys, input_precision="ieee")
        d_queries = tl.dot(d_products, keys, input_precision="ieee") * DIM**-0.5
        store_rows(d_q_parts, place, d_queries, is_real, DIM)
    add_to_keys(d_k, chosen.unit, token, d_keys * DIM**-0.5, sizes, DIM)
    add_to_keys(d_v, chosen.unit, token, d_values, sizes, DIM)
