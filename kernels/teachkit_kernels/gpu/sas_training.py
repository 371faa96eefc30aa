"""Launches attention over selected blocks, forward and backward: first sas_blocks.py, then sas_merge.py.

The parts that pass between the two are `slots` times as large as q, so the spans of queries take turns in a workspace.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import triton
from torch import Tensor

from teachkit_kernels.gpu import card
from teachkit_kernels.gpu.card import largest_tile, padded, tile_tokens
from teachkit_kernels.gpu.sas_blocks import Sizes, backward_kernel, delta_kernel, forward_kernel
from teachkit_kernels.gpu.sas_merge import gated_merge_kernel, sum_kernel
from teachkit_kernels.pairs import Inputs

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


class Plan:
    """How one call is cut up into launches, and the sizes that its kernels are compiled for."""

    def __init__(self, inputs: Inputs) -> None:
        self.q = inputs.q
        self.block_size = inputs.block_size
        _, group, queries, dim = self.q.shape
        self.sizes = Sizes(queries, inputs.k.shape[1], inputs.log_gates.shape[2], *inputs.bounds.shape[1:3])
        tokens = tile_tokens(self.q, self.block_size)
        self.tiles = triton.cdiv(self.block_size, tokens)
        heads = triton.next_power_of_2(group)
        warps = min(max(heads * padded(dim) // 512, 1), 8)  # one was the fastest for 4 heads of 128 numbers
        shared = {"sizes": self.sizes, "GROUP": group, "DIM": dim, "WIDTH": padded(dim)}
        self.block_options = shared | {"BLOCK": self.block_size, "TOKENS": tokens}
        self.merge_options = shared | {"TILES": self.tiles, "HEADS": heads, "num_warps": warps}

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


def forward(inputs: Inputs) -> tuple[Tensor, Tensor]:
    """The output and its log-sum-exp. Nothing is summed atomically, so every run gives the same bits."""
    q, _, _, log_gates, *_ = inputs
    plan = Plan(inputs)
    settings, _ = launch_settings(q)
    turns = list(plan.turns())
    parts = plan.workspace(turns)
    out = q.new_empty(q.shape)
    lse = log_gates.new_empty(q.shape[:3])
    with torch.cuda.device_of(q):
        for turn in turns:
            forward_kernel[plan.block_grid(turn)](
                inputs, *parts, turn.first_span, turn.first_query, **plan.block_options, **settings
            )
            gated_merge_kernel[(turn.queries,)](*parts, log_gates, out, lse, turn.first_query, **plan.merge_options)
    return out, lse


def backward(inputs: Inputs, out: Tensor, lse: Tensor, d_out: Tensor) -> tuple[Tensor, ...]:
    """The gradients of q, k, v and the log-gates.

    The spans of a unit add to d_k and d_v in any order. For the same bits in every run, they go one at a time.
    """
    q, k, v, log_gates, *_ = inputs
    dim = q.shape[3]
    plan = Plan(inputs)
    _, settings = launch_settings(q)
    turns = list(plan.turns(one_span_each=torch.are_deterministic_algorithms_enabled() and plan.sizes.spans > 1))
    d_q_parts, d_gate_parts = plan.workspace(turns)
    d_q = q.new_empty(q.shape)
    d_k = log_gates.new_zeros(k.shape)
    d_v = log_gates.new_zeros(v.shape)
    d_gates = log_gates.new_empty(log_gates.shape)
    delta = torch.empty_like(lse)
    rows = delta.numel()
    tensors = (inputs, lse, delta, d_out, d_q_parts, d_gate_parts, d_k, d_v)
    with torch.cuda.device_of(q):
        delta_kernel[(triton.cdiv(rows, DELTA_ROWS),)](out, d_out, delta, rows, dim, padded(dim), DELTA_ROWS)
        for turn in turns:
            d_gate_parts.zero_()  # no program writes an empty slot
            backward_kernel[plan.block_grid(turn)](
                *tensors, turn.first_span, turn.first_query, **plan.block_options, **settings
            )
            sum_kernel[(turn.queries,)](d_q_parts, log_gates, d_q, turn.first_query, **plan.merge_options)
            d_gates_of_turn = d_gates.flatten(0, 1).narrow(0, turn.first_query, turn.queries)
            torch.sum(d_gate_parts[: turn.queries], -1, out=d_gates_of_turn)
    return d_q, d_k, d_v, d_gates
