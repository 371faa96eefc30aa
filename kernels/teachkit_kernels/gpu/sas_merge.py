"""The kernels that join each query's parts, which sas_blocks.py wrote. One program takes all the heads of one query.

Gated attention is a softmax, over the selected blocks, of (the block's log-sum-exp + log g), applied to the blocks'
own outputs. A slot whose log-gate is -∞ is empty or closed, and its parts are not read.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from teachkit_kernels.gpu.sas_blocks import Sizes, store_rows

UNROLL = tl.constexpr(11)  # parts that are fetched together; the paper's 32 blocks and the query's own take 3 turns


@triton.jit
def rows_of(query: tensor, head: tensor, sizes: Sizes, GROUP: constexpr) -> tensor:
    """The rows of q for a query that is counted through all units."""
    return (query // sizes.queries * GROUP + head) * sizes.queries + query % sizes.queries


@triton.jit
def heads_to_read(log_gate: tensor, head: tensor, GROUP: constexpr) -> tensor:
    """All the heads of the group, or none if the slot is empty or closed."""
    return head < tl.where(log_gate == -float("inf"), 0, GROUP)


@triton.jit
def load_part(parts: tensor, place: tensor, is_read: tensor, DIM: constexpr, WIDTH: constexpr) -> tensor:
    d = tl.arange(0, WIDTH)[None, :]
    return tl.load(parts + place[:, None] * DIM + d, is_read[:, None] & (d < DIM), 0).to(tl.float32)


@triton.jit(do_not_specialize=["first_query"])
def gated_merge_kernel(
    parts: tensor,
    part_lse: tensor,
    log_gates: tensor,
    out: tensor,
    lse: tensor,
    first_query: tensor,
    sizes: Sizes,
    GROUP: constexpr,
    DIM: constexpr,
    TILES: constexpr,
    HEADS: constexpr,
    WIDTH: constexpr,
) -> None:
    """The output, and the log-sum-exp of all the gated logits."""
    query = first_query.to(tl.int64) + tl.program_id(0)
    head = tl.arange(0, HEADS)
    count = sizes.slots * TILES
    log_gates += query * sizes.slots

    # An online softmax over this query's blocks
    peak = tl.full([HEADS], -3e38, tl.float32)  # the highest log-mass so far
    total = tl.zeros([HEADS], tl.float32)  # the sum of the masses so far, divided by e^peak
    mixed = tl.zeros([HEADS, WIDTH], tl.float32)  # the blocks' outputs, weighted by those masses
    for part in tl.range(count, loop_unroll_factor=UNROLL):
        place = (tl.program_id(0) * count + part) * GROUP + head
        log_gate = tl.load(log_gates + part // TILES)
        is_read = heads_to_read(log_gate, head, GROUP)
        block_out = load_part(parts, place, is_read, DIM, WIDTH)
        block_lse = tl.load(part_lse + place, is_read, 0)
        log_mass = block_lse + log_gate  # the only place where the gate enters
        new_peak = tl.maximum(peak, log_mass)
        shrink = tl.exp(peak - new_peak)
        mass = tl.exp(log_mass - new_peak)
        total = total * shrink + mass
        mixed = mixed * shrink[:, None] + block_out * mass[:, None]
        peak = new_peak
    output = mixed / total[:, None]

    row = rows_of(query, head, sizes, GROUP)
    store_rows(out, row, output, head < GROUP, DIM)
    tl.store(lse + row, peak + tl.log(total), head < GROUP)


@triton.jit(do_not_specialize=["first_query"])
def sum_kernel(
    parts: tensor,
    log_gates: tensor,
    d_q: tensor,
    first_query: tensor,
    sizes: Sizes,
    GROUP: constexpr,
    DIM: constexpr,
    TILES: constexpr,
    HEADS: constexpr,
    WIDTH: constexpr,
) -> None:
    """The gradient of q, which is the plain sum of its parts."""
    query = first_query.to(tl.int64) + tl.program_id(0)
    head = tl.arange(0, HEADS)
    count = sizes.slots * TILES
    log_gates += query * sizes.slots
    total = tl.zeros([HEADS, WIDTH], tl.float32)
    for part in tl.range(count, loop_unroll_factor=UNROLL):
        place = (tl.program_id(0) * count + part) * GROUP + head
        is_read = heads_to_read(tl.load(log_gates + part // TILES), head, GROUP)
        total += load_part(parts, place, is_read, DIM, WIDTH)
    store_rows(d_q, rows_of(query, head, sizes, GROUP), total, head < GROUP, DIM)
