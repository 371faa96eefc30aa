"""The short exercises, one at the end of a lesson."""

import math
from random import Random

import torch
from torch import Tensor

from teachkit.exercises.exercise import exercise


def shares(count: int) -> Tensor:
    """Random weights that sum to 1."""
    return torch.randn(count).softmax(0)


def size(random: Random) -> int:
    return random.randint(4, 6)


@exercise(
    {"the weight": "one number"},
    lambda random: (random.uniform(1, 6), random.randint(2, 300)),
    [(0.0, 3), (5.0, 148)],
    ("(term + blanks)", "blanks", "The sum includes the useful memory's own term."),
    ("math.exp(lead)", "lead", "Softmax takes e to the power of each score first."),
    ("+ blanks", "+ 1", "Every one of the blanks adds e⁰ = 1 to the sum."),
)
def useful_weight(lead: float, blanks: int) -> float:
    term = math.exp(lead)
    return term / (term + blanks)


@exercise(
    {"the weights": "a tensor with one weight for each score"},
    lambda random: (2 * torch.randn(random.randint(7, 10)), random.randint(2, 5)),
    [(torch.tensor([4.0, 3.0, 1.0, 0.0]), 2), (torch.tensor([0.5, 2.0, 5.0, 1.0, 3.5]), 2)],
    ("k_top + 1", "k_top", "Your threshold is the k_top-th largest score, which then gets 0. Take the next one down."),
    ("(scores - threshold).relu()", "scores * (scores > threshold)", "Subtract the threshold from the best scores."),
    ("(scores - threshold).relu()", "scores.exp() * (scores > threshold)", "That is top-k softmax. SAB has no `exp`."),
    (" / excess.sum()", "", "Those are the amounts above the threshold. Divide them by their sum."),
    ("[-1]", "[-1].detach()", "Your weights are right, but the threshold has lost its gradient. Keep it attached."),
    gradients=True,
    axis="memory",
)
def read_weights(scores: Tensor, k_top: int) -> Tensor:
    threshold = scores.topk(k_top + 1).values[-1]
    excess = (scores - threshold).relu()
    return excess / excess.sum()


@exercise(
    {"the output": "a tensor that holds one number"},
    lambda random: (torch.randn(random.randint(7, 10)), random.randint(0, 4), random.randint(2, 4)),
    [(torch.ones(6), 1, 2), (torch.ones(9), 2, 3)],
    ("t % k_trunc == 0", "False", "The output is right, but the gradient is never cut."),
    ("t % k_trunc == 0", "True", "You cut at every step, so the gradient never walks."),
    ("[stored + 1]", "[stored + 1].detach()", "Your memory is detached, so there is no jump."),
    ("t % k_trunc", "(t - 1) % k_trunc", "Your cuts are one step late. Detach the state before the step uses it."),
    gradients=True,
)
def jump_and_walk(x: Tensor, stored: int, k_trunc: int) -> Tensor:
    states = [x.new_zeros(())]
    for t in range(len(x)):
        h = states[-1].detach() if t % k_trunc == 0 else states[-1]
        states.append(0.5 * h + x[t])
    return states[-1] + states[stored + 1]


@exercise(
    {"the counts": "two whole numbers"},
    lambda random: (random.randint(8, 14), random.randint(1, 6)),
    [(10, 3), (6, 2), (8, 1)],
    ("under_sab, n", "k, k", "A score can be trained without being read. Think of SAB's threshold, and SAS's softmax."),
    ("under_sab, n", "under_sab, k", "SAS's gates are a softmax over all the scores, so dropped ones are trained too."),
    ("0 if k == 1 else ", "", "Nearly. With k = 1, SAB's only weight is the constant 1."),
)
def scores_trained(n: int, k: int) -> tuple[int, int]:
    under_sab = 0 if k == 1 else k + 1
    return under_sab, n


@exercise(
    {"the output": "one number"},
    lambda random: (*torch.randn(2, tokens := size(random)), torch.randperm(tokens) < random.randint(1, 3)),
    [(torch.zeros(3), torch.tensor([2.0, 4.0, 9.0]), torch.tensor([True, True, False]))],
    ("[read].softmax(0)", ".softmax(0)[read]", "Your weights sum to less than 1. Drop the tokens before the softmax."),
    ("[read]", ".mul(read)", "A logit of 0 still gets weight, since e to the 0 is 1. Leave those tokens out."),
    ("[read]", "", "That is dense attention. Use `read`."),
)
def sparse_output(logits: Tensor, values: Tensor, read: Tensor) -> Tensor:
    return logits[read].softmax(0) @ values[read]


@exercise(
    {"the score": "one number"},
    lambda random: (torch.randn(dim := size(random)), *torch.randn(2, dim).sort(0, descending=True).values),
    [(torch.tensor([1.0, -1.0]), torch.tensor([3.0, 5.0]), torch.tensor([1.0, -2.0]))],
    ("* lowest", "* highest", "That is one corner. Where the query is negative, the lowest value scores best."),
    ("query * ", "query @ ", "You tried two corners. The best may be high in one coordinate and low in another."),
)
def best_corner(query: Tensor, highest: Tensor, lowest: Tensor) -> Tensor:
    return torch.maximum(query * highest, query * lowest).sum()


@exercise(
    {"the answers": "a tensor with true or false for each block"},
    lambda random: (torch.randn(blocks := size(random), 2) + 1, shares(blocks), torch.randn(2)),
    [(torch.tensor([[1.0, 0.0], [3.0, 0.0], [4.0, 0.0]]), torch.tensor([0.1, 0.1, 0.8]), torch.tensor([1.0, 0.0]))],
    ("weights @ values", "0", "You compared each value with zero. A block must be better than the current output."),
    ("weights @ values", "values.mean(0)", "You compared with the plain mean. The output is the weighted mean."),
    axis="block",
)
def wants_more(values: Tensor, weights: Tensor, wanted: Tensor) -> Tensor:
    return (values - weights @ values) @ wanted > 0


@exercise(
    {"the pulls": "a tensor with one number for each block"},
    lambda random: (shares(time := 2 * size(random)), torch.randn(time, 3) * torch.rand(time, 1) ** 2, 2),
    [(torch.tensor([0.6, 0.1, 0.2, 0.1]), torch.tensor([[0.0, 0.0], [1.0, 0.0], [3.0, 0.0], [0.0, 8.0]]), 2)],
    (" * values", "", "That is each block's attention, which puts the sinks first. Use the values too."),
    (".sum(1).norm(dim=1)", ".norm(dim=2).sum(1)", "Nearly. Values can cancel, so add before you take the length."),
    axis="block",
)
def block_pulls(weights: Tensor, values: Tensor, block_size: int) -> Tensor:
    weighted = weights[:, None] * values  # [time, dim]
    return weighted.unflatten(0, (-1, block_size)).sum(1).norm(dim=1)


@exercise(
    {"the output": "one number"},
    lambda random: tuple(2 * torch.randn(4)),
    [tuple(torch.tensor([4.0, math.log(3), 8.0, 0.0]))],
    (".exp()", " ** 0", "One block holds more attention, so a plain mean is wrong."),
    (".exp()", "", "Weigh by the exponential of each log-sum-exp."),
    (" / (lse_a.exp() + lse_b.exp())", "", "Divide by the sum of the two exponentials."),
)
def merge(a: Tensor, lse_a: Tensor, b: Tensor, lse_b: Tensor) -> Tensor:
    return (a * lse_a.exp() + b * lse_b.exp()) / (lse_a.exp() + lse_b.exp())
