"""Token sequences to train and test gates on: the user's text or chats, or a made-up recall task."""

import json
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from jinja2 import TemplateError
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from teachkit import checks
from teachkit.data import generator, loader, shuffled
from teachkit.data.columns import Chat, Document
from teachkit.data.seen import is_new, new_text, sentences

IGNORED = -100
CHARACTERS_PER_TOKEN = 5  # so that a passage nearly always fills a sequence
SPREAD = 64  # characters of the test split are tokenised for each token that is needed, so sequences lie far apart
MARK = "\ue000"  # a private-use character, which stands in for a turn of a chat


class Batch(NamedTuple):
    tokens: Tensor  # [batch, time], padded on the right, where causal attention never looks
    labels: Tensor  # the token that should follow, or IGNORED

    @staticmethod
    def of(examples: Sequence["Batch"], device: torch.device | str = "cpu") -> "Batch":
        tokens = pad_sequence([each.tokens for each in examples], batch_first=True)
        labels = pad_sequence([each.labels for each in examples], batch_first=True, padding_value=IGNORED)
        return Batch(tokens.to(device), labels.to(device))

    @property
    def label_count(self) -> int:
        return int((self.labels != IGNORED).sum())


class Recall:
    """A haystack with a token for each key and its value. Then each key is asked for, and its value is the label.

    The vocabulary holds the pairs, then the keys, then the values, then the fillers.
    """

    KEYS = 16
    VALUES = 8
    FILLERS = 8
    PAIRS = KEYS * VALUES
    VOCABULARY = PAIRS + KEYS + VALUES + FILLERS

    def __init__(self, length: int) -> None:
        if length < 2 * self.KEYS:
            raise ValueError(f"length must be at least {2 * self.KEYS} for the recall task, got {length}")
        self.length = length

    def example(self, split: str, index: int, seed: int = 0) -> Batch:
        """One sequence, without a batch axis. It depends on these arguments alone."""
        random = generator(seed, split, index)
        size = self.length - self.KEYS
        keys = torch.randperm(self.KEYS, generator=random)
        values = torch.randint(self.VALUES, [self.KEYS], generator=random)
        haystack = self.VOCABULARY - 1 - torch.randint(self.FILLERS, [size], generator=random)
        places = torch.randperm(size, generator=random)[: self.KEYS]
        haystack[places] = keys * self.VALUES + values
        questions = self.PAIRS + keys
        answers = self.PAIRS + self.KEYS + values
        return Batch(torch.cat([haystack, questions]), torch.cat([torch.full([size], IGNORED), answers]))

    def held_out(self, split: str, size: int) -> list[Batch]:
        checks.memory(16 * size * self.length, "cpu", f"holding {size:,} sequences of {self.length:,} tokens")
        return [self.example(split, index) for index in range(size)]

    def describe(self) -> dict[str, Any]:
        return {}


