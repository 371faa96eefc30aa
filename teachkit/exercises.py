"""Checks the lessons' exercises. A wrong answer is matched against the usual mistakes, and the message names it."""

import math
from collections.abc import Callable
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
import torch

from teachkit import checks, sab, sas


class Exercise(NamedTuple):
    cases: list[tuple[Any, ...]]
    right: Callable[..., Any]
    mistakes: list[tuple[Callable[..., Any], str]]


def share(x: torch.Tensor) -> torch.Tensor:
    return x / x.sum()


def best(scores: torch.Tensor, k: int) -> torch.Tensor:
    return scores >= scores.topk(k).values[-1]


def recall(ours: set[int], oracle: set[int]) -> float:
    return len(ours & oracle) / len(oracle)


def gradient_counts(n: int, k: int) -> tuple[int, int]:
    return 0 if k == 1 else k + 1, n


SCORES = [(torch.tensor([4.0, 3.0, 1.0, 0.5]), 2), (torch.tensor([0.5, 2.0, 5.0, 1.0, 3.5]), 3)]
EXERCISES = {
    "read_weights": Exercise(
        SCORES,
        sab.threshold_weights,
        [
            (
                lambda s, k: sab.threshold_weights(s, k - 1),
                "Your threshold is the k-th largest score, as in the released code. "
                "Algorithm 1 takes the next one down.",
            ),
            (
                lambda s, k: share(s * best(s, k)),
                "You kept the top k scores as they are. Subtract the threshold first.",
            ),
            (sab.top_k_softmax, "That is top-k softmax. SAB has no exponential."),
            (lambda s, k: (s - s.topk(k + 1).values[-1]).relu(), "Those are the excesses. Divide them by their sum."),
        ],
    ),
    "local_steps": Exercise(
        [(33, 5), (30, 5), (31, 5), (7, 1), (8, 3)],
        lambda step, k: (step - 1) % k + 1,
        [
            (
                lambda _, k: k,
                "That is the slides' sliding window. Our cuts are a fixed grid, so the count depends on the step.",
            ),
            (lambda step, k: step % k + 1, "That is the released code's grid, which cuts a step earlier."),
            (lambda step, k: step % k, "A step at the end of its window reaches all k_trunc steps, and you give it 0."),
        ],
    ),
    "first_memory": Exercise(
        [(1, 2), (4, 2), (7, 5), (10, 5)],
        lambda step, k: math.ceil(step / k) * k,
        [
            (lambda step, k: step // k * k, "That state was stored before the symbol arrived. Round up."),
            (lambda step, k: math.ceil(step / k), "That is the memory's number. Give the step at which it is stored."),
            (
                lambda step, k: step // k * k + k,
                "A state is stored after its own input, so a symbol at a stored step need not wait.",
            ),
        ],
    ),
    "tokens_read": Exercise(
        [(1000, 64, 3), (1024, 64, 3), (100, 64, 32), (4097, 16, 7)],
        lambda time, size, k: min(k, (time - 1) // size) * size + (time - 1) % size + 1,
        [
            (
                lambda time, size, k: min(k * size, time),
                "You left out the query's own block, which is read on top of the budget.",
            ),
            (lambda time, size, k: min((k + 1) * size, time), "The own block is read only up to the query."),
            (
                lambda time, size, k: k * size + (time - 1) % size + 1,
                "A short context has fewer than top_k blocks of history.",
            ),
        ],
    ),
    "memories_scored": Exercise(
        [(10, 2), (120, 2), (100, 7)],
        lambda time, k: sum(t // k for t in range(time)),
        [
            (
                lambda time, k: sum(t // k for t in range(1, time + 1)),
                "A step reads before it stores, so it never scores its own state.",
            ),
            (
                lambda time, k: sum(range(time // k)),
                "k_att is how often a state is written. Reading happens at every step.",
            ),
            (lambda time, k: time * (time // k), "Early steps have fewer memories than the last."),
        ],
    ),
    "selected_gates": Exercise(
        SCORES,
        lambda s, k: sas.log_gates(s).exp() * best(s, k),
        [
            (
                sab.top_k_softmax,
                "You normalised after Top-K. SAS normalises over all of the history first, "
                "which is how an unselected score gets gradient.",
            ),
            (lambda s, k: s.sigmoid() * best(s, k), "Those are sigmoid gates, which need not share a total."),
            (lambda s, _: s.softmax(0), "Those are all the gates. Set those outside the Top-K to 0."),
        ],
    ),
    "dropped_factor": Exercise(
        [(torch.tensor([0.0, 1.0]), 3.0), (torch.tensor([2.0, -1.0, 0.5]), 0.0)],
        lambda kept, z: math.exp(z) / kept.exp().sum(),
        [
            (
                lambda kept, z: math.exp(z) / (kept.exp().sum() + math.exp(z)),
                "That is a probability, and so below 1. The dropped token is not in the forward pass's sum.",
            ),
            (lambda kept, z: 0, "Its forward weight is 0, but the straight-through gradient is not."),
        ],
    ),
    "union_recall": Exercise(
        [([{1, 2}, {3, 4}], [{3, 1}, {1, 5}]), ([{0}, {1}, {2}], [{2}, {0}, {0}])],
        lambda ours, oracle: recall(set().union(*ours), set().union(*oracle)),
        [
            (
                lambda ours, oracle: mean(map(recall, ours, oracle)),
                "You compared layer by layer. Join the layers first: any of them may supply a block.",
            ),
            (
                lambda ours, oracle: recall(set().union(*oracle), set().union(*ours)),
                "You divided by our union, which is precision. Divide by the oracle's.",
            ),
        ],
    ),
    "merge": Exercise(
        [(1.0, 0.5, 3.0, 2.0), (-2.0, 3.0, 4.0, 1.0)],
        lambda a, lse_a, b, lse_b: a + (b - a) / (1 + math.exp(lse_a - lse_b)),
        [
            (
                lambda a, _, b, __: (a + b) / 2,
                "The two parts hold different amounts of attention, so a plain mean is wrong.",
            ),
            (lambda a, x, b, y: (a * x + b * y) / (x + y), "A log-sum-exp is a logarithm. Weigh by its exponential."),
            (
                lambda a, x, b, y: a * math.exp(x) + b * math.exp(y),
                "Each output is normalised within its part, and the sum needs normalising again.",
            ),
        ],
    ),
    "scores_trained": Exercise(
        [(10, 3), (6, 2), (8, 1)],
        gradient_counts,
        [
            (
                lambda _, k: (k, k),
                "Being read is not the same as being trained. Think of SAB's threshold, and of SAS's softmax.",
            ),
            (
                lambda n, k: (gradient_counts(n, k)[0], k),
                "In SAS the gates are a softmax over all of the history, so unselected scores get gradient too.",
            ),
            (lambda n, k: (k + 1, n), "Nearly. With k = 1, SAB's lone weight is constant."),
        ],
    ),
}


def verdict(answer: Callable[..., Any]) -> str:
    checks.one_of(EXERCISES, exercise=getattr(answer, "__name__", answer))
    exercise = EXERCISES[answer.__name__]

    def results(function: Callable[..., Any]) -> list[Any]:
        return [function(*(x.clone() if isinstance(x, torch.Tensor) else x for x in case)) for case in exercise.cases]

    def agree(ours: Any, theirs: Any) -> bool:
        ours, theirs = (np.asarray(each, dtype=float) for each in (ours, theirs))
        return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=1e-5)

    try:
        given = results(answer)
        if any(each is None or each is ... for each in given):
            return "Not done yet."
        for function, message in [(exercise.right, "Right."), *exercise.mistakes]:
            if all(map(agree, given, results(function))):
                return message
    except Exception as error:  # so that Run All goes on to the rest of the lesson
        return f"That raised {type(error).__name__}: {error}"
    case, ours, right = next(
        each for each in zip(exercise.cases, given, results(exercise.right), strict=True) if not agree(*each[1:])
    )
    return f"Not yet: for {case} you give {ours}, and it should be {right}."


def check(answer: Callable[..., Any]) -> None:
    """The function's name says which exercise it answers."""
    print(verdict(answer))
