"""Starts JupyterLab on the lessons, and keeps a reader's copies of them up to date."""

import hashlib
import json
import os
from itertools import count
from pathlib import Path

from teachkit import storage

PACKAGED = Path(__file__).parent / "lessons"
CLONED = Path(__file__).parents[1] / "notebooks"
START = "00-start.ipynb"
LEDGER = ".teachkit-lessons.txt"  # a line for each copy that was made: its fingerprint and its name
EARLIER = "earlier"  # the subfolder for old versions, which may hold the reader's outputs
FIRST_RELEASE = storage.ASSETS / "lessons-0.1.txt"  # the same for teachkit 0.1, which kept no ledger

Copies = set[tuple[str, str]]  # fingerprints and names


def lessons() -> list[Path]:
    return sorted((PACKAGED if PACKAGED.is_dir() else CLONED).glob("*.ipynb"))


def fingerprint(notebook: Path) -> str:
    """A digest of what the cells say. Running a notebook changes its outputs and may add an empty cell: not this."""
    try:
        stored = json.loads(notebook.read_bytes())["cells"]
        cells = [[cell["cell_type"], "".join(cell["source"]).strip()] for cell in stored]
    except (ValueError, KeyError, TypeError):
        return "unreadable"
    written = [[kind, source] for kind, source in cells if source]
    return hashlib.sha256(json.dumps(written).encode()).hexdigest()[:16]


def read_ledger(path: Path) -> Copies:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {(digest, name) for digest, _, name in (line.partition(" ") for line in lines)}


def set_aside(copy: Path) -> None:
    """Moves an old version out of the way, to a name that no other has."""
    folder = copy.parent / EARLIER
    folder.mkdir(exist_ok=True)
    places = (folder / f"{copy.stem}{f'.{number}' if number else ''}.ipynb" for number in count())
    place = copy.rename(next(place for place in places if not place.exists()))
    print(f"The old version of {copy.name} is now {place}, with its outputs.")


def refresh(lesson: Path, folder: Path, known: Copies) -> Path | None:
    """Brings one lesson up to date, and returns the file that holds its present version, if there is one."""
    version = fingerprint(lesson)
    own = folder / lesson.name
    place = own
    for attempt in count(1):
        if not place.exists() or (fingerprint(place), place.name) in known or fingerprint(place) == version:
            break
        place = folder / f"{lesson.stem}-new{attempt if attempt > 1 else ''}.ipynb"
    if place.exists() and fingerprint(place) == version:
        return place
    if place != own:
        if (version, own.name) in known:  # the reader has been given this version already
            return None
        print(f"You have edited {own}, so its new version is beside it: {place.name}")
    if place.exists():
        set_aside(place)
    storage.write_atomically(place, lesson.read_bytes())
    return place


def prepare(folder: Path | None) -> Path:
    """The folder to serve, with a copy of each lesson. A copy that the reader has edited is never touched."""
    if folder is None and not PACKAGED.is_dir():
        return CLONED
    folder = (folder or Path("teachkit-lessons")).expanduser()
    if any(folder.resolve() == lesson.parent.resolve() for lesson in lessons()):
        return folder
    known = read_ledger(FIRST_RELEASE) | read_ledger(folder / LEDGER)
    current = set()
    for lesson in lessons():
        place = refresh(lesson, folder, known)
        known.add((fingerprint(lesson), lesson.name))
        if place:
            current.add(place)
            known.add((fingerprint(lesson), place.name))
    lines = [f"{digest} {name}\n" for digest, name in sorted(known)]
    storage.write_atomically(folder / LEDGER, "".join(lines).encode())

    for copy in sorted(set(folder.glob("*.ipynb")) - current):
        if (fingerprint(copy), copy.name) in known:  # it has not been edited
            set_aside(copy)
    return folder


def prefer_own_kernel() -> None:
    """Makes Jupyter take this environment's kernel, over a "python3" of the user's."""
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"


def launch(folder: Path, options: list[str]) -> None:
    """Opens the start page in JupyterLab's simple interface, which has no side panel."""
    prefer_own_kernel()
    from jupyterlab.labapp import LabApp

    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # as in most containers
    place = [f"--ServerApp.root_dir={folder.resolve()}", f"--LabApp.default_url=/doc/tree/{START}"]
    LabApp.launch_instance([*place, *(["--allow-root"] if is_root else []), *options])
