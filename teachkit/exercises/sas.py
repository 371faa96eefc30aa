"""The short exercises of the lessons SAS 1 to SAS 6."""

from random import Random

import torch
from torch import Tensor

from teachkit.exercises.judge import Case, Exercise, Mistake


def tokens_and_reads(random: Random) -> Case:
    count = random.randint(3, 8)
    read = torch.randperm(count) < random.randint(1, count - 1)
    return torch.randn(count), torch.randn(count), read


def query_and_box(random: Random) -> Case:
    keys = torch.randn(4, random.randint(2, 6))
    return torch.randn(keys.shape[1]), keys.amax(0), keys.amin(0)


def values_and_arrow(random: Random) -> Case:
    blocks = random.randint(3, 6)
    return torch.randn(blocks, 2) + 1, torch.randn(blocks).softmax(0), torch.randn(2)


def values_with_sinks(random: Random) -> Case:
    values = random.uniform(0.1, 5) * torch.randn(2 * random.randint(3, 6) + 1, 4)
    return (values * torch.rand(len(values), 1) ** 2,)


def lengths_below(values: Tensor, usual: Tensor | float) -> Tensor:
    return values.norm(dim=1) < 0.3 * usual


EXERCISES = {
    "sparse_output": Exercise(
        lambda logits, values, read: logits[read].softmax(0) @ values[read],
        "one number",
        tokens_and_reads,
        [(torch.zeros(3), torch.tensor([2.0, 4.0, 9.0]), torch.tensor([True, True, False]))],
        [
            Mistake(
                lambda logits, values, read: (logits.softmax(0) * read) @ values,
                "Your weights sum to less than 1. Drop the tokens first, and take the softmax afterwards.",
            ),
            Mistake(
                lambda logits, values, read: (logits * read).softmax(0) @ values,
                "A logit of 0 still gets weight, since e to the 0 is 1. Leave those tokens out.",
            ),
            Mistake(lambda logits, values, _: logits.softmax(0) @ values, "That is dense attention. Use `read`."),
        ],
    ),
    "best_corner": Exercise(
        lambda query, highest, lowest: torch.maximum(query * highest, query * lowest).sum(),
        "one number",
        query_and_box,
        [(torch.tensor([1.0, -1.0]), torch.tensor([3.0, 5.0]), torch.tensor([1.0, -2.0]))],
        [
            Mistake(
                lambda query, highest, _: query @ highest,
                "That is one corner. Where the query is negative, the lowest value scores best.",
            ),
            Mistake(
                lambda query, highest, lowest: torch.maximum(query @ highest, query @ lowest),
                "You tried two corners. The best may be high in one coordinate and low in another.",
            ),
        ],
    ),
    "wants_more": Exercise(
        lambda values, weights, wanted: (values - weights @ values) @ wanted > 0,
        "a tensor with true or false for each block",
        values_and_arrow,
        [(torch.tensor([[1.0, 0.0], [3.0, 0.0], [4.0, 0.0]]), torch.tensor([0.1, 0.1, 0.8]), torch.tensor([1.0, 0.0]))],
        [
            Mistake(
                lambda values, _, wanted: values @ wanted > 0,
                "You compared each value with zero. A block must be better than the current output.",
            ),
            Mistake(
                lambda values, _, wanted: (values - values.mean(0)) @ wanted > 0,
                "You compared each value with their plain mean. The output is their weighted mean.",
            ),
        ],
        axis="block",
    ),
    "own_attention": Exercise(
        lambda scores: (torch.tensor(0.5), 1 / (1 + scores.exp().sum())),
        "two numbers",
        lambda random: (torch.randn(random.randint(2, 6)),),
        [(torch.zeros(2),), (torch.tensor([1.0, 2.0, 3.0]),)],
        [
            Mistake(
                lambda scores: (1 / (1 + scores.exp().sum()),) * 2,
                "The two differ. Softmax scales the history's gates to sum to 1, and leaves the own block's alone.",
            ),
            Mistake(
                lambda scores: (torch.tensor(0.5), 1 / (1 + scores.sum())),
                "A raw score is added to a logit, so its gate is e to the score.",
            ),
        ],
        parts=("with softmax gates", "with raw scores"),
    ),
    "find_sinks": Exercise(
        lambda values: lengths_below(values, values.norm(dim=1).median()),
        "a tensor with true or false for each token",
        values_with_sinks,
        [(torch.tensor([[0.0, 0.5], [3.0, 4.0], [0.0, 2.0], [4.0, 3.0], [60.0, 80.0]]),)],
        [
            Mistake(
                lambda values: lengths_below(values, 1),
                "Each head has its own scale, so compare with 0.3 of the median length.",
            ),
            Mistake(
                lambda values: lengths_below(values, values.norm(dim=1).mean()),
                "One very long value drags the mean up. Use the median.",
            ),
        ],
        axis="token",
    ),
}
