"""From scores to read weights."""

from collections.abc import Callable
from functools import wraps
from typing import Protocol

import torch
from torch import Tensor

from teachkit import checks


class Rule(Protocol):
    def __call__(self, scores: Tensor, k_top: int | None) -> Tensor: ...


def checked(rule: Callable[[Tensor, int], Tensor]) -> Rule:
    """A weighting rule that refuses bad arguments, and takes k_top=None to mean softmax over all the memories."""

    @wraps(rule)
    def weigh(scores: Tensor, k_top: int | None) -> Tensor:
        checks.at_least(1, k_top=k_top, or_none=True)
        if not isinstance(scores, Tensor) or not scores.is_floating_point() or scores.ndim == 0:
            raise ValueError(f"scores must be a floating-point tensor [..., memories], got {scores!r}")
        return scores.softmax(-1) if k_top is None else rule(scores, k_top)

    return weigh


@checked
def threshold_weights(scores: Tensor, k_top: int) -> Tensor:
    """Each memory's share of the score above the threshold: [..., memories] -> the same shape."""
    best = scores.topk(min(k_top + 1, scores.shape[-1])).values
    threshold = best[..., -1:]  # the (k_top + 1)-th largest score, or the smallest if there are fewer
    excess = (scores - threshold).relu()
    return normalise(excess)


def normalise(excess: Tensor) -> Tensor:
    """Shares that sum to 1. Ours: when nothing stands above the threshold, all are 0, and nothing is read."""
    total = excess.sum(-1, keepdim=True)
    return excess / torch.where(total == 0, 1, total)


def floored_weights(scores: Tensor, k_top: int, floor: float) -> Tensor:
    """The threshold weights, with a gradient that stays small when scores nearly tie. Ours, not the paper's.

    The exact gradient divides by the total excess, which is almost 0 near a tie. This one divides by total + floor.
    """
    weights = threshold_weights(scores, k_top)
    excess = (scores - threshold(scores, k_top).values).relu()
    total = excess.sum(-1, keepdim=True).detach()
    zero_with_gradient = weights - weights.detach()
    return weights.detach() + total / (total + floor) * zero_with_gradient


def threshold(scores: Tensor, k_top: int) -> torch.return_types.topk:
    """The threshold and the memory that sets it, each [..., 1]."""
    best = scores.topk(min(k_top + 1, scores.shape[-1]))
    return torch.return_types.topk((best.values[..., -1:], best.indices[..., -1:]))


@checked
def top_k_softmax(scores: Tensor, k_top: int) -> Tensor:
    """The usual way to be sparse, for comparison: softmax over the k_top best scores."""
    best = scores.argsort(dim=-1, descending=True, stable=True)[..., :k_top]
    return torch.zeros_like(scores).scatter(-1, best, scores.gather(-1, best).softmax(-1))
