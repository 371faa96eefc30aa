"""Where both papers' data comes from: seeded random numbers, text files and the Hugging Face Hub."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import Generator

SPLITS = {"train": "train", "validation": "valid", "test": "test"}  # and the word in each one's file name
STREAMS = ("weights", "train", "validation", "test")


def generator(seed: int, stream: str, step: int = 0) -> Generator:
    """Independent random numbers for each use and step. So test sequences are fresh, and a resumed run is exact."""
    return Generator().manual_seed(
        int(np.random.SeedSequence([seed, STREAMS.index(stream), step]).generate_state(1)[0])
    )


def read_text(path: Path) -> str:
    """Without a byte-order mark, and with every kind of line ending as a newline."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 ({error.reason} at byte {error.start}): save it as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} holds NUL bytes, so it is binary or UTF-16: save it as UTF-8 text")
    if not text.strip():
        raise ValueError(f"{path} is empty")
    return text


def split_files(folder: Path) -> dict[str, Path]:
    found = {}
    for split, word in SPLITS.items():
        files = [path for path in sorted(folder.glob(f"*{word}*")) if path.name[0] != "." and ".char." not in path.name]
        if len(files) != 1:
            raise ValueError(
                f"{folder} must hold one file with {word!r} in its name, found {[path.name for path in files]}"
            )
        found[split] = files[0]
    return found


def load_dataset(name: str, /, **options: Any) -> Any:
    try:
        import datasets
    except ModuleNotFoundError:
        raise ValueError(
            f"downloading {name} needs `pip install datasets[vision]`; or give a local path as data"
        ) from None
    try:
        return datasets.load_dataset(name, **options)
    except OSError as error:
        raise ValueError(f"could not download {name} ({error}): give a local path as data") from None
