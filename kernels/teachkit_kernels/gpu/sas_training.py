"""Launches attention over selected blocks, forward and backward: first sas_blocks.py, then sas_merge.py.

The parts that pass between the two are `slots` times as large as q, so the spans of queries take turns in a workspace.
q is [units, group, queries, dim]; k and v are [units, time, dim]; log_gates is [units, queries, slots].
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from teachkit_kernels.gpu import card
from teachkit_kernels.gpu.card import largest_tile, padded, tile_tokens
from teachkit_kernels.gpu.sas_blocks import Sizes, backward_kernel, delta_kernel, forward_kernel
from teachkit_kernels.gpu.sas_merge import gated_merge_kernel, sum_kernel
from teachkit_kernels.pairs import Pairs

WORKSPACE_BYTES = 1_200_000_000  # holds one KV head of Qwen3-4B at 32K tokens
LONGEST_SPAN = 4096  # every query may choose the same block, and this bounds that program's work
DELTA_ROWS = 32


class Turn(NamedTuple):
    """The spans that are in the workspace together. Spans and queries are counted through all units."""

    first_span: int
    spans: int
    first_query: int
    queries: int


def queries_that_fit(q: Tensor, slots: int, block_size: int) -> int:
    """How many queries' parts the workspace holds. Each part comes with one float32."""
    _, group, _, dim = q.shape
    parts = slots * triton.cdiv(block_size, tile_tokens(q, block_size)) * group
    return max(WORKSPACE_BYTES // (parts * (dim * q.itemsize + 4)), 1)


def span(q: Tensor, blocks: int, slots: int, block_size: int) -> int:
    return min(LONGEST_SPAN, queries_that_fit(q, slots, block_size))


def launch_settings(q: Tensor) -> tuple[dict[str, int], dict[str, int]]:
    """Those of the forward kernel and of the backward kernel. The first pair is tuned for an H100."""
    if card.card_of(q.device).capability == 90 and q.itemsize == 2 and q.shape[3] in (64, 128):
        return {"ROWS": 128, "num_warps": 4, "num_stages": 2}, {"ROWS": 128, "num_warps": 8, "num_stages": 1}
    rows = largest_tile(q)
    compact = {"num_warps": 8, "num_stages": 1, **card.all_registers(q)}
    return {"ROWS": rows, **compact}, {"ROWS": max(16, rows // 2), **compact}  # d_keys and d_values need registers too


@dataclass
class Plan:
    """How one call is cut up into launches."""

    q: Tensor
    sizes: Sizes
    block_size: int

    @property
    def tiles(self) -> int:
        return triton.cdiv(self.block_size, tile_tokens(self.q, self.block_size))

    def turns(self, one_span_each: bool = False) -> Iterator[Turn]:
        sizes = self.sizes
        length = min(span(self.q, sizes.blocks, sizes.slots, self.block_size), sizes.queries)
        together = 1 if one_span_each else queries_that_fit(self.q, sizes.slots, self.block_size) // length
        all_spans = len(self.q) * sizes.spans

        def first_query(span_number: int) -> int:
            unit, span_in_unit = divmod(span_number, sizes.spans)
            return unit * sizes.queries + span_in_unit * length

        for first in range(0, all_spans, together):
            end = min(first + together, all_spans)
            yield Turn(first, end - first, first_query(first), first_query(end) - first_query(first))

    def workspace(self, turns: list[Turn]) -> tuple[Tensor, Tensor]:
        """Room for the parts of any of these turns, and for the float32 that comes with each part."""
        _, group, _, dim = self.q.shape
        shape = (max(turn.queries for turn in turns), self.sizes.slots, self.tiles * group)
        return self.q.new_empty(*shape, dim), self.q.new_empty(shape, dtype=torch.float32)

    def block_grid(self, turn: Turn) -> tuple[int, int]:
        return turn.spans * self.sizes.blocks, self.tiles

    def block_options(self) -> dict[str, Any]:
        _, group, _, dim = self.q.shape
        tokens = tile_tokens(self.q, self.block_size)
        return {"GROUP": group, "BLOCK": self.block_size, "DIM": dim, "TOKENS": tokens, "WIDTH": padded(dim)}

    def merge_options(self) -> dict[str, Any]:
        """One warp was the fastest for 4 heads of 128 numbers. A larger group gets more."""
        _, group, _, dim = self.q.shape
        heads = triton.next_power_of_2(group)
        warps = min(max(heads * padded(dim) // 512, 1), 8)
        tile = {"HEADS": heads, "WIDTH": padded(dim)}
        return {"GROUP": group, "DIM": dim, "TILES": self.tiles, **tile, "num_warps": warps}


def plan_for(q: Tensor, k: Tensor, log_gates: Tensor, pairs: Pairs, block_size: int) -> Plan:
    return Plan(q, Sizes(q.shape[2], k.shape[1], log_gates.shape[2], pairs.spans, pairs.blocks), block_size)


def forward(q: Tensor, k: Tensor, v: Tensor, log_gates: Tensor, pairs: Pairs, block_size: int) -> tuple[Tensor, Tensor]:
    """The output and its log-sum-exp. Nothing is summed atomically, so every run gives the same bits."""
    q, k, v, log_gates = (each.contiguous() for each in (q, k, v, log_gates))
    plan = plan_for(q, k, log_gates, pairs, block_size)
    settings, _ = launch_settings(q)
    turns = list(plan.turns())
    parts, part_lse = plan.workspace(turns)
    out = q.new_empty(q.shape)
    lse = log_gates.new_empty(q.shape[:3])
    tensors = (q, k, v, pairs.order, pairs.bounds, parts, part_lse)
    with torch.cuda.device_of(q):
        for turn in turns:
            forward_kernel[plan.block_grid(turn)](
                *tensors, turn.first_span, turn.first_query, plan.sizes, **plan.block_options(), **settings
            )
            gated_merge_kernel[(turn.queries,)](
                parts, part_lse, log_gates, out, lse, turn.first_query, plan.sizes, **plan.merge_options()
            )
    return out, lse


def deltas(out: Tensor, d_out: Tensor) -> Tensor:
    """do·o for each row, [units, group, queries]."""
    dim = out.shape[3]
    delta = out.new_empty(out.shape[:3], dtype=torch.float32)
    grid = (triton.cdiv(delta.numel(), DELTA_ROWS),)
    with torch.cuda.device_of(out):
        delta_kernel[grid](out, d_out, delta, delta.numel(), dim, padded(dim), DELTA_ROWS)
    return delta


def backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    log_gates: Tensor,
    pairs: Pairs,
    block_size: int,
    out: Tensor,
    lse: Tensor,
    d_out: Tensor,
) -> tuple[Tensor, ...]:
    """The gradients of q, k, v and the log-gates.

    The spans of a unit add to d_k and d_v in any order. For the same bits in every run, they go one at a time.
    """
    q, k, v, log_gates, out, lse, d_out = (each.contiguous() for each in (q, k, v, log_gates, out, lse, d_out))
    plan = plan_for(q, k, log_gates, pairs, block_size)
    _, settings = launch_settings(q)
    turns = list(plan.turns(one_span_each=torch.are_deterministic_algorithms_enabled() and pairs.spans > 1))
    d_q_parts, d_gate_parts = plan.workspace(turns)
    d_q = q.new_empty(q.shape)
    d_k = log_gates.new_zeros(k.shape)
    d_v = log_gates.new_zeros(v.shape)
    d_gates = log_gates.new_empty(log_gates.shape)
    given = (q, k, v, log_gates, pairs.order, pairs.bounds, lse, deltas(out, d_out), d_out)
    tensors = (*given, d_q_parts, d_gate_parts, d_k, d_v)
    with torch.cuda.device_of(q):
        for turn in turns:
            d_gate_parts.zero_()  # no program writes an empty slot
            backward_kernel[plan.block_grid(turn)](
                *tensors, turn.first_span, turn.first_query, plan.sizes, **plan.block_options(), **settings
            )
            sum_kernel[(turn.queries,)](d_q_parts, log_gates, d_q, turn.first_query, plan.sizes, **plan.merge_options())
            d_gates_of_turn = d_gates.flatten(0, 1).narrow(0, turn.first_query, turn.queries)
            torch.sum(d_gate_parts[: turn.queries], -1, out=d_gates_of_turn)
    return d_q, d_k, d_v, d_gates
