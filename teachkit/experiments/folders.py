"""A run's folder belongs to one run: the same request takes it up again, and any other is refused.

Nothing can tell whether a user's own code has been edited, so a run of it starts afresh unless told to resume.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from teachkit import checks, migrations, storage
from teachkit.experiments import records
from teachkit.experiments.settings import AnyRecipe, Fields, Request
from teachkit.storage import CHECKPOINT_FILE, RESULT_FILE

WEIGHTS = (storage.MODEL_FILE, storage.GATES_FILE, storage.ATTN_GATES_FILE, storage.BACKBONE_FOLDER)


def starts_afresh(resume: bool | None, own_code: bool) -> bool:
    if resume is None:
        return own_code
    checks.flag(resume=resume)
    return not resume


def recipe_to_run(recipe: AnyRecipe, folder: Path) -> AnyRecipe:
    """The folder's own recipe if the same request started its run, and otherwise the one given."""
    stored = stored_settings(folder)
    if stored is None or recipe.request is None or not started_by(recipe.request, stored):
        return recipe
    return replace(recipe.from_settings(stored), request=recipe.request)


def started_by(request: Request, stored: dict[str, Any]) -> bool:
    if "request" in stored:
        return stored["request"] == asdict(request)
    first = migrations.first_settings(request.preset, request.changes)
    return first is not None and first.items() <= stored.items()


def settings_of(recipe: Fields, **inputs: Any) -> dict[str, Any]:
    """All that a run stores of how it was started. `inputs` describe what it was given, such as its data."""
    return recipe.settings() | inputs | {"request": recipe.request and asdict(recipe.request)}


def stored_settings(folder: Path) -> dict[str, Any] | None:
    if (folder / RESULT_FILE).exists():
        return records.load(folder / RESULT_FILE)["settings"]
    if (folder / CHECKPOINT_FILE).exists():
        return storage.load_description(folder / CHECKPOINT_FILE, "checkpoint")["settings"]
    return None


@contextmanager
def claim(
    folder: Path, settings: dict[str, Any], weights: str, writes: bool = True, afresh: bool = False
) -> Iterator[records.Stored | None]:
    """Keeps other commands out of the folder while a run goes on in it. Gives the run's record if it has finished."""
    if folder.is_file():
        raise ValueError(f"{folder} is a file: choose a folder for the output")
    record = None if afresh else finished(folder, settings, weights)
    if record or not writes:
        yield record
        return
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")  # which a kill releases
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for the command that is training in {folder}", file=sys.stderr)
        held = lock.acquire()
    with held:
        storage.sweep(folder)
        storage.sweep(folder / storage.BACKBONE_FOLDER)
        if afresh and storage.holds_run(folder):
            set_aside(folder.resolve())
        yield finished(folder, settings, weights)


def set_aside(folder: Path) -> None:
    """Moves the run to the first of NAME.1, NAME.2, ... that is free. The user's other files stay."""
    names = (Path(f"{folder}.{number}") for number in count(1))
    aside = next(name for name in names if not name.exists())
    aside.mkdir()
    for name in (*WEIGHTS, storage.EXAMPLE_FILE, storage.TRAINED_ON_FILE, RESULT_FILE, CHECKPOINT_FILE):
        if (folder / name).exists():
            (folder / name).rename(aside / name)
    print(
        f"Moved the earlier run to {aside}, and starting afresh. To continue a run, pass resume=True.", file=sys.stderr
    )


def finished(folder: Path, settings: dict[str, Any], weights: str) -> records.Stored | None:
    """The run's record, if it has finished and its `weights` are still there. Another run's folder is refused."""
    stored = stored_settings(folder)
    changes = [
        "other data" if name == "data" else f"{name} {stored.get(name)!r}, not {value!r}"
        for name, value in settings.items()
        if stored is not None and name != "request" and stored.get(name) != value
    ]
    if changes:
        raise ValueError(f"{folder} holds another run ({'; '.join(changes[:3])}): choose another output folder")
    if (folder / RESULT_FILE).exists() and (folder / weights).exists():
        return records.load(folder / RESULT_FILE)
    found = [name for name in WEIGHTS if (folder / name).exists()]
    if found and not (folder / CHECKPOINT_FILE).exists():
        raise ValueError(f"{folder} holds another run's {found[0]}: choose another output folder")
    return None
