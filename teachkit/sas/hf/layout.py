"""Where each row's tokens lie in a padded batch. Worked out once for a forward pass, and shared by its layers."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from teachkit.sas.selector import Rotary, inverse


class Layout:
    """Blocks are counted from a row's first real token, so that a padded row reads what it would read alone."""

    def __init__(
        self, x: Tensor, past: int, mask: Tensor | None, position_ids: Tensor | None, rope: Callable[[Tensor], Rotary]
    ) -> None:
        batch, new = x.shape[:2]
        self.past, self.time, self.rope = past, past + new, rope
        starts, ends = real_tokens(mask, batch, self.time, x.device)
        self.starts: list[int] = starts.tolist()
        self.extents = torch.stack([starts, torch.full_like(starts, self.time)], 1)
        self.offsets = torch.zeros_like(starts)[:, None]  # a token's position, less its index
        if position_ids is not None:
            index = torch.arange(past, self.time, device=x.device)
            offsets = position_ids.to(x.device).expand(batch, -1) - index
            self.offsets = offsets.gather(1, (starts[:, None] - past).clamp(0, new - 1))
            if new > 1 and ((offsets != self.offsets) & (starts[:, None] <= index) & (index < ends[:, None])).any():
                raise ValueError("position_ids must rise by 1 along each row: packed sequences are not supported")
        self.tables = cache(self.make_tables)

    def groups(self) -> list[tuple[slice, int]]:
        """Rows that can be treated together, and their start."""
        if len(set(self.starts)) == 1:
            return [(slice(None), self.starts[0])] if self.starts[0] < self.time else []
        return [(slice(row, row + 1), start) for row, start in enumerate(self.starts) if start < self.time]

    def make_tables(self, lo: int, hi: int, like: torch.dtype, device: torch.device) -> tuple[Rotary, Rotary]:
        cos, sin = (each.to(device, like) for each in self.rope(self.offsets + torch.arange(lo, hi).to(self.offsets)))
        return (cos, sin), inverse((cos, sin))

    def rotary(self, rows: slice, lo: int, hi: int, like: Tensor) -> tuple[Rotary, Rotary]:
        """RoPE for the tokens from lo to hi, and its inverse."""
        (cos, sin), (back_cos, back_sin) = self.tables(lo, hi, like.dtype, like.device)
        return (cos[rows], sin[rows]), (back_cos[rows], back_sin[rows])


def real_tokens(mask: Tensor | None, batch: int, time: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each row's first real token, and the end of its last."""
    if mask is None:
        return torch.zeros(batch, dtype=torch.long, device=device), torch.full([batch], time, device=device)
    if not isinstance(mask, Tensor) or mask.shape != (batch, time):
        found = list(mask.shape) if isinstance(mask, Tensor) else type(mask).__name__
        raise ValueError(f"attention_mask must have shape [{batch}, {time}], with the cached tokens, got {found}")
    real = mask.to(device) != 0
    counts = real.sum(1)
    starts = torch.where(counts > 0, real.byte().argmax(1), time)
    if ((real[:, 1:] > real[:, :-1]).sum(1) + real[:, 0] > 1).any():
        raise ValueError("attention_mask has padding between real tokens. To generate, pad on the left.")
    return starts, starts + counts
