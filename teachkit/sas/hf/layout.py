"""Where each row's tokens lie in a padded batch. It is worked out once for a forward pass, and the layers share it.

Blocks are counted from a row's first real token, so that a padded row reads what it would read alone.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from teachkit.sas.hf import backbone
from teachkit.sas.selector import Rotary, inverse


class Layout:
    """The rows' extents and positions, as tensors alone: nothing here waits for a GPU."""

    def __init__(self, decoder: Any, starts: Tensor, past: int | Tensor, new: int, position_ids: Tensor | None) -> None:
        self.decoder = decoder
        self.new_tokens = past + torch.arange(new, device=starts.device)[None]  # their indices in the cache, [1, new]
        ends = (self.new_tokens[:, -1] + 1).expand_as(starts)
        self.extents = torch.stack([starts, ends], 1)  # [batch, 2]
        self.offsets = torch.zeros_like(starts)[:, None]  # a token's position less its index, [batch, 1]
        if position_ids is not None:
            offsets = position_ids.to(starts.device).expand(len(starts), -1) - self.new_tokens
            first_real = (starts[:, None] - past).clamp(0, new - 1)
            self.offsets = offsets.gather(1, first_real)
        self.tables: dict[Hashable, tuple[Rotary, Rotary]] = {}

    def rotary(self, name: Hashable, tokens: Tensor) -> tuple[Rotary, Rotary]:
        """RoPE for the tokens with these indices, and its inverse. Later layers find the tables under `name`."""
        if name not in self.tables:
            rotary = backbone.rope(self.decoder, self.offsets + tokens)
            self.tables[name] = (rotary, inverse(rotary))
        return self.tables[name]


@dataclass(frozen=True)
class Rows:
    """The rows' extents as plain numbers, which a loop or a slice can use."""

    starts: tuple[int, ...]
    past: int  # the tokens in the cache before this pass
    time: int  # and after it

    def groups(self) -> list[tuple[slice, int]]:
        """Rows that can be treated together, and their start. Rows that hold only padding are left out."""
        if len(set(self.starts)) == 1:
            groups = [(slice(None), self.starts[0])]
        else:
            groups = [(slice(row, row + 1), start) for row, start in enumerate(self.starts)]
        return [(rows, start) for rows, start in groups if start < self.time]

    def histories(self, time: int, block_size: int) -> tuple[int, ...]:
        """How many blocks come before the block of token `time - 1`, in each row."""
        return tuple(max(time - 1 - start, 0) // block_size for start in self.starts)


def real_tokens(mask: object, batch: int, time: int, device: torch.device) -> Tensor | None:
    """Whether each token is real and not padding, [batch, time], or None if there is no mask."""
    if mask is None:
        return None
    if not isinstance(mask, Tensor) or mask.shape != (batch, time):
        found = list(mask.shape) if isinstance(mask, Tensor) else type(mask).__name__
        raise ValueError(f"attention_mask must have shape [{batch}, {time}], with the cached tokens, got {found}")
    real = mask.to(device) != 0
    runs = real[:, 0] + (real[:, 1:] > real[:, :-1]).sum(1)
    if (runs > 1).any():
        raise ValueError("attention_mask has padding between real tokens. To generate, pad on the left.")
    return real


def starts_of(real: Tensor | None, batch: int, device: torch.device) -> Tensor:
    """The index of each row's first real token. A row that has none starts at its end."""
    if real is None:
        return torch.zeros(batch, dtype=torch.long, device=device)
    return real.byte().argmax(1).where(real.any(1), real.shape[1])


def check_positions(layout: Layout, position_ids: Tensor, real: Tensor | None) -> None:
    wrong = position_ids.to(layout.offsets.device) != layout.offsets + layout.new_tokens
    if real is not None:
        wrong &= real[:, -wrong.shape[1] :]
    if wrong.any():
        raise ValueError("position_ids must rise by 1 along each row: packed sequences are not supported")
