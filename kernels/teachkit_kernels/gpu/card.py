"""What the launches need to know about a card. A tensor on the CPU, in Triton's interpreter, counts as on an sm_86."""

from functools import cache
from typing import NamedTuple

import torch
import triton
from torch import Tensor


class Card(NamedTuple):
    capability: int | None  # NVIDIA's number, such as 90 for an H100. AMD's cards have none.
    shared_bytes: int  # that one program may use


@cache
def card_of(device: torch.device) -> Card:
    if device.type != "cuda":
        return Card(86, 99 * 1024)
    major, minor = torch.cuda.get_device_capability(device)
    properties = triton.runtime.driver.active.utils.get_device_properties(device.index)
    return Card(None if torch.version.hip else 10 * major + minor, properties["max_shared_mem"])


def all_registers(x: Tensor, most: int = 255) -> dict[str, int]:
    """Left to itself, NVIDIA's ptxas spills registers to fit two programs on an SM. ROCm has no such option."""
    return {"maxnreg": most} if card_of(x.device).capability else {}


def padded(size: int) -> int:
    return max(16, triton.next_power_of_2(size))


def largest_tile(q: Tensor) -> int:
    """How many keys, or rows of q, a tile may hold: 16 KB of them, or 8 KB on a card as small as a T4."""
    tile_bytes = 2**14 if card_of(q.device).shared_bytes >= 99 * 1024 else 2**13
    return max(16, min(64, tile_bytes // (padded(q.shape[3]) * q.itemsize)))


def tile_tokens(q: Tensor, block_size: int) -> int:
    return min(largest_tile(q), padded(block_size))
