"""Divides data into train, validation and test: by the names of a folder's files, or 90/5/5."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

SPLIT_WORDS = {
    "train": {"train", "training"},
    "validation": {"valid", "validation", "val", "dev"},
    "test": {"test", "testing"},
}
SPLITS = tuple(SPLIT_WORDS)
WHOLE = "whole"  # stands in for a split's name when the data is not divided yet
NOT_DATA = re.compile(r"(readme|licen[sc]e)(\.\w+)?|dataset_(infos?|dict)\.json|thumbs\.db|desktop\.ini", re.IGNORECASE)
Items = TypeVar("Items", str, list[Any])


def ninety_five_five(items: Items) -> dict[str, Items]:
    """The three splits of a text or a list, in order."""
    share = max(1, len(items) // 20)
    return {"train": items[: -2 * share], "validation": items[-2 * share : -share], "test": items[-share:]}


def walk(folder: Path, seen: dict[Path, Path]) -> Iterator[Path]:
    """The files that are not hidden. Links are followed."""
    if folder.resolve() in seen:
        raise ValueError(f"{folder} and {seen[folder.resolve()]} are the same folder: remove the link")
    seen[folder.resolve()] = folder
    for path in folder.iterdir():
        if not path.name.startswith((".", "~$", "__")):
            yield from walk(path, seen) if path.is_dir() else [path]


def splits_named_by(file: Path) -> list[str]:
    """Only whole words count, so "constraints.txt" names no split. A capital starts a word, as in "testData.txt"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", str(file))
    words = set(re.findall(r"[^\W\d_]+", spaced.lower()))
    return [split for split, spellings in SPLIT_WORDS.items() if words & spellings]


def assign(files: list[Path], folder: Path) -> dict[str, list[Path]]:
    """The files of each split, or all of them under WHOLE if no name says a split."""
    top_level = [file for file in files if len(file.parts) == 1]
    if {split for file in top_level for split in splits_named_by(file)} == set(SPLITS):
        files = top_level
    files = [file for file in files if not NOT_DATA.fullmatch(file.name)]
    if not files:
        raise ValueError(f"{folder} holds no data files")
    named: dict[str, list[Path]] = {}
    for file in files:
        splits = splits_named_by(file)
        if len(splits) > 1:
            raise ValueError(
                f"{folder / file} is named for {' and '.join(splits)}: rename it, or give it alone as data"
            )
        for split in splits:
            named.setdefault(split, []).append(file)
    if not named:
        refuse_joined_words(files, folder)
        return {WHOLE: files}
    if missing := [split for split in SPLITS if split not in named]:
        found = listed(file for group in named.values() for file in group)
        raise ValueError(
            f"{folder} has files named for {' and '.join(named)} ({found}) and none for {' or '.join(missing)}: "
            "name a file for each of the three splits, or for none"
        )
    return {split: without_respellings(named[split]) for split in SPLITS}


def refuse_joined_words(files: list[Path], folder: Path) -> None:
    """Two names that differ only in a split's word, such as "traindata.txt" and "testdata.txt", are not one corpus."""
    by_name = {str(file).lower(): file for file in files}
    for name, file in by_name.items():
        for word in SPLIT_WORDS["test"] | SPLIT_WORDS["validation"]:
            twin = by_name.get(re.sub("train(ing)?", word, name), file)
            if twin != file:
                raise ValueError(
                    f"{folder} has {file} and {twin}, which look like splits: "
                    "set the split's word apart in each name, as in train_data.txt"
                )


def without_respellings(files: list[Path]) -> list[Path]:
    """The Penn Treebank has each split twice: ptb.train.txt, and ptb.char.train.txt with spaces between letters."""
    return [file for file in files if ".char." not in file.name] or files


def listed(files: Iterable[Path], most: int = 4) -> str:
    names = [str(file) for file in files]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
