"""Finds saved gates and reads them, in our own format or in the authors'."""

from pathlib import Path
from typing import Any

from teachkit import storage
from teachkit.sas.hf import authors
from teachkit.sas.hf.authors import Gates
from teachkit.sas.hf.methods import OWN, method_of
from teachkit.sas.hf.selectors import require_finite
from teachkit.sas.hf.settings import Settings

SHIPPED = ("smollm2-135m", "smollm2-135m-distilled")
OURS = storage.GATES_FILE
THEIRS = storage.ATTN_GATES_FILE
BACKBONE = storage.BACKBONE_FOLDER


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
    if "training" not in description:  # gates that teachkit 0.1 saved do not hold it, but their run's record does
        description["training"] = {key: each for key, each in recipe_of_run(folder).items() if key in ("gate", "scope")}
    return weights, description


def recipe_of_run(folder: Path) -> dict[str, Any]:
    """The settings of the finished training run in this folder, if there is one."""
    try:
        return storage.load_json(folder / storage.RESULT_FILE, "record")["settings"]
    except (FileNotFoundError, ValueError):  # the gates were not saved by a run, and any such file is the user's own
        return {}


def unused(folder: str | Path) -> Path:
    """The folder, unless saving gates there would overwrite a finished run's."""
    folder = Path(folder).expanduser()
    if (folder / OURS).exists() and recipe_of_run(folder):
        raise ValueError(f"{folder} holds the gates of a finished training run: choose another folder")
    return folder


def settings_for(description: dict[str, Any], method: Any, given: dict[str, Any]) -> Settings:
    """The settings that the gates were saved with. `sparsify` may be `given` another top_k, dense_layers or backend."""
    stored = description["settings"]
    key = stored["method"]
    if key.startswith(OWN) and (method is None or method_of(method).key != key):
        name = key.removeprefix(OWN)
        raise ValueError(f"these gates are for your own selector {name}: load them with sas.sparsify(method={name})")
    chosen = method_of(key if method is None else method)
    asked = given | {"method": chosen.key}
    for name in ("method", "block_size", "pinned"):
        if asked.get(name, stored[name]) != stored[name]:
            raise ValueError(
                f"{name} must be {stored[name]!r}, which these gates were trained with, got {asked[name]!r}"
            )
    return Settings(**stored | description["training"] | given | {"method": chosen, "mode": "sparse"})
