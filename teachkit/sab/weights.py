"""From scores to read weights."""

import torch
from torch import Tensor

from teachkit import checks


def threshold_weights(scores: Tensor, k_top: int | None) -> Tensor:
    """Each memory's share of the score above the threshold: [..., memories] -> the same shape.

    The threshold τ is the (k_top + 1)-th largest score, and gradient flows through it. The paper leaves three cases
    open. Here, with k_top or fewer memories τ is the smallest score; when nothing stands above τ, nothing is read;
    and k_top=None is softmax.
    """
    check(scores, k_top)
    if k_top is None or scores.shape[-1] == 0:
        return scores.softmax(-1)
    return normalise((scores - threshold(scores, k_top).values).relu())


def floored_weights(scores: Tensor, k_top: int, floor: float) -> Tensor:
    """The threshold weights, with a backward pass that divides by the total excess plus `floor`."""
    weights = threshold_weights(scores, k_top)
    total = (scores - threshold(scores, k_top).values).relu().sum(-1, keepdim=True).detach()
    return weights.detach() + total / (total + floor) * (weights - weights.detach())


def threshold(scores: Tensor, k_top: int) -> torch.return_types.topk:
    """τ and the memory that sets it, each [..., 1]."""
    best = scores.topk(min(k_top + 1, scores.shape[-1]))
    return torch.return_types.topk((best.values[..., -1:], best.indices[..., -1:]))


def normalise(excess: Tensor) -> Tensor:
    total = excess.sum(-1, keepdim=True)
    return excess / torch.where(total == 0, 1, total)


def top_k_softmax(scores: Tensor, k_top: int) -> Tensor:
    """The usual way to be sparse, for comparison: softmax over the k_top best scores."""
    check(scores, k_top)
    best = scores.argsort(dim=-1, descending=True, stable=True)[..., :k_top]
    return torch.zeros_like(scores).scatter(-1, best, scores.gather(-1, best).softmax(-1))


def check(scores: Tensor, k_top: int | None) -> None:
    checks.at_least(1, k_top=k_top, or_none=True)
    if not isinstance(scores, Tensor) or not scores.is_floating_point() or scores.ndim == 0:
        raise ValueError(f"scores must be a floating-point tensor [..., memories], got {scores!r}")
