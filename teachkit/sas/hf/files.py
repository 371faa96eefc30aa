"""Finds saved gates and reads them, in our own format or in the authors'."""

from pathlib import Path
from typing import Any

from teachkit import storage
from teachkit.sas.hf import authors
from teachkit.sas.hf.authors import Gates
from teachkit.sas.hf.selectors import name_of, require_finite
from teachkit.sas.hf.settings import OWN, Settings, check_method

SHIPPED = ("smollm2-135m", "smollm2-135m-distilled")
OURS = storage.GATES_FILE
THEIRS = storage.ATTN_GATES_FILE
BACKBONE = storage.BACKBONE_FOLDER
RUN_RECORD = "result.json"


def folder_of(source: str | Path) -> Path:
    return storage.ASSETS / str(source) if source in SHIPPED else Path(source).expanduser()


def holds_gates(source: str | Path) -> bool:
    return any((folder_of(source) / name).is_file() for name in (OURS, THEIRS))


def read(source: str | Path) -> Gates:
    """The selectors' weights and their description, from a shipped name or a folder."""
    if not holds_gates(source):
        raise ValueError(
            f"gates must be {', '.join(SHIPPED)}, or a folder with {OURS} or {THEIRS}, got {str(source)!r}"
        )
    folder = folder_of(source)
    is_ours = (folder / OURS).is_file()
    weights, description = storage.load_tensors(folder / OURS, "gates") if is_ours else authors.read(folder)
    require_finite(weights, f"the gates in {source}")
    description.setdefault("start_layer", 0)
    if "training" not in description:
        description["training"] = training_in_record(folder / RUN_RECORD)
    return weights, description


def training_in_record(path: Path) -> dict[str, str]:
    """The gate and scope of a training run. Gates that teachkit 0.1 saved do not hold them, but its record does."""
    try:
        settings = storage.load_json(path, "record")["settings"]
    except (FileNotFoundError, ValueError):  # the gates were not saved by a run, and any such file is the user's own
        return {}
    return {name: settings[name] for name in ("gate", "scope") if name in settings}


def settings_for(description: dict[str, Any], given: dict[str, Any]) -> Settings:
    """The settings that the gates were saved with. Of those, the arguments `given` to `sparsify` may change top_k."""
    stored = description["settings"]
    if "method" in given:
        check_method(given["method"])
    method = name_of(given.get("method", "attngate"))
    if stored["method"].startswith(OWN) and method != stored["method"]:
        name = stored["method"].removeprefix(OWN)
        raise ValueError(f"these gates are for your own selector {name}: load them with sas.sparsify(method={name})")
    for name in ("method", "block_size", "pinned"):
        if name in given and (method if name == "method" else given[name]) != stored[name]:
            raise ValueError(
                f"{name} must be {stored[name]!r}, which these gates were trained with, got {given[name]!r}"
            )
    fields = stored | description["training"] | given
    return Settings(**fields, start_layer=description["start_layer"], mode="sparse")
