"""A result record holds measured values with all that is needed to measure them again."""

import hashlib
import json
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from teachkit import __version__, storage

Stored = dict[str, Any]  # a record, or a part of one, as its JSON file holds it
Load = Callable[[str], Stored]  # from a study's name to its record
Values = TypeVar("Values")


@dataclass(frozen=True)
class Record(Generic[Values]):
    """A record that has been parsed. Each kind of study has its own class for the `values`."""

    name: str
    date: str
    hardware: str
    threads: int
    versions: dict[str, str]
    settings: dict[str, Any]
    values: Values


def parse(stored: Stored, parse_values: Callable[[Any], Values]) -> Record[Values]:
    return replace(Record(**stored), values=parse_values(stored["values"]))


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def hardware(device: str = "cpu") -> str:
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_name(device)
    from llvmlite.binding import get_host_cpu_name

    return f"{get_host_cpu_name()} CPU"


def make(name: str, settings: dict[str, Any], values: Any, device: str = "cpu") -> Stored:
    return {
        "name": name,
        "date": date.today().isoformat(),
        "hardware": hardware(device),
        "threads": torch.get_num_threads(),
        "versions": {"teachkit": __version__, "torch": str(torch.__version__), "python": platform.python_version()},
        "settings": settings,
        "values": values,
    }


def folder(results: Path, hardware: str) -> Path:
    """Records of different hardware never replace each other."""
    return results / slug(hardware)


def run_folder(home: Path, kind: str, settings: dict[str, Any]) -> Path:
    """Studies share the runs that they have in common."""
    return home / "runs" / f"{kind}-{digest(settings)[:10]}"


def digest(values: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def save(record: Stored, path: Path) -> None:
    storage.save_json(path, "record", record)


def file(record: Stored, results: Path) -> Path:
    """Save the record in its place under `results`."""
    path = folder(results, record["hardware"]) / f"{record['name']}.json"
    save(record, path)
    return path


def load(source: str | Path) -> Stored:
    """A shipped record by its name, or any record by its path."""
    shipped = {path.stem: path for path in (storage.ASSETS / "records").glob("*.json")}
    path = shipped.get(source, Path(source).expanduser()) if isinstance(source, str) else source
    if not path.is_file():
        raise ValueError(f"source must be a record's path or one of {', '.join(sorted(shipped))}, got {str(source)!r}")
    return storage.load_json(path, "record")
