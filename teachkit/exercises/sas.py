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


def weights_and_values(random: Random) -> Case:
    time = 2 * random.randint(3, 6)
    return (2 * torch.randn(time)).softmax(0), torch.randn(time, 3) * torch.rand(time, 1) ** 2, 2


def by_block(by_token: Tensor, block_size: int) -> Tensor:
    return by_token.unflatten(0, (-1, block_size)).sum(1)


def with_own(gates: Tensor) -> Tensor:
    return torch.cat([gates, gates.new_ones(1)])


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
    "gated_weights": Exercise(
        lambda gates: with_own(gates) / (gates.sum() + 1),
        "a tensor with a weight for each block, and the own block's last",
        lambda random: (torch.rand(random.randint(2, 6)),),
        [(torch.tensor([0.5, 0.5]),)],
        [
            Mistake(lambda gates: gates / gates.sum(), "You left out the own block, whose gate is 1."),
            Mistake(
                lambda gates: with_own(gates).softmax(0),
                "It is a gate's logarithm that goes into the softmax. So the weight is in proportion to the gate.",
            ),
        ],
        axis="block",
    ),
    "block_pulls": Exercise(
        lambda weights, values, block_size: by_block(weights[:, None] * values, block_size).norm(dim=1),
        "a tensor with one number for each block",
        weights_and_values,
        [(torch.tensor([0.6, 0.1, 0.2, 0.1]), torch.tensor([[0.0, 0.0], [1.0, 0.0], [3.0, 0.0], [0.0, 8.0]]), 2)],
        [
            Mistake(
                lambda weights, _, block_size: by_block(weights, block_size),
                "That is each block's attention, which puts the sinks first. Use the values too.",
            ),
            Mistake(
                lambda weights, values, block_size: by_block(weights * values.norm(dim=1), block_size),
                "Nearly. Values can cancel, so add up a block's weighted values before you take the length.",
            ),
        ],
        axis="block",
    ),
}
