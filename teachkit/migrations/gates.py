"""The description in a file of gates."""

from typing import Any


def upgrade(kind: str, content: dict[str, Any]) -> None:
    """In version 1, the dense layers were those before `start_layer`."""
    if kind == "gates" and "settings" in content:
        content["settings"].setdefault("dense_layers", list(range(content.pop("start_layer", 0))))
