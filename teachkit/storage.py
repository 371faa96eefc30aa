"""Files that teachkit writes. Each names its format and version, is replaced atomically, and holds no code."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from teachkit import migrations

ASSETS = Path(__file__).parent / "assets"
MODEL_FILE = "model.safetensors"
GATES_FILE = "gates.safetensors"
ATTN_GATES_FILE = "attn_gate_weights.pth"  # in the format of SAS's authors
BACKBONE_FOLDER = "backbone"
CHECKPOINT_FILE = "checkpoint.safetensors"
RESULT_FILE = "result.json"
EXAMPLE_FILE = "example.safetensors"
TRAINED_ON_FILE = "trained-on.json"
VERSIONS = {"model": 1, "checkpoint": 1, "gates": 2, "record": 2, "figures": 1, "example": 1}


def holds_run(folder: Path) -> bool:
    return (folder / CHECKPOINT_FILE).exists() or (folder / RESULT_FILE).exists()


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """A hidden folder for files that are not whole yet."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".teachkit-", folder, ignore_cleanup_errors=True) as partial:
        yield Path(partial)


def sweep(folder: Path) -> None:
    """Removes the scratch that a kill left behind."""
    for partial in list(folder.glob(".teachkit-*.partial")):
        shutil.rmtree(partial, ignore_errors=True)


def write_folder(folder: Path, write: Callable[[Path], object], name: str = "") -> None:
    """`write` fills a folder, whose files then move in. Even after a kill, each is the old one or the new one.

    `name` is that of the file, if only one is written.
    """
    try:
        with scratch(folder) as partial:
            write(partial)
            for path in sorted(path for path in partial.rglob("*") if path.is_file()):
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
                target = folder / path.relative_to(partial)
                target.parent.mkdir(exist_ok=True)
                path.replace(target)
    except (OSError, SafetensorError) as error:  # a full disk names no path, and other errors name the scratch
        raise OSError(f"could not write {folder / name}: {getattr(error, 'strerror', None) or error}") from error


def write_atomically(path: Path, data: bytes) -> None:
    write_folder(path.parent, lambda partial: (partial / path.name).write_bytes(data), path.name)


def encode(kind: str, content: dict[str, Any]) -> str:
    return json.dumps({"format": f"teachkit.{kind}", "version": VERSIONS[kind], **content}, separators=(",", ":"))


def decode(kind: str, text: str | bytes, path: Path) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except ValueError as error:
        raise ValueError(f"{path} is damaged or is not JSON: {error}") from None
    found = content.pop("format", None) if isinstance(content, dict) else None
    if found != f"teachkit.{kind}":
        raise ValueError(f"{path} is not a teachkit {kind}: its format is {found!r}")
    if (version := content.pop("version", None)) not in range(1, VERSIONS[kind] + 1):
        raise ValueError(
            f"{path} has {kind} format {version} and this teachkit reads {VERSIONS[kind]}: upgrade teachkit"
        )
    migrations.upgrade(kind, content)
    return content


def save_json(path: Path, kind: str, content: dict[str, Any]) -> None:
    write_atomically(path, f"{encode(kind, content)}\n".encode())


def load_json(path: Path, kind: str) -> dict[str, Any]:
    return decode(kind, path.read_bytes(), path)


def save_tensors(path: Path, kind: str, tensors: dict[str, Tensor], content: dict[str, Any]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(tensors, {"teachkit": encode(kind, content)}))


def load_tensors(path: Path, kind: str, only_description: bool = False) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            description = decode(kind, (file.metadata() or {}).get("teachkit", "{}"), path)
            names = [] if only_description else file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, description
    except SafetensorError as error:
        raise ValueError(f"{path} is cut short or is not a safetensors file: {error}") from None


def load_description(path: Path, kind: str) -> dict[str, Any]:
    return load_tensors(path, kind, only_description=True)[1]


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `prefixed`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
