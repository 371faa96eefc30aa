"""The settings of SAB's runs, wherever they are stored."""

from typing import Any

ADDED_FIELDS = {"gradient_floor": 0.0, "query_scale": 2.5, "peak_until": None}


def upgrade(kind: str, content: dict[str, Any]) -> None:
    rows = content["values"] if isinstance(content.get("values"), list) else []
    for settings in [content.get("settings", {}), *(row.get("recipe", {}) for row in rows)]:
        if "scorer_rate" not in settings:
            continue
        for name, value in ADDED_FIELDS.items():
            settings.setdefault(name, value)
        if settings["model"] in ("lstm", "attention"):  # the preset's budgets were stored, and not the model's
            settings["k_trunc"] = None
        if settings["model"] in ("attention", "attention-truncated"):
            settings["k_top"] = None
        settings.pop("model_code", None)
