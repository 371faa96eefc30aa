"""A selection turned inside out: for each block of keys, the queries that chose it.

Neighbouring queries choose different blocks, so a kernel that walks tiles of queries visits nearly every block.
One that walks these lists does work in proportion to what was selected, with full matrix products.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Inputs(NamedTuple):
    """What the training kernels read, all contiguous. A pair is a place in [units, queries, slots]."""

    q: Tensor  # [units, group, queries, dim], where a unit is one row's KV head
    k: Tensor  # [units, time, dim]
    v: Tensor
    log_gates: Tensor  # [units, queries, slots], with -∞ in an empty slot
    order: Tensor  # the pairs, sorted by unit, then by span of queries, then by block
    bounds: Tensor  # [units, spans, blocks, 2]: where each list begins and ends in `order`
    block_size: int


def invert(selection: Tensor, blocks: int, span: int) -> tuple[Tensor, Tensor]:
    """`order` and `bounds`. A slot that holds -1 is in no list. Lists are cut every `span` queries."""
    units, queries, _ = selection.shape
    spans = -(-queries // span)
    device = selection.device
    unit = torch.arange(units, device=device)[:, None]
    span_of_query = torch.arange(queries, device=device) // span
    first_list = ((unit * spans + span_of_query) * blocks).int()  # [units, queries]
    lists = units * spans * blocks
    list_of_pair = (first_list[..., None] + selection.int()).masked_fill_(selection < 0, lists)
    in_order, order = list_of_pair.flatten().sort(stable=True)
    bounds = torch.searchsorted(in_order, torch.arange(lists + 1, dtype=in_order.dtype, device=device))
    return order, torch.stack([bounds[:-1], bounds[1:]], 1).view(units, spans, blocks, 2)
