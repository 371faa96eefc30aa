"""Token sequences to train and test gates on: text, JSON Lines, a Hub data set, or a made-up recall task."""

import json
import unicodedata
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from teachkit.data import SPLITS, generator, load_dataset, read_text, split_files

IGNORED = -100
CHARACTERS = 5  # for each token, so that a passage nearly always fills a sequence
Document = str | list[dict[str, Any]]  # text, or chat messages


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
        keys, values = (
            torch.randperm(self.KEYS, generator=random),
            torch.randint(self.VALUES, [self.KEYS], generator=random),
        )
        tokens = self.VOCABULARY - 1 - torch.randint(self.FILLERS, [haystack], generator=random)
        tokens[torch.randperm(haystack, generator=random)[: self.KEYS]] = keys * self.VALUES + values
        labels = torch.cat([torch.full([haystack], IGNORED), pairs + self.KEYS + values])
        return Batch(torch.cat([tokens, pairs + keys]), labels)

    def held_out(self, split: str, size: int) -> list[Batch]:
        return [self.example(split, index) for index in range(size)]


class Corpus(Source):
    """Passages are tokenised when they are drawn, so a large corpus starts at once. Each epoch has its own order."""

    def __init__(self, data: str | Path, tokenizer: Any, length: int) -> None:
        self.tokenizer, self.length = tokenizer, length
        self.passages = {split: cut(documents, length * CHARACTERS) for split, documents in load(data).items()}
        for split, passages in self.passages.items():
            if not passages:
                raise ValueError(f"{data} is too small: nothing is left for the {split} split")
            if not tokenizer.chat_template and any(not isinstance(each, str) for each in passages):
                raise ValueError(f"{data} holds chat messages, and {tokenizer.name_or_path} has no chat template")

    def encode(self, passage: Document, prompt: bool = False) -> Tensor:
        if isinstance(passage, str):
            return torch.tensor(self.tokenizer(passage, verbose=False)["input_ids"])
        text = self.tokenizer.apply_chat_template(passage, tokenize=False, add_generation_prompt=prompt)
        return torch.tensor(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def example(self, split: str, index: int, seed: int = 0) -> Batch:
        passages = self.passages[split]
        epoch, place = divmod(index, len(passages))
        passage = passages[shuffled(len(passages), seed, epoch)[place] if split == "train" else place]
        if epoch and isinstance(passage, str):  # later epochs also reach the end, which the first may cut off
            spare = int(len(passage) * max(0, 1 - (self.length + 1) / len(self.encode(passage))))
            passage = passage[int(torch.randint(spare + 1, (), generator=generator(seed, split, index))) :]
        tokens = self.encode(passage)[: self.length + 1]
        return Batch(tokens[:-1], tokens[1:])

    def held_out(self, split: str, size: int) -> list[Batch]:
        return [self.example(split, index) for index in range(min(size, len(self.passages[split])))]

    def describe(self) -> dict[str, Any]:
        checksum = 0
        for passage in (passage for passages in self.passages.values() for passage in passages):
            checksum = zlib.crc32(json.dumps(passage).encode(), checksum)
        return {"passages": {split: len(passages) for split, passages in self.passages.items()}, "crc32": checksum}


@lru_cache(2)
def shuffled(count: int, seed: int, epoch: int) -> list[int]:
    return torch.randperm(count, generator=generator(seed, "weights", 1 + epoch)).tolist()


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
            ranked.append((at, piece)) if len(piece) > size // 2 else scraps.append(piece)
    joined = "\n\n".join(scraps)
    passages = [passage for _, passage in sorted(ranked, key=lambda pair: pair[0])]
    return passages + [joined[at : at + size] for at in range(0, len(joined) - size // 8, size)]


def load(data: str | Path) -> dict[str, list[Document]]:
    """A folder has a file for each split. Anything else is split 90/5/5: by document, or by position if it has one."""
    path = Path(data)
    if path.is_dir():
        return {split: read_documents(file) for split, file in split_files(path).items()}
    if path.exists():
        documents = read_documents(path)
    elif path.suffix in (".txt", ".json", ".jsonl", ".md") or str(data).count("/") != 1 or str(data)[0] in "./~":
        raise ValueError(
            f"data must be a file, a folder or a Hub data set such as owner/name, and {data} does not exist"
        )
    else:
        name, _, subset = str(data).partition(":")
        rows = load_dataset(name, **({"name": subset} if subset else {}), split="train")
        documents = [document(row, f"{data}, row {number}") for number, row in enumerate(rows, 1)]
    if len(documents) < 3 and all(isinstance(each, str) for each in documents):
        text = "\n\n".join(map(str, documents))
        return {split: [part] for split, part in zip(SPLITS, ninety_five_five(text), strict=True)}
    order = [documents[index] for index in shuffled(len(documents), 0, 0)]
    return dict(zip(SPLITS, ninety_five_five(order), strict=True))


def ninety_five_five(items: Any) -> tuple[Any, Any, Any]:
    share = max(1, len(items) // 20)
    return items[: -2 * share], items[-2 * share : -share], items[-share:]


def read_documents(path: Path) -> list[Document]:
    text = read_text(path)
    if path.suffix.lower() not in (".jsonl", ".json", ".ndjson"):
        return [unicodedata.normalize("NFC", text.strip("\n"))]
    documents = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                row = json.loads(line)
            except ValueError as error:
                raise ValueError(f"{path}, line {number} is not JSON ({error}): give one object on each line") from None
            documents.append(document(row, f"{path}, line {number}"))
    return documents


def document(row: Any, where: str) -> Document:
    text, messages = (row.get(field) if isinstance(row, dict) else None for field in ("text", "messages"))
    if (
        isinstance(messages, list)
        and messages
        and all(isinstance(m, dict) and {"role", "content"} <= set(m) for m in messages)
    ):
        return messages
    if isinstance(text, str):
        return unicodedata.normalize("NFC", text)
    raise ValueError(f'{where} must have a string "text", or "messages" that each have a "role" and a "content"')
