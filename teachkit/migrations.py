"""Brings what an earlier release stored up to date, as it is loaded. No other code knows of old files.

Each `upgrade` edits a file's JSON in place, and leaves today's content as it is.
"""

import json
import re
from pathlib import Path
from typing import Any

FIRST_PRESETS = Path(__file__).parent / "assets" / "presets-0.1.json"
ADDED_SAB_FIELDS = {"gradient_floor": 0.0, "query_scale": 2.5, "peak_until": None}
TRIAL_NAME = re.compile(r"(?P<measure>\w+)( at)?( (?P<length>\d+),?)?( top_k (?P<top_k>\d+))?(, (?P<text>\w+))?")
WHOLE_NAMES = {"loss at 4096": "loss at 4096, top_k 31"}  # release 0.1 left this budget out of the name
BASELINE_KEYS = {"sliding-window": "window", "streamingllm": "streaming", "first-block-window": "first-and-window"}


def upgrade(kind: str, content: dict[str, Any]) -> None:
    rows = content["values"] if isinstance(content.get("values"), list) else []
    for settings in [content.get("settings", {}), *(row.get("recipe", {}) for row in rows)]:
        upgrade_settings(settings)
    for index, row in enumerate(rows):
        if "label" in row:  # a row had only its label: "SAB (5, 5)" has the key "sab-5-5"
            row.setdefault("method", re.sub(r"[^a-z0-9]+", "-", row["label"].lower()).strip("-"))
        if "trials" in row:
            rows[index] = typed_row(row, content["settings"])
        elif "budget" in row:
            upgrade_timing(row)
    if kind == "gates" and "settings" in content:  # in version 1, the dense layers were those before `start_layer`
        content["settings"].setdefault("dense_layers", list(range(content.pop("start_layer", 0))))


def upgrade_settings(settings: dict[str, Any]) -> None:
    if settings.get("own_code"):  # each name was followed by a checksum of the code
        settings["own_code"] = [re.sub("-[0-9a-f]{8}$", "", name) for name in settings["own_code"]]
    if "distil_rate" in settings:  # a SAS recipe
        settings.setdefault("loss_on", "all")
    if "scorer_rate" in settings:  # a SAB recipe
        for name, value in ADDED_SAB_FIELDS.items():
            settings.setdefault(name, value)
        if settings["model"] in ("lstm", "attention"):  # the preset's budgets were stored, and not the model's
            settings["k_trunc"] = None
        if settings["model"] in ("attention", "attention-truncated"):
            settings["k_top"] = None
        settings.pop("model_code", None)


def upgrade_timing(row: dict[str, Any]) -> None:
    row["budget_tokens"] = row.pop("budget")
    if "top_k" in row:
        row["select"] = row.pop("top_k")
    if peers := {name: row.pop(name) for name in ("dense_uncompiled", "flex", "flex_failure") if name in row}:
        row["peers"] = peers


def typed_row(row: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """A SAS study's row named its trials in words, and held the values of its training among its own."""
    own = {name: row.pop(name) for name in ("method", "label", "recipe", "diverged") if name in row}
    own["method"] = BASELINE_KEYS.get(own["method"], own["method"])
    trials = row.pop("trials")
    for result in trials.values():  # release 0.1 did not store the sequences' lengths
        result.setdefault("tokens", [0] * len(result.get("losses") or result.get("lengths") or []))
    results = [{"trial": typed_trial(name, result, settings), "result": result} for name, result in trials.items()]
    return own | {"results": results, "training": row}


def typed_trial(name: str, result: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """A name left out the length and the budget if they were the study's own."""
    parts = TRIAL_NAME.fullmatch(WHOLE_NAMES.get(name, name))
    if parts is None:
        raise ValueError(f"the record has a trial named {name!r}, which this teachkit does not know")
    return {
        "measure": "needle shares" if isinstance(result.get("found"), dict) else parts["measure"],
        "length": int(parts["length"] or settings["length"]),
        "top_k": int(parts["top_k"] or settings["top_k"]),
        "text": parts["text"] or "",
    }


def first_settings(preset: str, changes: dict[str, Any]) -> dict[str, Any] | None:
    """The settings that release 0.1 gave a run, which it stored without the request that they came from."""
    presets = json.loads(FIRST_PRESETS.read_bytes())
    if preset not in presets:
        return None
    settings = presets[preset] | changes
    upgrade_settings(settings)
    return settings
