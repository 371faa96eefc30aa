"""Character language modelling, in bits per character: the Penn Treebank, Text8 or any text."""

import math
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from teachkit.data import loader, seen
from teachkit.data.splits import SPLITS, WHOLE, ninety_five_five
from teachkit.sab.tasks import BATCH, Batch, Task

HUB = {  # the data set, its revision and its column
    "ptb": ("ptb-text-only/ptb_text_only", "refs/convert/parquet", "sentence"),
    "text8": ("afmck/text8", "main", "text"),
}


def tidy(documents: Iterable[Any], strip: bool) -> str:
    """One spelling for text however it was saved: composed accents, no blank lines, a newline after each line."""
    lines = (line for document in documents for line in document.replace("\r\n", "\n").split("\n"))
    text = "".join(f"{line.strip() if strip else line}\n" for line in lines if line.strip())
    return unicodedata.normalize("NFC", text)


def load_text(name: str, data: str | Path | None, column: str | None = None) -> dict[str, str]:
    """The text of each split. Data whose files name no splits is divided 90/5/5 by position, like Text8."""
    strip = name in HUB  # the Treebank's files pad each line with spaces
    if data is None:
        if name not in HUB:
            raise ValueError("the text task needs data: a file of text, a table with a column of text, or a folder")
        repository, revision, hub_column = HUB[name]
        dataset = loader.load_dataset(repository, revision=revision)
        return {split: tidy(dataset[split][hub_column], strip) for split in SPLITS}

    loaded = loader.load(data, column)
    if not all(isinstance(each, str) for documents in loaded.parts.values() for each in documents):
        raise ValueError(f"{data} holds chat messages, and SAB reads text: choose a column of text with --column")
    texts = {part: tidy(documents, strip) for part, documents in loaded.parts.items()}
    if WHOLE in texts:
        texts = ninety_five_five(texts[WHOLE])
    print(loaded.summary({split: [text] for split, text in texts.items()}), file=sys.stderr)
    return texts


class Characters(Task):
    """Predict the next character. Each segment starts from an empty state, in training and in evaluation."""

    metric = "bpc"
    test_size = None

    def __init__(self, texts: dict[str, str], length: int, alphabet: str | None = None) -> None:
        """Give the `alphabet` of a trained model to evaluate it on other text."""
        found = set().union(*texts.values())
        self.texts = texts
        self.length = length
        self.alphabet = alphabet or "".join(sorted(found))
        if unknown := "".join(sorted(found - set(self.alphabet))):
            raise ValueError(f"the text has {len(unknown)} characters that the model has never seen: {unknown[:20]!r}")
        for split, text in texts.items():
            if len(text) <= length:
                raise ValueError(
                    f"the {split} text has {len(text)} characters, too few for length={length}: give more text"
                )
        self.input_size = self.output_size = len(self.alphabet)
        self.codes = {split: self.encode(text) for split, text in texts.items()}

    def encode(self, text: str) -> np.ndarray:
        """Each character's place in the alphabet."""
        code = np.zeros(sys.maxunicode + 1, np.int32)
        code[list(map(ord, self.alphabet))] = range(len(self.alphabet))
        return code[np.frombuffer(text.encode("utf-32-le"), np.uint32)]

    def segments(self, split: str, starts: Tensor) -> Batch:
        """One-hot characters from each start, with the character after each as its target."""
        positions = starts[:, None] + torch.arange(self.length + 1)  # [batch, length + 1]
        codes = torch.from_numpy(self.codes[split])[positions].long()
        x = torch.zeros(len(starts), self.length, self.input_size)
        return Batch(x.scatter_(2, codes[:, :-1, None], 1), codes[:, 1:])

    def batch(self, size: int, random: Generator) -> Batch:
        return self.segments("train", torch.randint(len(self.codes["train"]) - self.length, (size,), generator=random))

    def held_out(self, split: str, size: int) -> Iterator[Batch]:
        for starts in torch.arange(0, len(self.codes[split]) - self.length, self.length)[:size].split(BATCH):
            yield self.segments(split, starts)

    def metrics(self, outputs: Tensor, target: Tensor) -> dict[str, Tensor]:
        return {"bpc": self.loss(outputs, target) / math.log(2)}

    def training_checksums(self) -> set[int]:
        return set(seen.sentences(self.texts["train"]))

    def leave_out(self, trained_on: set[int]) -> None:
        kept = seen.new_text(self.texts["test"], trained_on)
        if len(kept) <= self.length:
            raise ValueError("the run was trained on this data's test text: test it on other data")
        if left_out := len(self.texts["test"]) - len(kept):
            print(f"Left out of the test: {left_out:,} characters that the run was trained on.", file=sys.stderr)
        self.codes["test"] = self.encode(kept)

    def describe(self) -> dict[str, Any]:
        sizes = {split: len(codes) for split, codes in self.codes.items()}
        checksums = [zlib.crc32(codes.data) for codes in self.codes.values()]
        return {"alphabet": self.alphabet, "sizes": sizes, "crc32": checksums}
