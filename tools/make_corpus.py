"""Writes the prose and code that the SmolLM2 study uses: python tools/make_corpus.py NLTK_CORPORA OUT

Prose is NLTK's state_union, inaugural and gutenberg corpora. Code is this Python's standard library.
A file belongs to one split, and gives a few passages at most, so that no long book outweighs the rest.
"""

import json
import random
import sys
import sysconfig
from pathlib import Path

SHORTEST, LONGEST = 8000, 61_440  # characters
HELD_OUT = {"test": 24, "valid": 8}  # files of each kind


def texts(paths: list[Path], encoding: str) -> list[dict[str, str]]:
    rows = [{"name": path.name, "text": path.read_text(encoding)[:LONGEST]} for path in sorted(paths)]
    rows = [row for row in rows if len(row["text"]) >= SHORTEST]
    random.Random(0).shuffle(rows)
    return rows


if __name__ == "__main__":
    corpora, out = Path(sys.argv[1]), Path(sys.argv[2])
    prose = texts(
        [p for name in ("state_union", "inaugural", "gutenberg") for p in (corpora / name).glob("*.txt")], "latin-1"
    )
    code = texts(list(Path(sysconfig.get_path("stdlib")).glob("*.py")), "utf-8")
    out.mkdir(parents=True, exist_ok=True)
    for split, count in {**HELD_OUT, "train": max(len(prose), len(code))}.items():
        turns = sorted([*enumerate(prose[:count]), *enumerate(code[:count])], key=lambda pair: pair[0])
        (out / f"{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for _, row in turns))
        prose, code = prose[count:], code[count:]
