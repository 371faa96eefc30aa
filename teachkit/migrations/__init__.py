"""Brings what an earlier release stored up to date, as it is loaded. No other code knows of old files.

Each module's `upgrade` edits a file's JSON in place, and leaves today's content as it is.
"""

import json
import re
from pathlib import Path
from typing import Any

from teachkit.migrations import gates, sab, sas

FIRST_PRESETS = Path(__file__).parents[1] / "assets" / "presets-0.1.json"


def upgrade(kind: str, content: dict[str, Any]) -> None:
    rows = content["values"] if isinstance(content.get("values"), list) else []
    for row in rows:
        if "label" in row:  # a row had only its label: "SAB (5, 5)" has the key "sab-5-5"
            row.setdefault("method", re.sub(r"[^a-z0-9]+", "-", row["label"].lower()).strip("-"))
    for module in (sab, sas, gates):
        module.upgrade(kind, content)


def first_settings(preset: str, changes: dict[str, Any]) -> dict[str, Any] | None:
    """The settings that release 0.1 gave a run, which it stored without the request that they came from."""
    presets = json.loads(FIRST_PRESETS.read_bytes())
    if preset not in presets:
        return None
    content = {"settings": presets[preset] | changes}
    upgrade("checkpoint", content)
    return content["settings"]
