"""Files that teachkit writes. Each names its format and version, is replaced atomically, and holds no code."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

ASSETS = Path(__file__).parent / "assets"
VERSIONS = {"model": 1, "checkpoint": 1, "gates": 1, "record": 1, "figures": 1}


def write_atomically(path: Path, data: bytes) -> None:
    """A reader, even after a kill, finds the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
    if (version := content.pop("version", None)) != VERSIONS[kind]:
        raise ValueError(
            f"{path} has {kind} format {version} and this teachkit reads {VERSIONS[kind]}: upgrade teachkit"
        )
    return content


def save_json(path: Path, kind: str, content: dict[str, Any]) -> None:
    write_atomically(path, f"{encode(kind, content)}\n".encode())


def load_json(path: Path, kind: str) -> dict[str, Any]:
    return decode(kind, path.read_bytes(), path)


def save_tensors(path: Path, kind: str, tensors: dict[str, Tensor], content: dict[str, Any]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(tensors, {"teachkit": encode(kind, content)}))


def load_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            content = decode(kind, (file.metadata() or {}).get("teachkit", "{}"), path)
            return {name: file.get_tensor(name).clone() for name in file.keys()}, content  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is cut short or is not a safetensors file: {error}") from None


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `prefixed`."""
    return {
        name.removeprefix(f"{prefix}/"): tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")
    }
