"""The short exercises of the SAB lessons, and of the lesson that compares the papers."""

import math
from collections.abc import Callable
from random import Random

import torch
from torch import Tensor

from teachkit import sab
from teachkit.exercises.judge import Case, Exercise, Mistake

MEMORY = torch.tensor([[1.0, 0.0], [0.0, 1.0], [5.0, 5.0]])
WEIGHTS = torch.tensor([0.6, 0.4, 0.0])


def scores_and_count(random: Random) -> Case:
    """More scores than are kept, all different."""
    kept = random.randint(2, 5)
    return 2 * torch.randn(kept + random.randint(2, 5)), kept


def is_among_best(scores: Tensor, count: int) -> Tensor:
    return scores >= scores.topk(count).values[..., -1:]


def shares(values: Tensor) -> Tensor:
    return values / values.sum()


def vector_memory_and_weights(random: Random) -> Case:
    memories = random.randint(4, 6)
    return torch.randn(3), torch.randn(memories, 3), shares(torch.rand(memories))


def one_number_sab(cuts_before: Callable[[int, int], bool], jumps: bool = True) -> Callable[[Tensor, int, int], Tensor]:
    def run(x: Tensor, stored: int, k_trunc: int) -> Tensor:
        states = [x.new_zeros(())]
        for t in range(len(x)):
            h = states[-1].detach() if cuts_before(t, k_trunc) else states[-1]
            states.append(0.5 * h + x[t])
        memory = states[stored + 1]
        return states[-1] + (memory if jumps else memory.detach())

    return run


def starts_a_window(t: int, k_trunc: int) -> bool:
    return t % k_trunc == 0


def steps_left_out(k_att: int, k_trunc: int) -> list[int]:
    """Those whose next memory lies in a later window."""
    return [t for t in range(1, 11) if math.ceil(t / k_att) * k_att > math.ceil(t / k_trunc) * k_trunc]


def count_and_kept(random: Random) -> Case:
    kept = random.randint(1, 6)
    return kept + random.randint(2, 8), kept


def scores_trained(count: int, kept: int) -> tuple[int, int]:
    return 0 if kept == 1 else kept + 1, count


