"""The settings and records of SAS's runs and benchmarks."""

import re
from typing import Any

TRIAL_NAME = re.compile(r"(?P<measure>\w+)( at)?( (?P<length>\d+),?)?( top_k (?P<top_k>\d+))?(, (?P<text>\w+))?")
WHOLE_NAMES = {"loss at 4096": "loss at 4096, top_k 31"}  # release 0.1 left this budget out of the name
BASELINE_KEYS = {"sliding-window": "window", "streamingllm": "streaming", "first-block-window": "first-and-window"}


def upgrade_settings(settings: dict[str, Any]) -> None:
    if "distil_rate" in settings:
        settings.setdefault("loss_on", "all")
    if settings.get("own_code"):  # each name was followed by a checksum of the code
        settings["own_code"] = [re.sub("-[0-9a-f]{8}$", "", name) for name in settings["own_code"]]


def upgrade_rows(rows: list[dict[str, Any]], settings: dict[str, Any]) -> None:
    for index, row in enumerate(rows):
        if "trials" in row:
            rows[index] = typed_row(row, settings)
        elif "budget" in row:
            upgrade_timing(row)


def upgrade_timing(row: dict[str, Any]) -> None:
    row["budget_tokens"] = row.pop("budget")
    if "top_k" in row:
        row["select"] = row.pop("top_k")
    if peers := {name: row.pop(name) for name in ("dense_uncompiled", "flex", "flex_failure") if name in row}:
        row["peers"] = peers


def typed_row(row: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """A study's row named its trials in words, and held the values of its training among its own."""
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
