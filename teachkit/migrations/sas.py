"""The settings and records of SAS's runs."""

from typing import Any


def upgrade(kind: str, content: dict[str, Any]) -> None:
    rows = content["values"] if isinstance(content.get("values"), list) else []
    for settings in [content.get("settings", {}), *(row.get("recipe", {}) for row in rows)]:
        if "distil_rate" in settings:
            settings.setdefault("loss_on", "all")
