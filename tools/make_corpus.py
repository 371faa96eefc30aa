"""Writes the prose and code that the SmolLM2 studies use.

Prose is NLTK's state_union, inaugural and gutenberg corpora. Code is this Python's standard library.
A file belongs to one split. The small and the large corpus have the same validation and test files.
"""

import argparse
import json
import random
import sysconfig
from collections.abc import Iterable
from itertools import chain, zip_longest
from pathlib import Path

Row = dict[str, str]  # a file's "name" and "text"
SHORTEST = 8000  # characters
LONGEST = 61_440  # but for the large corpus's training files, which are whole
HELD_OUT = {"test": 24, "valid": 8}  # files of prose, and as many of code
LIBRARY = Path(sysconfig.get_path("stdlib"))
LEFT_OUT_FOLDERS = {"site-packages", "test", "encodings"}


def shuffled_rows(paths: Iterable[Path], encoding: str, longest: int | None) -> list[Row]:
    rows = [{"name": path.name, "text": path.read_text(encoding)[:longest]} for path in paths]
    rows = [row for row in rows if len(row["text"]) >= SHORTEST]
    random.Random(0).shuffle(rows)
    return rows


def in_turns(prose: list[Row], code: list[Row]) -> list[Row]:
    return [row for row in chain.from_iterable(zip_longest(prose, code)) if row]


def make_splits(corpora: Path, large: bool) -> dict[str, list[Row]]:
    names = ("state_union", "inaugural", "gutenberg")
    prose_files = [path for name in names for path in sorted((corpora / name).glob("*.txt"))]
    if not prose_files:
        raise SystemExit(f"{corpora} must hold NLTK's folders {', '.join(names)}")
    prose = shuffled_rows(sorted(prose_files), "latin-1", LONGEST)
    code = shuffled_rows(sorted(LIBRARY.glob("*.py")), "utf-8", LONGEST)
    splits = {}
    for split, count in HELD_OUT.items():
        splits[split] = in_turns(prose[:count], code[:count])
        del prose[:count], code[:count]
    if not large:
        return splits | {"train": in_turns(prose, code)}
    held_out = {row["name"] for rows in splits.values() for row in rows}
    code_files = [
        path for path in sorted(LIBRARY.rglob("*.py")) if not LEFT_OUT_FOLDERS & set(path.relative_to(LIBRARY).parts)
    ]
    training_files = [path for path in prose_files + code_files if path.name not in held_out]
    return splits | {"train": shuffled_rows(training_files, "latin-1", longest=None)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="NLTK's corpora folder")
    parser.add_argument("out", type=Path)
    parser.add_argument("--large", action="store_true", help="train on whole books and on the library's packages too")
    arguments = parser.parse_args()
    out = arguments.out.expanduser()
    splits = make_splits(arguments.corpora.expanduser(), arguments.large)
    out.mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        (out / f"{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