class Corpus:
    """The user's data. Passages are tokenised when they are drawn, so a large corpus starts at once.

    A chat that fits in `budget_tokens` would leave a selector nothing to choose, so the next chats are put after it.
    """

    def __init__(
        self,
        data: str | Path,
        tokenizer: Any,
        length: int,
        budget_tokens: int = 0,
        column: str | None = None,
        loss_on: str = "all",
    ) -> None:
        loaded = loader.load(data, column)
        splits = loaded.split()
        self.data = data
        self.tokenizer = tokenizer
        self.length = length
        self.budget_tokens = budget_tokens
        self.loss_on = loss_on
        self.summary = loaded.summary(splits)
        self.documents = splits
        self.passages = {split: cut(documents, length * CHARACTERS_PER_TOKEN) for split, documents in splits.items()}
        for split, passages in self.passages.items():
            if not passages:
                raise ValueError(f"{data} is too small for length={length}: nothing is left for the {split} split")
        self.has_chats = any(not isinstance(each, str) for documents in splits.values() for each in documents)
        if self.has_chats and not tokenizer.chat_template:
            raise ValueError(f"{data} holds chat messages, and {tokenizer.name_or_path} has no chat template")

    def encode(self, passage: Document) -> tuple[Tensor, Tensor]:
        """The passage's tokens, and whether the loss counts each of them."""
        if isinstance(passage, str):
            tokens = torch.tensor(self.tokenizer(passage, verbose=False)["input_ids"])
        elif self.loss_on == "assistant":
            return encode_with_turns(self.tokenizer, passage)
        else:
            tokens = encode(self.tokenizer, render(self.tokenizer, passage))
        return tokens, torch.ones_like(tokens, dtype=torch.bool)

    def example(self, split: str, index: int, seed: int = 0) -> Batch:
        passages = self.passages[split]
        epoch, place = divmod(index, len(passages))
        order = shuffled(len(passages), seed, epoch) if split == "train" else range(len(passages))
        passage = passages[order[place]]
        if epoch and isinstance(passage, str):
            passage = self.start_later(passage, generator(seed, split, index))
        tokens, counted = self.encode(passage)
        if not isinstance(passage, str) and len(tokens) <= self.budget_tokens + 1:
            for later in range(place + 1, place + len(passages)):
                more_tokens, more_counted = self.encode(passages[order[later % len(passages)]])
                tokens = torch.cat([tokens, more_tokens])
                counted = torch.cat([counted, more_counted])
                if len(tokens) > self.length:
                    break
        labels = tokens.masked_fill(~counted, IGNORED)[1 : self.length + 1]
        return Batch(tokens[: len(labels)], labels)

    def start_later(self, passage: str, random: torch.Generator) -> str:
        """Drops some of the passage's start, so that later epochs reach the end that the first epoch cuts off."""
        tokens, _ = self.encode(passage)
        spare = int(len(passage) * max(0, 1 - (self.length + 1) / len(tokens)))
        return passage[int(torch.randint(spare + 1, (), generator=random)) :]

    def held_out(self, split: str, size: int) -> list[Batch]:
        """The first examples of a split. Some may be shorter than the length."""
        examples = [self.example(split, index) for index in range(min(size, len(self.passages[split])))]
        labelled = [each for each in examples if each.label_count]
        if not labelled:
            raise ValueError(
                f"no {split} chat of {self.data} has an assistant's turn in its first {self.length:,} tokens: "
                "give a longer length, or set loss_on=all"
            )
        return labelled

    def full_sequences(self, size: int, split: str = "test") -> list[Batch]:
        """Up to `size` sequences of exactly the length, taken at even steps from the joined documents."""
        tokens = encode(self.tokenizer, self.joined(split, SPREAD * size * self.length))
        count = min(size, len(tokens) // (self.length + 1))
        if count == 0:
            raise ValueError(
                f"length is {self.length:,}, and the {split} split of {self.data} has only {len(tokens):,} tokens: "
                "give more data or a shorter length"
            )
        opening = torch.tensor(self.tokenizer("")["input_ids"], dtype=torch.long)  # some models expect a first token
        stride = len(tokens) // count
        pieces = [torch.cat([opening, tokens[index * stride :][: self.length + 1]]) for index in range(count)]
        return [Batch(piece[: self.length], piece[1 : self.length + 1]) for piece in pieces]

    def joined(self, split: str, most_characters: int) -> str:
        texts = []
        characters = 0
        for document in self.documents[split]:
            texts.append(document if isinstance(document, str) else render(self.tokenizer, document))
            characters += len(texts[-1])
            if characters >= most_characters:
                break
        return "\n\n".join(texts)[:most_characters]

    def trained_on(self, examples: int, seed: int) -> set[int]:
        """The checksums of the sentences in the first training examples, and in chats that may be put after them."""
        passages = self.passages["train"]
        drawn = shuffled(len(passages), seed, 0)[: examples + (self.length if self.has_chats else 0)]
        checksums: set[int] = set()
        for index in drawn:
            with_neighbours = [each for each in passages[max(index - 1, 0) : index + 2] if isinstance(each, str)]
            checksums.update(sentences(passages[index]), sentences("".join(with_neighbours)))  # a cut may split one
        return checksums

    def leave_out(self, trained_on: set[int]) -> None:
        """Takes the text that a run was trained on out of the test documents."""

        def new_part(document: Document) -> Document:
            if not isinstance(document, str):
                return document if is_new(document, trained_on) else []
            return new_text(document, trained_on)

        before = self.documents["test"]
        kept = list(filter(None, map(new_part, before)))
        if not kept:
            raise ValueError(f"the gates were trained on all the test text of {self.data}: test them on other data")
        if left_out := sum(map(loader.characters, before)) - sum(map(loader.characters, kept)):
            self.summary += f" Left out of the test: {left_out:,} characters that the gates were trained on."
        self.documents["test"] = kept

    def describe(self) -> dict[str, Any]:
        """What a run stores of its data, to know it again."""
        checksum = 0
        for passages in self.passages.values():
            for passage in passages:
                checksum = zlib.crc32(json.dumps(passage).encode(), checksum)
        return {"passages": {split: len(passages) for split, passages in self.passages.items()}, "crc32": checksum}


Source = Recall | Corpus  # where a run's sequences come from


def encode(tokenizer: Any, text: str) -> Tensor:
    """The tokens of the text alone, with no special ones added."""
    return torch.tensor(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"], dtype=torch.long)


def cut(documents: Iterable[Document], size: int) -> list[Document]:
    """Passages of `size` characters. Short scraps of text are joined, and a chat stays whole.

    Every document's first passage comes before any second one, so the first few passages are all from different ones.
    """
    placed: list[tuple[int, Document]] = []
    scraps = []
    for document in documents:
        if not isinstance(document, str):
            placed.append((0, document))
            continue
        for start in range(0, len(document), size):
            piece = document[start : start + size]
            if len(piece) > size // 2:
                placed.append((start, piece))
            else:
                scraps.append(piece)
    passages = [passage for _, passage in sorted(placed, key=lambda pair: pair[0])]
    joined = "\n\n".join(scraps)
    return passages + [joined[start : start + size] for start in range(0, len(joined) - size // 8, size)]


def render(tokenizer: Any, chat: Chat, as_prompt: bool = False) -> str:
    try:
        return tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=as_prompt)
    except (TemplateError, TypeError) as error:
        raise ValueError(f"the data holds a chat that the model's template refuses ({error}): {chat!r:.80}") from None


def encode_with_turns(tokenizer: Any, chat: Chat) -> tuple[Tensor, Tensor]:
    """The chat's tokens, and whether each belongs to one of the assistant's turns."""
    text = render(tokenizer, chat)
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts, ends = torch.tensor(encoded["offset_mapping"]).T  # of each token, in characters
    by_assistant = torch.zeros_like(starts, dtype=torch.bool)
    for index, message in enumerate(chat):
        if message["role"] == "assistant":
            start, end = span_of_turn(tokenizer, chat, index, text)
            by_assistant |= (ends > start) & (starts < end)
    return torch.tensor(encoded["input_ids"]), by_assistant


def span_of_turn(tokenizer: Any, chat: Chat, index: int, text: str) -> tuple[int, int]:
    """Where a turn lies in the chat's text, with the token that closes it and without its header.

    Templates may rewrite a turn, so it is found as what changes when a mark is put in its place.
    """
    marked = [*chat[:index], {"role": "assistant", "content": MARK}]
    with_mark = render(tokenizer, marked + chat[index + 1 :])
    same_before = shared_start(text, with_mark)
    same_after = shared_start(text[::-1], with_mark[::-1])
    closing = render(tokenizer, marked).rpartition(MARK)[2]
    return same_before, len(text) - same_after + len(closing)


def shared_start(first: str, second: str) -> int:
    """The number of characters before the first difference."""
    differences = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