EXERCISES = {
    "useful_weight": Exercise(
        lambda lead, blanks: math.exp(lead) / (math.exp(lead) + blanks),
        "one number",
        lambda random: (random.uniform(1, 6), random.randint(2, 300)),
        [(0.0, 3), (5.0, 148)],
        [
            Mistake(lambda lead, blanks: math.exp(lead) / blanks, "The sum includes the useful memory's own term."),
            Mistake(lambda lead, blanks: lead / (lead + blanks), "Softmax takes e to the power of each score first."),
            Mistake(lambda lead, _: 1 / (1 + math.exp(-lead)), "Every one of the blanks adds e⁰ = 1 to the sum."),
        ],
    ),
    "new_state": Exercise(
        lambda provisional, memory, weights: provisional + weights @ memory,
        "a tensor of shape [hidden]",
        vector_memory_and_weights,
        [(torch.tensor([0.1, 0.1]), MEMORY, WEIGHTS)],
        [
            Mistake(lambda _, memory, weights: weights @ memory, "That is the summary. Add the provisional state."),
            Mistake(
                lambda provisional, memory, weights: provisional + memory[weights.argmax()],
                "You read only the best memory. The summary is the weighted sum of them all.",
            ),
            Mistake(
                lambda provisional, memory, weights: provisional + weights @ memory / len(memory),
                "The weights already sum to 1, so take a sum and not a mean.",
            ),
        ],
        parts=("the state",),
    ),
    "read_weights": Exercise(
        sab.threshold_weights,
        "a tensor with one weight for each score",
        scores_and_count,
        [(torch.tensor([4.0, 3.0, 1.0, 0.0]), 2), (torch.tensor([0.5, 2.0, 5.0, 1.0, 3.5]), 2)],
        [
            Mistake(
                lambda scores, k: sab.threshold_weights(scores, k - 1),
                "Your threshold is the k_top-th largest score, which then gets weight 0. Take the next one down.",
            ),
            Mistake(
                lambda scores, k: shares(scores * is_among_best(scores, k)),
                "You kept the best scores as they are. Subtract the threshold first.",
            ),
            Mistake(sab.top_k_softmax, "That is top-k softmax. SAB's rule has no exponential."),
            Mistake(
                lambda scores, k: (scores - scores.topk(k + 1).values[-1]).relu(),
                "Those are the amounts above the threshold. Divide them by their sum.",
            ),
            Mistake(
                lambda scores, k: shares((scores - scores.topk(k + 1).values[-1].detach()).relu()),
                "Your weights are right, but the threshold has lost its gradient. Keep it as an attached tensor.",
            ),
        ],
        gradients=True,
        parts=("the weights",),
        axis="memory",
    ),
    "jump_and_walk": Exercise(
        one_number_sab(starts_a_window),
        "a tensor that holds one number",
        lambda random: (torch.randn(random.randint(7, 10)), random.randint(0, 4), random.randint(2, 4)),
        [(torch.ones(6), 1, 2), (torch.ones(9), 2, 3)],
        [
            Mistake(one_number_sab(lambda *_: False), "The output is right, but the gradient is never cut."),
            Mistake(one_number_sab(lambda *_: True), "You cut at every step, so the gradient never walks."),
            Mistake(one_number_sab(starts_a_window, jumps=False), "Your memory is detached, so there is no jump."),
            Mistake(
                one_number_sab(lambda t, k_trunc: starts_a_window(t - 1, k_trunc)),
                "Your cuts are one step late. Detach the state before the step uses it.",
            ),
        ],
        gradients=True,
        parts=("the output",),
        axis="step",
    ),
    "contributions": Exercise(
        lambda weights, memory, direction: weights * (memory @ direction),
        "a tensor with one number for each memory",
        lambda random: vector_memory_and_weights(random)[::-1],
        [(WEIGHTS, MEMORY, torch.tensor([0.0, 2.0]))],
        [
            Mistake(lambda weights, *_: weights, "The weights say where it looks. What a memory holds matters too."),
            Mistake(lambda _, memory, direction: memory @ direction, "Each memory counts only as much as its weight."),
            Mistake(
                lambda weights, memory, direction: weights @ memory @ direction,
                "That is the whole logit. Keep each memory's part of it separate.",
            ),
        ],
        parts=("the contributions",),
        axis="memory",
    ),
    "steps_left_out": Exercise(
        steps_left_out,
        "a list of steps, from the earliest to the latest",
        lambda random: (random.randint(1, 5), random.randint(1, 6)),
        [(2, 1), (2, 5), (5, 3)],
        [
            Mistake(
                lambda k_att, _: steps_left_out(k_att, 1),
                "No jump lands on those steps, but the gradient can walk to some of them from a later memory.",
            ),
            Mistake(
                lambda k_att, k_trunc: [t for t in range(1, 11) if -t % k_att >= k_trunc],
                "You walk k_trunc steps from every memory. Our cuts stay in fixed places, so a walk may be shorter.",
            ),
        ],
    ),
    "scores_trained": Exercise(
        scores_trained,
        "two whole numbers",
        count_and_kept,
        [(10, 3), (6, 2), (8, 1)],
        [
            Mistake(
                lambda _, k: (k, k),
                "A score can be trained without being read. Think of SAB's threshold, and of SAS's softmax.",
            ),
            Mistake(
                lambda n, k: (scores_trained(n, k)[0], k),
                "SAS's gates are a softmax over all the scores, so the dropped scores get a gradient too.",
            ),
            Mistake(lambda n, k: (k + 1, n), "Nearly. With k = 1, SAB's only weight is the constant 1."),
        ],
    ),
}
