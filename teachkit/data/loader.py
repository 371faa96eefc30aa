"""The one loader of both papers: from a file, a folder or a Hub data set to documents."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import shorten
from typing import Any

from teachkit.data import columns, formats, splits
from teachkit.data.columns import Document, Row
from teachkit.data.seeds import shuffled
from teachkit.data.splits import WHOLE

HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(:.+)?")  # owner/name, or owner/name:subset


@dataclass
class Loaded:
    """The documents of some data, and where they came from."""

    source: str
    parts: dict[str, list[Document]] = field(default_factory=dict)  # by split, or all under WHOLE
    files: list[Path] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)
    columns: set[str] = field(default_factory=set)
    has_rows: bool = False  # whether any of it is a table
    memory: formats.Memory = field(default_factory=formats.Memory)

    def split(self) -> dict[str, list[Document]]:
        """The splits that the files name, or else 90/5/5: rows at random, and plain text by position."""
        if WHOLE not in self.parts:
            return self.parts
        documents = self.parts[WHOLE]
        texts = [each for each in documents if isinstance(each, str)]
        if len(texts) == len(documents) and (not self.has_rows or len(texts) < len(splits.SPLITS)):
            return {split: [text] for split, text in splits.ninety_five_five("\n\n".join(texts)).items()}
        return splits.ninety_five_five([documents[index] for index in shuffled(len(documents), 0, 0)])

    def summary(self, divided: Mapping[str, Sequence[Document]]) -> str:
        """One line that says what was read, and how large each split is."""
        found = [counted(sum(map(len, self.parts.values())), "document")]
        if self.files:
            found.insert(0, f"{counted(len(self.files), 'file')} ({splits.listed(self.files)})")
        if self.columns:
            found.append(f"column {' and '.join(map(repr, sorted(self.columns)))}")
        sizes = ", ".join(f"{split} {sum(map(characters, documents)):,}" for split, documents in divided.items())
        left_out = f" Left out: {splits.listed(self.left_out)}." if self.left_out else ""
        return f"Read {self.source}: {', '.join(found)}. Characters: {sizes}.{left_out}"

    def add_file(self, split: str, folder: Path, file: Path, column: str | None) -> None:
        path = folder / file
        content = formats.read(path, self.memory)
        self.files.append(file)
        if not isinstance(content, str):
            self.add_rows(split, content, column, str(path))
        elif column is not None:
            raise ValueError(f"{path} is plain text, so it has no column {column!r}: name it .csv or .tsv if it is one")
        else:
            self.parts.setdefault(split, []).append(columns.composed(content.strip("\n"), str(path)))

    def add_rows(self, split: str, rows: list[Row], column: str | None, source: str) -> None:
        if not rows:
            raise ValueError(f"{source} is empty: it has no rows of data")
        chosen = columns.choose(rows, column, source)
        documents = [columns.document(row, chosen, source) for row in rows]
        if not any(documents):
            raise ValueError(f"{source} is empty: no row has any text")
        self.parts.setdefault(split, []).extend(documents)
        self.columns.update(chosen)
        self.has_rows = True


def load(data: str | Path, column: str | None = None) -> Loaded:
    """Reads a file, a folder, or the train split of a Hub data set. `column` names a table's column of text."""
    path = Path(data).expanduser()
    loaded = Loaded(str(data))
    if path.is_dir():
        files = sorted(file.relative_to(path) for file in splits.walk(path, {}))
        for split, group in splits.assign(files, path).items():
            for file in group:
                loaded.add_file(split, path, file, column)
        loaded.left_out = sorted(set(files) - set(loaded.files))
    elif path.exists():
        loaded.add_file(WHOLE, path.parent, Path(path.name), column)
    elif HUB_NAME.fullmatch(str(data)) and path.suffix.lower() not in formats.SUFFIXES:
        name, _, subset = str(data).partition(":")
        values = load_dataset(name, name=subset or None, split="train")
        loaded.memory.reserve_table(values.data.nbytes, values.num_rows, values.num_columns, data)
        rows = [Row(f"row {number}", value) for number, value in enumerate(values, 1)]
        loaded.add_rows(WHOLE, rows, column, str(data))
    else:
        raise ValueError(f"data must be a file, a folder or a Hub data set (owner/name), and {data} does not exist")
    return loaded


def load_dataset(name: str, /, **options: Any) -> Any:
    """Downloads a data set from the Hugging Face Hub."""
    try:
        import datasets
    except ModuleNotFoundError:
        raise ValueError(f"{name} needs datasets: pip install datasets pillow, or give a local path as data") from None
    try:
        return datasets.load_dataset(name, **options)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        cause = shorten(str(error), 300)
        raise ValueError(f"could not load {name} from the Hub ({cause}): give a local path as data") from None


def characters(document: Document) -> int:
    if isinstance(document, str):
        return len(document)
    return sum(len(str(message.get("content") or "")) for message in document)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
