"""Where both papers' data comes from: seeded random numbers, text files and the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Generator

from teachkit import checks

SPLITS = {"train": "train", "validation": "valid", "test": "test"}  # and the word in each one's file name
STREAMS = ("weights", "train", "validation", "test")
COPIES = 8  # bytes of memory for each byte of a text, on its way to training


def generator(seed: int, stream: str, step: int = 0) -> Generator:
    """Independent random numbers for each use and step. So test sequences are fresh, and a resumed run is exact."""
    (state,) = np.random.SeedSequence([seed, STREAMS.index(stream), step]).generate_state(1)
    return Generator().manual_seed(int(state))


@contextmanager
def drawing_from(random: Generator) -> Iterator[None]:
    """For code that uses the global random numbers, such as a new module. The caller's are left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(random.get_state())
        yield


@lru_cache(2)
def shuffled(count: int, seed: int, epoch: int) -> list[int]:
    return torch.randperm(count, generator=generator(seed, "weights", 1 + epoch)).tolist()


def ninety_five_five(items: Any) -> dict[str, Any]:
    """The three splits of a text or a list, in order."""
    share = max(1, len(items) // 20)
    return dict(zip(SPLITS, (items[: -2 * share], items[-2 * share : -share], items[-share:]), strict=True))


def read_text(path: Path) -> str:
    """Without a byte-order mark, and with every kind of line ending as a newline."""
    checks.memory(COPIES * path.stat().st_size, "cpu", f"reading {path}")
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
            f"downloading {name} needs datasets: pip install datasets pillow, or give a local path as data"
        ) from None
    try:
        return datasets.load_dataset(name, **options)
    except OSError as error:
        raise ValueError(f"could not download {name} ({error}): give a local path as data") from None
