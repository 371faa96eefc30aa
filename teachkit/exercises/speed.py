"""The short exercises of the lessons on SAS's speed."""

import math

import torch

from teachkit.exercises.exercise import Exercise, Mistake, slips


def best_speed_up(weights: float, cache: float, share: float, batch: int) -> float:
    dense = weights + batch * cache
    sparse = weights + batch * cache * share
    return dense / sparse


EXERCISES = {
    "best_speed_up": Exercise(
        best_speed_up,
        "one number",
        lambda random: (random.uniform(1, 20), random.uniform(1, 80), random.uniform(0.01, 0.5), random.randint(1, 8)),
        [(8.0, 8.0, 0.25, 1), (8.0, 8.0, 0.25, 4)],
        slips(
            best_speed_up,
            ("weights + ", "", "That is attention alone. The weights must be read too."),
            ("batch * ", "", "Each answer has a cache of its own, and all of them share one reading of the weights."),
            ("dense / sparse", "sparse / dense", "That is upside down. Divide the dense bytes by the sparse."),
        ),
    ),
    "merge": Exercise(
        lambda a, lse_a, b, lse_b: a + (b - a) * (lse_b - lse_a).sigmoid(),
        "one number",
        lambda random: tuple(2 * torch.randn(4)),
        [tuple(torch.tensor([4.0, math.log(3), 8.0, 0.0]))],
        [
            Mistake(lambda a, _, b, __: (a + b) / 2, "One block holds more attention, so a plain mean is wrong."),
            Mistake(lambda a, x, b, y: (a * x + b * y) / (x + y), "Weigh by the exponential of each log-sum-exp."),
            Mistake(lambda a, x, b, y: a * x.exp() + b * y.exp(), "Divide by the sum of the two exponentials."),
        ],
    ),
}
