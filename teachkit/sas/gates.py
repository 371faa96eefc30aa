"""From block scores to gates and to a selection."""

import torch
from torch import Tensor


def log_gates(scores: Tensor, history: Tensor | None = None) -> Tensor:
    """log g = s - LSE(s) over all of the history, selected or not. Other blocks get log 1 = 0, whatever they score."""
    if history is None:
        history = torch.ones_like(scores, dtype=torch.bool)
    lowest = torch.finfo(scores.dtype).min  # finite, so that a query with no history gives no NaN
    scores = torch.where(history, scores.clamp(lowest / 2, -lowest / 2), lowest)
    return torch.where(history, scores.log_softmax(-1), 0)


def top_blocks(scores: Tensor, top_k: int) -> Tensor:
    """The indices of the top_k highest scores, [..., min(top_k, blocks)]. Ties go to the lower index."""
    blocks = scores.shape[-1]
    last = scores.topk(min(top_k, blocks)).values[..., -1:]
    standing = (scores > last).int() + (scores >= last).int()  # torch.topk alone breaks ties as it likes
    return (standing * blocks - torch.arange(blocks, device=scores.device)).topk(min(top_k, blocks)).indices
