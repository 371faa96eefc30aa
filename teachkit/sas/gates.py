"""From block scores to a selection and to gates. `history` is how many blocks come before each query's own."""

import torch
from torch import Tensor


def select(scores: Tensor, history: Tensor, top_k: int, pinned: bool = False) -> Tensor:
    """The best top_k blocks of the history, [..., min(top_k, blocks)]; -1 where it is shorter than that."""
    index = torch.arange(scores.shape[-1], device=scores.device)
    scores = scores.detach().masked_fill(index >= history[..., None], -torch.inf)
    blocks = top_blocks(scores.masked_fill(index < pinned, torch.inf), top_k)
    return blocks.masked_fill(blocks >= history[..., None], -1)


def top_blocks(scores: Tensor, top_k: int) -> Tensor:
    """The indices of the top_k highest scores, in no set order. Ties go to the lower index."""
    blocks = scores.shape[-1]
    last = scores.topk(min(top_k, blocks)).values[..., -1:]
    standing = (scores > last).int() + (scores >= last).int()  # torch.topk alone breaks ties as it likes
    return (standing * blocks - torch.arange(blocks, device=scores.device)).topk(min(top_k, blocks)).indices


def gated_blocks(scores: Tensor, history: Tensor, pinned: bool = False) -> Tensor:
    """Which blocks have a gate: the history, less a pinned first block."""
    index = torch.arange(scores.shape[-1], device=scores.device)
    return (index < history[..., None]) & (index >= pinned)


def log_gates(scores: Tensor, gated: Tensor | None = None) -> Tensor:
    """log g = s - LSE(s) over all of the history, selected or not. Other blocks get log 1 = 0, whatever they score."""
    if gated is None:
        gated = torch.ones_like(scores, dtype=torch.bool)
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    lowest = torch.finfo(scores.dtype).min  # finite, so that a query with no history gives no NaN
    scores = torch.where(gated, scores.clamp(lowest / 4, -lowest / 4), lowest)
    return torch.where(gated, scores.log_softmax(-1), 0)


def of_blocks(by_block: Tensor, blocks: Tensor) -> Tensor:
    """The selected blocks' entries. An empty slot's is arbitrary."""
    return by_block.gather(-1, blocks.clamp(min=0))
