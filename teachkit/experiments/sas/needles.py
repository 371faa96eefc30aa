"""The needle test: five-digit numbers are hidden in held-out text, and the model is asked for each at the end."""

from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from teachkit.data import generator
from teachkit.experiments.sas.corpus import IGNORED, Batch, encode
from teachkit.experiments.sas.losses import token_losses
from teachkit.experiments.sas.results import Needles

SUBJECTS = (  # every text gets one needle about each
    "secret number",
    "password of the safe",
    "winning lottery ticket",
    "postcode of the lighthouse",
    "serial number of the violin",
    "population of the island",
    "price of the painting",
    "key to the garden gate",
)
NEEDLE = "\nThe {subject} is {number}.\n"
QUESTION = "\nAs was said above, the {subject} is"


def hide(tokenizer: Any, haystack: Tensor, random: torch.Generator) -> tuple[Batch, Tensor]:
    """A sequence as long as the haystack, with needles at even depths and then a question about each.

    The second tensor says which needle each label belongs to, counted from the start of the text, or holds -1.
    """
    subjects = [SUBJECTS[index] for index in torch.randperm(len(SUBJECTS), generator=random)]
    numbers = torch.randint(10_000, 100_000, [len(subjects)], generator=random).tolist()
    needles = [
        encode(tokenizer, NEEDLE.format(subject=subject, number=number))
        for subject, number in zip(subjects, numbers, strict=True)
    ]

    quiz = []
    owners = []
    for index in torch.randperm(len(subjects), generator=random).tolist():
        question = encode(tokenizer, QUESTION.format(subject=subjects[index]))
        answer = encode(tokenizer, f" {numbers[index]}")
        quiz += [question, answer]
        owners += [-1] * len(question) + [index] * len(answer)

    room = len(haystack) + 1 - sum(map(len, needles + quiz))  # the last token is only a label
    if room < 2 * len(needles):
        shortest = len(haystack) - room + 2 * len(needles)
        raise ValueError(f"length must be at least {shortest} to hold the needles and questions, got {len(haystack)}")
    parts = []
    for stretch, needle in zip(haystack[:room].tensor_split(len(needles)), needles, strict=True):
        middle = len(stretch) // 2
        parts += [stretch[:middle], needle, stretch[middle:]]

    tokens = torch.cat(parts + quiz)
    owner = torch.tensor([-1] * (len(haystack) - len(owners)) + owners)
    return Batch(tokens[:-1], tokens[1:].masked_fill(owner < 0, IGNORED)), owner


@torch.no_grad()
def find_needles(model: Any, tokenizer: Any, texts: list[Batch]) -> Needles:
    """A needle is found if every token of its number is the model's likeliest."""
    found = []
    tokens = []
    for index, text in enumerate(tqdm(texts, "needles", leave=False, disable=None, unit="text", delay=5)):
        example, owner = hide(tokenizer, text.tokens, generator(len(text.tokens), "test", index))
        _, right = token_losses(model, Batch.of([example], model.device))
        right = right[0].cpu()  # [time]
        found.append([bool(right[owner == needle].all()) for needle in range(len(SUBJECTS))])
        tokens.append(len(example.tokens))
    return Needles(found, tokens)
