"""From scores to read weights."""

import torch
from torch import Tensor

from teachkit import checks


def threshold_weights(scores: Tensor, k_top: int | None) -> Tensor:
    """Each memory's share of the score above the threshold: [..., memories] -> the same shape."""
    check(scores, k_top)
    if k_top is None:
        return scores.softmax(-1)
    excess = (scores - threshold(scores, k_top)[0]).relu()
    return normalise(excess)


def threshold(scores: Tensor, k_top: int) -> tuple[Tensor, Tensor]:
    """The (k_top + 1)-th largest score, or the smallest if there are fewer, and its memory. Each is [..., 1]."""
    best = scores.topk(min(k_top + 1, scores.shape[-1]))
    return best.values[..., -1:], best.indices[..., -1:]


def normalise(excess: Tensor) -> Tensor:
    """Shares that sum to 1. Ours: when nothing stands above the threshold, all are 0, and nothing is read."""
    total = excess.sum(-1, keepdim=True)
    return excess / torch.where(total == 0, 1, total)


def floored_weights(scores: Tensor, k_top: int, floor: float) -> Tensor:
    """The threshold weights, with a gradient that stays small when scores nearly tie. Ours, not the paper's.

    The exact gradient divides by the total excess, which is almost 0 near a tie. This one divides by total + floor.
    """
    weights = threshold_weights(scores, k_top)
    excess = (scores - threshold(scores, k_top)[0]).relu()
    total = excess.sum(-1, keepdim=True).detach()
    zero_with_gradient = weights - weights.detach()
    return weights.detach() + total / (total + floor) * zero_with_gradient


def top_k_softmax(scores: Tensor, k_top: int | None) -> Tensor:
    """The usual way to be sparse, for comparison: softmax over the k_top best scores."""
    check(scores, k_top)
    best = scores.argsort(dim=-1, descending=True, stable=True)[..., :k_top]
    return torch.zeros_like(scores).scatter(-1, best, scores.gather(-1, best).softmax(-1))


def check(scores: Tensor, k_top: int | None) -> None:
    checks.at_least(1, k_top=k_top, or_none=True)
    if not isinstance(scores, Tensor) or not scores.is_floating_point() or scores.ndim == 0:
        raise ValueError(f"scores must be a floating-point tensor [..., memories], got {scores!r}")
