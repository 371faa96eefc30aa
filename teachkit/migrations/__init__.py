"""Brings what an earlier release stored up to date, as it is loaded. No other code knows of old files.

Each `upgrade` edits a file's JSON in place, and leaves today's content as it is.
"""

import json
import re
from pathlib import Path
from typing import Any

from teachkit.migrations import sas

FIRST_PRESETS = Path(__file__).parents[1] / "assets" / "presets-0.1.json"
ADDED_SAB_FIELDS = {"gradient_floor": 0.0, "query_scale": 2.5, "peak_until": None}


def upgrade(kind: str, content: dict[str, Any]) -> None:
    rows = content["values"] if isinstance(content.get("values"), list) else []
    for row in rows:
        if "label" in row:  # a row had only its label: "SAB (5, 5)" has the key "sab-5-5"
            row.setdefault("method", re.sub(r"[^a-z0-9]+", "-", row["label"].lower()).strip("-"))
    for settings in [content.get("settings", {}), *(row.get("recipe", {}) for row in rows)]:
        upgrade_sab_settings(settings)
        sas.upgrade_settings(settings)
    sas.upgrade_rows(rows, content.get("settings", {}))
    if kind == "gates" and "settings" in content:  # in version 1, the dense layers were those before `start_layer`
        content["settings"].setdefault("dense_layers", list(range(content.pop("start_layer", 0))))


def upgrade_sab_settings(settings: dict[str, Any]) -> None:
    if "scorer_rate" not in settings:
        return
    for name, value in ADDED_SAB_FIELDS.items():
        settings.setdefault(name, value)
    if settings["model"] in ("lstm", "attention"):  # the preset's budgets were stored, and not the model's
        settings["k_trunc"] = None
    if settings["model"] in ("attention", "attention-truncated"):
        settings["k_top"] = None
    settings.pop("model_code", None)


def first_settings(preset: str, changes: dict[str, Any]) -> dict[str, Any] | None:
    """The settings that release 0.1 gave a run, which it stored without the request that they came from."""
    presets = json.loads(FIRST_PRESETS.read_bytes())
    if preset not in presets:
        return None
    content = {"settings": presets[preset] | changes}
    upgrade("checkpoint", content)
    return content["settings"]
