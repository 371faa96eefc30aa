"""The description in a file of gates."""

from typing import Any


def upgrade(kind: str, content: dict[str, Any]) -> None:
    if kind == "gates":
        content.setdefault("start_layer", 0)
