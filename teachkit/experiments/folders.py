"""A run's folder belongs to one run: the same settings take it up again, and any others are refused."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from teachkit import storage
from teachkit.experiments import records
from teachkit.sab.zoo import MODEL_FILE
from teachkit.sas import files

CHECKPOINT, RESULT = "checkpoint.safetensors", "result.json"
WEIGHTS = (MODEL_FILE, files.OURS, files.THEIRS, files.BACKBONE)


@contextmanager
def claim(folder: Path, settings: dict[str, Any], weights: str, writes: bool = True) -> Iterator[records.Record | None]:
    """Keeps other commands out of the folder while a run goes on in it. Gives the run's record if it has `finished`."""
    if (record := finished(folder, settings, weights)) or not writes:
        yield record
        return
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")  # which a kill releases
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for the command that is training in {folder}", file=sys.stderr)
        held = lock.acquire()
    with held:
        storage.sweep(folder)
        storage.sweep(folder / files.BACKBONE)
        yield finished(folder, settings, weights)


def finished(folder: Path, settings: dict[str, Any], weights: str) -> records.Record | None:
    """The run's record, if it has finished and its `weights` are still there. Another run's folder is refused."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file: choose a folder for the output")
    if (folder / RESULT).exists():
        record = records.load(folder / RESULT)
        require_same(record["settings"], settings, folder)
        if (folder / weights).exists():
            return record
    if (folder / CHECKPOINT).exists():
        require_same(storage.load_description(folder / CHECKPOINT, "checkpoint")["settings"], settings, folder)
    elif found := [name for name in WEIGHTS if (folder / name).exists()]:
        raise ValueError(f"{folder} holds another run's {found[0]}: choose another output folder")
    return None


def require_same(stored: dict[str, Any], wanted: dict[str, Any], folder: Path) -> None:
    changes = [
        "other data" if name == "data" else f"{name} {stored.get(name)!r}, not {value!r}"
        for name, value in wanted.items()
        if stored.get(name) != value
    ]
    if changes:
        raise ValueError(f"{folder} holds another run ({'; '.join(changes[:3])}): choose another output folder")
