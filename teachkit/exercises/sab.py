"""The short exercises of the SAB lessons, and of the lesson that compares the papers."""

import math
from random import Random

import torch
from torch import Tensor

from teachkit import sab
from teachkit.exercises.judge import Case, Exercise, Mistake


def step_and_interval(random: Random) -> Case:
    return random.randint(1, 60), random.randint(1, 9)


def scores_and_count(random: Random) -> Case:
    """More scores than are kept, all different."""
    kept = random.randint(2, 5)
    return 2 * torch.randn(kept + random.randint(2, 5)), kept


def is_among_best(scores: Tensor, count: int) -> Tensor:
    return scores >= scores.topk(count).values[..., -1:]


def shares(values: Tensor) -> Tensor:
    return values / values.sum()


def window_start(step: int, k_trunc: int) -> int:
    return step - (step - 1) % k_trunc


def attention_and_steps(random: Random) -> Case:
    k_att = random.randint(2, 4)
    return shares(torch.rand(12)), k_att, random.randint(k_att, 10 * k_att)


def count_and_kept(random: Random) -> Case:
    kept = random.randint(1, 6)
    return kept + random.randint(2, 8), kept


def scores_trained(count: int, kept: int) -> tuple[int, int]:
    return 0 if kept == 1 else kept + 1, count


EXERCISES = {
    "local_steps": Exercise(
        lambda step, k_trunc: (step - 1) % k_trunc + 1,
        "a whole number",
        step_and_interval,
        [(33, 5), (30, 5), (31, 5), (7, 1)],
        [
            Mistake(lambda _, k_trunc: k_trunc, "Only the last step of a window reaches all k_trunc of its steps."),
            Mistake(min, "The cuts stay in fixed places, so the count depends on where in its window the step is."),
            Mistake(lambda step, k: step % k + 1, "Your cuts are one step early. The first window is 1 to k_trunc."),
            Mistake(lambda step, k: step % k, "The last step of a window reaches k_trunc steps, and you give it 0."),
            Mistake(lambda step, k: (step - 1) % k, "Count the step itself too."),
        ],
    ),
    "first_memory": Exercise(
        lambda step, k_att: math.ceil(step / k_att) * k_att,
        "a whole number",
        step_and_interval,
        [(1, 2), (4, 2), (7, 5), (10, 5)],
        [
            Mistake(lambda step, k: step // k * k, "That state was stored before the symbol arrived. Round up."),
            Mistake(lambda step, k: math.ceil(step / k), "That counts memories. Give the step at which it is stored."),
            Mistake(
                lambda step, k: step // k * k + k,
                "A state is stored after its step's input, so a symbol that arrives at a stored step need not wait.",
            ),
        ],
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
        ],
    ),
    "steps_behind_a_read": Exercise(
        lambda step, k_trunc: list(range(window_start(step, k_trunc), step + 1)),
        "a list of steps, from the earliest to the latest",
        step_and_interval,
        [(8, 3), (6, 3), (10, 3), (10, 5)],
        [
            Mistake(
                lambda step, k: list(range(max(1, step - k + 1), step + 1)),
                "That is the paper's picture, with k_trunc steps behind each memory. Our cuts stay in fixed places.",
            ),
            Mistake(lambda step, _: [step], "That is the answer without mental updates. With them, credit goes on."),
            Mistake(lambda step, k: list(range(window_start(step, k), step)), "Include the step that made the memory."),
            Mistake(
                lambda step, k: list(range(step, window_start(step, k) - 1, -1)),
                "Those are the right steps. Put the earliest first.",
            ),
        ],
    ),
    "early_share": Exercise(
        lambda weights, k_att, last_step: weights[: last_step // k_att].sum(),
        "one number",
        attention_and_steps,
        [(torch.tensor([0.1, 0.0, 0.5, 0.4]), 2, 6), (torch.tensor([0.1, 0.0, 0.5, 0.4]), 2, 5)],
        [
            Mistake(
                lambda weights, _, last_step: weights[:last_step].sum(),
                "There is a weight for each memory, and not for each step. Only every k_att-th step is stored.",
            ),
            Mistake(
                lambda weights, k_att, last_step: weights[: last_step // k_att + 1].sum(),
                "You count one memory too many. weights[0] belongs to step k_att, and not to step 0.",
            ),
        ],
    ),
    "memories_scored": Exercise(
        lambda steps, k_att: sum(before // k_att for before in range(steps)),
        "a whole number",
        step_and_interval,
        [(6, 2), (10, 2), (100, 7)],
        [
            Mistake(
                lambda steps, k: sum(step // k for step in range(1, steps + 1)),
                "A step reads before it stores, so it never scores its own state.",
            ),
            Mistake(
                lambda steps, k: sum(range(steps // k)),
                "k_att says how often a state is stored. The memories are scored at every step.",
            ),
            Mistake(lambda steps, k: steps * (steps // k), "Early steps have fewer memories than the last one."),
        ],
    ),
    "bits_per_character": Exercise(
        lambda probabilities: -probabilities.log2().mean(),
        "one number",
        lambda random: (0.05 + 0.9 * torch.rand(random.randint(2, 8)),),
        [(torch.tensor([0.5, 0.25]),)],
        [
            Mistake(lambda p: -p.log().mean(), "That is the natural logarithm. Bits need the logarithm to base 2."),
            Mistake(lambda p: p.log2().mean(), "The logarithm of a probability is negative. Change the sign."),
            Mistake(lambda p: -p.log2().sum(), "That is the total. Divide it by the number of characters."),
            Mistake(lambda p: -p.mean().log2(), "Take each logarithm first, and the mean afterwards."),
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
