"""Five-digit numbers, hidden in a text and asked for at its end: are they found, and which layers look at them?"""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from teachkit.data import generator
from teachkit.experiments.sas.corpus import IGNORED, Batch, Corpus, encode
from teachkit.experiments.sas.losses import token_losses
from teachkit.experiments.sas.results import Lookups, Needles
from teachkit.sas.attention import attention_weights

if TYPE_CHECKING:
    from teachkit.sas import Handle


class Wording(NamedTuple):
    needle: str
    question: str
    subjects: tuple[str, ...]  # every text gets one needle about each


WORDINGS = {  # they share no sentence, so layers that are chosen on one are fairly tested on the other
    "test": Wording(
        "\nThe {subject} is {number}.\n",
        "\nAs was said above, the {subject} is",
        (
            "secret number",
            "password of the safe",
            "winning lottery ticket",
            "postcode of the lighthouse",
            "serial number of the violin",
            "population of the island",
            "price of the painting",
            "key to the garden gate",
        ),
    ),
    "validation": Wording(
        "\n{subject} was marked {number}.\n",
        "\nRemember that {subject} was marked",
        ("Mira's locker", "Osgood's parcel", "Yuki's badge", "Pablo's invoice", "Ingrid's cabin", "Tariq's file"),
    ),
}


class TooShortError(ValueError):
    """The text has no room for the needles."""


class Quiz(NamedTuple):
    """A text with needles at even depths, and then a question about each. Needles are counted from its start."""

    example: Batch  # only the answers are labelled
    hidden: Tensor  # [time]: the needle that each token is a part of, or -1
    asked: Tensor  # [time]: the needle that each label is a part of the answer to, or -1


def quizzes(corpus: Corpus, size: int, split: str = "test") -> list[Quiz]:
    return [
        hide(corpus.tokenizer, text.tokens, WORDINGS[split], generator(corpus.length, split, index))
        for index, text in enumerate(corpus.full_sequences(size, split))
    ]


def hide(tokenizer: Any, haystack: Tensor, wording: Wording, random: torch.Generator) -> Quiz:
    """A quiz that is as long as the haystack."""
    subjects = [wording.subjects[index] for index in torch.randperm(len(wording.subjects), generator=random)]
    numbers = torch.randint(10_000, 100_000, [len(subjects)], generator=random).tolist()
    needles = [
        encode(tokenizer, wording.needle.format(subject=subject, number=number))
        for subject, number in zip(subjects, numbers, strict=True)
    ]

    ending = []
    asked = []
    for index in torch.randperm(len(subjects), generator=random).tolist():
        question = encode(tokenizer, wording.question.format(subject=subjects[index]))
        answer = encode(tokenizer, f" {numbers[index]}")
        ending += [question, answer]
        asked += [-1] * len(question) + [index] * len(answer)

    room = len(haystack) + 1 - sum(map(len, needles + ending))  # the last token is only a label
    if room < 2 * len(needles):
        least = len(haystack) - room + 2 * len(needles)
        raise TooShortError(f"length must be at least {least} to hold the needles and questions, got {len(haystack)}")
    parts = []
    hidden = []
    for index, stretch in enumerate(haystack[:room].tensor_split(len(needles))):
        before, after = stretch.tensor_split([len(stretch) // 2])
        parts += [before, needles[index], after]
        hidden += [-1] * len(before) + [index] * len(needles[index]) + [-1] * len(after)

    tokens = torch.cat(parts + ending)
    asked_at = torch.tensor([-1] * (len(haystack) - len(asked)) + asked)
    hidden_at = torch.tensor(hidden + [-1] * (len(haystack) - len(hidden)))
    return Quiz(Batch(tokens[:-1], tokens[1:].masked_fill(asked_at < 0, IGNORED)), hidden_at, asked_at)


@torch.no_grad()
def find_needles(handle: "Handle", tests: list[Quiz]) -> Needles:
    """A needle is found if every token of its number is the model's likeliest."""
    found = []
    for quiz in tqdm(tests, "needles", leave=False, disable=None, unit="text", delay=5):
        _, right = token_losses(handle.model, Batch.of([quiz.example], handle.model.device))
        right = right[0].cpu()  # [time]
        found.append([bool(right[quiz.asked == needle].all()) for needle in range(quiz.asked.max() + 1)])
    return Needles(found, [len(quiz.asked) for quiz in tests])


@torch.no_grad()
def find_lookups(handle: "Handle", tests: list[Quiz]) -> Lookups:
    """Each layer's dense attention on a needle, while the model writes that needle's number.

    A layer has the score of its best head, since one head is enough to fetch a fact.
    """
    config = handle.model.config
    by_head = torch.zeros(config.num_hidden_layers, config.num_attention_heads)

    def add_scores(quiz: Quiz) -> None:
        first = int((quiz.asked >= 0).nonzero()[0])
        asked = quiz.asked[first:, None]  # [queries, 1]
        on_needle = (asked == quiz.hidden) & (asked >= 0)  # [queries, time]

        def observe(layer: Any) -> None:
            weights = attention_weights(layer.q[:, :, first:], layer.k).flatten(0, 2).cpu()  # [heads, queries, time]
            by_head[layer.layer] += weights[:, on_needle].sum(1) / (asked >= 0).sum()

        with handle.using(observe, mode="dense"):
            handle.model.base_model(input_ids=quiz.example.tokens[None].to(handle.model.device), use_cache=False)

    for quiz in tests:
        add_scores(quiz)
    scores = by_head.amax(1) / len(tests)
    return Lookups([round(score, 4) for score in scores.tolist()], [len(quiz.asked) for quiz in tests])
