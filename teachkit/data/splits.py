"""Divides data into train, validation and test: by the names of a folder's files, or 90/5/5."""

import re
from collections.abc import Iterable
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


def files_in(folder: Path) -> list[Path]:
    """The files that are not hidden, relative to the folder. Subfolders count unless the top level has every split."""
    top_level = visible_files(folder, "*")
    if {split for file in top_level for split in splits_named_by(file)} == set(SPLITS):
        return top_level
    return visible_files(folder, "**/*")


def visible_files(folder: Path, pattern: str) -> list[Path]:
    files = sorted(path.relative_to(folder) for path in folder.glob(pattern) if path.is_file())
    return [file for file in files if not any(part.startswith((".", "~$", "__")) for part in file.parts)]


def splits_named_by(file: Path) -> list[str]:
    """Only whole words count, so "constraints.txt" and "latest.txt" name no split."""
    words = set(re.findall(r"[^\W\d_]+", str(file).lower()))
    return [split for split, spellings in SPLIT_WORDS.items() if words & spellings]


def assign(files: list[Path], folder: Path) -> dict[str, list[Path]]:
    """The files of each split, or all of them under WHOLE if no name says a split."""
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
        return {WHOLE: files}
    if missing := [split for split in SPLITS if split not in named]:
        found = listed(file for group in named.values() for file in group)
        raise ValueError(
            f"{folder} has files named for {' and '.join(named)} ({found}) and none for {' or '.join(missing)}: "
            "name a file for each of the three splits, or for none"
        )
    return {split: without_respellings(named[split]) for split in SPLITS}


def without_respellings(files: list[Path]) -> list[Path]:
    """The Penn Treebank has each split twice: ptb.train.txt, and ptb.char.train.txt with spaces between letters."""
    return [file for file in files if ".char." not in file.name] or files


def listed(files: Iterable[Path], most: int = 4) -> str:
    names = [str(file) for file in files]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
