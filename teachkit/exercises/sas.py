"""The short exercises of the SAS lessons."""

from random import Random
from statistics import mean

import torch
from torch import Tensor

from teachkit import sab
from teachkit.exercises.judge import Case, Exercise, Mistake
from teachkit.exercises.sab import is_among_best, scores_and_count


def tokens_read(time: int, block_size: int, top_k: int) -> int:
    history, before_query = divmod(time - 1, block_size)
    return min(top_k, history) * block_size + before_query + 1


def pool(keys: Tensor, axis: int = 0) -> list[Tensor]:
    return [keys.amax(axis), keys.amin(axis), keys.mean(axis)]


def blocks_by_layer(random: Random) -> Case:
    layers = random.randint(2, 4)
    return tuple([set(random.sample(range(12), 2)) for _ in range(layers)] for _ in ("ours", "oracle"))


def recall(ours: set[int], oracle: set[int]) -> float:
    return len(ours & oracle) / len(oracle)


def union(layers: list[set[int]]) -> set[int]:
    return set().union(*layers)


def speed_up(weights: float, cache: float, share: float, batch: int) -> float:
    return (weights + batch * cache) / (weights + batch * cache * share)


def as_tensors(*numbers: float) -> Case:
    """Tensors with no axes, which both `torch.exp` and `math.exp` take."""
    return tuple(torch.tensor(numbers))


EXERCISES = {
    "tokens_read": Exercise(
        tokens_read,
        "a whole number",
        lambda random: (random.randint(1, 600), random.choice([4, 16, 64]), random.randint(1, 8)),
        [(30, 4, 2), (32, 4, 2), (10, 4, 3)],
        [
            Mistake(lambda _, size, k: k * size, "You left out the query's own block, which is read as well."),
            Mistake(
                lambda time, size, k: min(k * size, time), "You left out the query's own block, which is read as well."
            ),
            Mistake(lambda _, size, k: (k + 1) * size, "The own block is read only up to the query."),
            Mistake(lambda time, size, k: min((k + 1) * size, time), "The own block is read only up to the query."),
            Mistake(
                lambda time, size, k: k * size + (time - 1) % size + 1,
                "Nearly. An early query has fewer than top_k blocks of history.",
            ),
        ],
    ),
    "pool_keys": Exercise(
        lambda keys: torch.cat(pool(keys)),
        "one tensor of 3 × dim numbers",
        lambda random: (torch.randn(random.randint(2, 6), random.randint(2, 4)),),
        [(torch.tensor([[1.0, 0.0], [3.0, -2.0], [2.0, 5.0]]),)],
        [
            Mistake(
                lambda keys: torch.cat(pool(keys, axis=1)),
                "You pooled each key's own numbers. Pool over the block's tokens, which are axis 0.",
            ),
            Mistake(lambda keys: torch.stack(pool(keys)), "Join the three end to end, with torch.cat."),
            Mistake(
                lambda keys: torch.cat([keys.amin(0), keys.amax(0), keys.mean(0)]),
                "The order is maximum, minimum, mean.",
            ),
        ],
    ),
    "selected_gates": Exercise(
        lambda scores, top_k: scores.softmax(0) * is_among_best(scores, top_k),
        "a tensor with one gate for each score",
        scores_and_count,
        [(torch.tensor([1.5, 1.0, 0.5, 0.0]), 2)],
        [
            Mistake(
                sab.top_k_softmax,
                "You took the softmax after Top-K. SAS takes it over all the scores first, "
                "which is how a dropped block's score gets a gradient.",
            ),
            Mistake(
                lambda scores, k: scores.sigmoid() * is_among_best(scores, k),
                "Those are sigmoid gates, which do not share a total.",
            ),
            Mistake(lambda scores, _: scores.softmax(0), "Those are all the gates. Set the dropped blocks' to 0."),
        ],
    ),
    "dropped_factor": Exercise(
        lambda kept, z: z.exp() / kept.exp().sum(),
        "one number",
        lambda random: (torch.randn(random.randint(2, 5)), 2 * torch.randn(())),
        [(torch.tensor([0.0, 0.0]), torch.tensor(3.0))],
        [
            Mistake(
                lambda kept, z: z.exp() / (kept.exp().sum() + z.exp()),
                "That is a probability, and so below 1. The dropped token is not in the forward pass's sum.",
            ),
            Mistake(lambda kept, z: 0, "The token's weight is 0 in the forward pass, but this factor is not."),
        ],
    ),
    "union_recall": Exercise(
        lambda ours, oracle: recall(union(ours), union(oracle)),
        "one number from 0 to 1",
        blocks_by_layer,
        [([{1, 2}, {3, 4}], [{3, 1}, {1, 5}])],
        [
            Mistake(
                lambda ours, oracle: mean(map(recall, ours, oracle)),
                "You compared layer by layer. Join the layers first: any of them may supply a block.",
            ),
            Mistake(
                lambda ours, oracle: recall(union(oracle), union(ours)),
                "You divided by the size of our union. Divide by the size of the oracle's.",
            ),
        ],
    ),
    "best_speed_up": Exercise(
        speed_up,
        "one number",
        lambda random: (random.uniform(1, 20), random.uniform(1, 80), random.uniform(0.01, 0.5), random.randint(1, 8)),
        [(8.0, 8.0, 0.25, 1), (8.0, 8.0, 0.25, 4)],
        [
            Mistake(lambda _, __, share, ___: 1 / share, "That is attention alone. The weights must be read too."),
            Mistake(
                lambda weights, cache, share, _: speed_up(weights, cache, share, 1),
                "Each sequence has a cache of its own, and all of them share one reading of the weights.",
            ),
            Mistake(lambda *case: 1 / speed_up(*case), "That is upside down. Divide the dense bytes by the sparse."),
        ],
    ),
    "merge": Exercise(
        lambda a, lse_a, b, lse_b: a + (b - a) * (lse_b - lse_a).sigmoid(),
        "one number",
        lambda random: as_tensors(*(random.uniform(-3, 3) for _ in range(4))),
        [as_tensors(1.0, 0.5, 3.0, 2.0)],
        [
            Mistake(
                lambda a, _, b, __: (a + b) / 2,
                "The two parts hold different amounts of attention, so a plain mean is wrong.",
            ),
            Mistake(
                lambda a, x, b, y: (a * x + b * y) / (x + y), "A log-sum-exp is a logarithm. Weigh by its exponential."
            ),
            Mistake(lambda a, x, b, y: a * x.exp() + b * y.exp(), "Divide by the sum of the two exponentials."),
        ],
    ),
}
