"""Token sequences to train and test gates on: text, JSON Lines, a Hub data set, or a made-up recall task."""

import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from jinja2 import TemplateError
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from teachkit import checks
from teachkit.data import generator, loader, shuffled
from teachkit.data.columns import Document

IGNORED = -100
CHARACTERS = 5  # for each token, so that a passage nearly always fills a sequence


class Batch(NamedTuple):
    tokens: Tensor  # [batch, time], padded on the right, where causal attention never looks
    labels: Tensor  # the token that should follow, or IGNORED

    @staticmethod
    def of(examples: Sequence["Batch"], device: torch.device | str = "cpu") -> "Batch":
        tokens, labels = zip(*examples, strict=True)
        return Batch(pad_sequence([*tokens], True).to(device), pad_sequence([*labels], True, IGNORED).to(device))


class Source(ABC):
    @abstractmethod
    def example(self, split: str, index: int, seed: int = 0) -> Batch:
        """One sequence, without a batch axis. It depends on these arguments alone."""

    @abstractmethod
    def held_out(self, split: str, size: int) -> list[Batch]: ...

    def describe(self) -> dict[str, Any]:
        return {}


class Recall(Source):
    """A haystack with a token for each key and its value. Then each key is asked for, and its value is the label."""

    KEYS, VALUES, FILLERS = 16, 8, 8
    VOCABULARY = KEYS * VALUES + KEYS + VALUES + FILLERS

    def __init__(self, length: int) -> None:
        if length < 2 * self.KEYS:
            raise ValueError(f"length must be at least {2 * self.KEYS} for the recall task, got {length}")
        self.length = length

    def example(self, split: str, index: int, seed: int = 0) -> Batch:
        random, pairs, haystack = generator(seed, split, index), self.KEYS * self.VALUES, self.length - self.KEYS
        keys = torch.randperm(self.KEYS, generator=random)
        values = torch.randint(self.VALUES, [self.KEYS], generator=random)
        tokens = self.VOCABULARY - 1 - torch.randint(self.FILLERS, [haystack], generator=random)
        tokens[torch.randperm(haystack, generator=random)[: self.KEYS]] = keys * self.VALUES + values
        labels = torch.cat([torch.full([haystack], IGNORED), pairs + self.KEYS + values])
        return Batch(torch.cat([tokens, pairs + keys]), labels)

    def held_out(self, split: str, size: int) -> list[Batch]:
        checks.memory(16 * size * self.length, "cpu", f"holding {size:,} sequences of {self.length:,} tokens")
        return [self.example(split, index) for index in range(size)]


class Corpus(Source):
    """Passages are tokenised when they are drawn, so a large corpus starts at once. Each epoch has its own order.

    A chat that fits in the `budget` would leave a selector nothing to choose, so the next chats are put after it.
    """

    def __init__(self, data: str | Path, tokenizer: Any, length: int, budget: int = 0) -> None:
        self.data, self.tokenizer, self.length, self.budget = data, tokenizer, length, budget
        self.passages = {split: cut(documents, length * CHARACTERS) for split, documents in loader.load(data).split().items()}
        for split, passages in self.passages.items():
            if not passages:
                raise ValueError(f"{data} is too small for length={length}: nothing is left for the {split} split")
            if not tokenizer.chat_template and any(not isinstance(each, str) for each in passages):
                raise ValueError(f"{data} holds chat messages, and {tokenizer.name_or_path} has no chat template")

    def encode(self, passage: Document, prompt: bool = False) -> Tensor:
        if isinstance(passage, str):
            return torch.tensor(self.tokenizer(passage, verbose=False)["input_ids"])
        try:
            text = self.tokenizer.apply_chat_template(passage, tokenize=False, add_generation_prompt=prompt)
        except (TemplateError, TypeError) as error:
            raise ValueError(f"{self.data} holds a chat that the template refuses ({error}): {passage!r:.80}") from None
        return torch.tensor(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def example(self, split: str, index: int, seed: int = 0) -> Batch:
        passages = self.passages[split]
        epoch, place = divmod(index, len(passages))
        order = shuffled(len(passages), seed, epoch) if split == "train" else range(len(passages))
        passage = passages[order[place]]
        if epoch and isinstance(passage, str):  # later epochs also reach the end, which the first may cut off
            spare = int(len(passage) * max(0, 1 - (self.length + 1) / len(self.encode(passage))))
            passage = passage[int(torch.randint(spare + 1, (), generator=generator(seed, split, index))) :]
        tokens = self.encode(passage)
        if not isinstance(passage, str) and len(tokens) <= self.budget + 1:
            for later in range(1, len(passages)):
                tokens = torch.cat([tokens, self.encode(passages[order[(place + later) % len(passages)]])])
                if len(tokens) > self.length:
                    break
        tokens = tokens[: self.length + 1]
        return Batch(tokens[:-1], tokens[1:])

    def held_out(self, split: str, size: int) -> list[Batch]:
        return [self.example(split, index) for index in range(min(size, len(self.passages[split])))]

    def describe(self) -> dict[str, Any]:
        checksum = 0
        for passage in (passage for passages in self.passages.values() for passage in passages):
            checksum = zlib.crc32(json.dumps(passage).encode(), checksum)
        return {"passages": {split: len(passages) for split, passages in self.passages.items()}, "crc32": checksum}


def cut(documents: Iterable[Document], size: int) -> list[Document]:
    """Every document's first passage comes before any second one. Scraps of text are joined; a chat stays whole."""
    ranked: list[tuple[int, Document]] = []
    scraps = []
    for document in documents:
        if not isinstance(document, str):
            ranked.append((0, document))
            continue
        for at in range(0, len(document), size):
            piece = document[at : at + size]
            if len(piece) > size // 2:
                ranked.append((at, piece))
            else:
                scraps.append(piece)
    joined = "\n\n".join(scraps)
    passages = [passage for _, passage in sorted(ranked, key=lambda pair: pair[0])]
    return passages + [joined[at : at + size] for at in range(0, len(joined) - size // 8, size)]
