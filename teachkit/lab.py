"""Starts JupyterLab on the lessons."""

import os
from pathlib import Path

PACKAGED, CLONED = Path(__file__).parent / "lessons", Path(__file__).parents[1] / "notebooks"
START = "00-start.ipynb"


def lessons() -> list[Path]:
    return sorted((PACKAGED if PACKAGED.is_dir() else CLONED).glob("*.ipynb"))


def prepare(folder: Path | None) -> Path:
    """The folder to serve. Lessons that it lacks are copied in; one that is there is never touched."""
    if folder is None and not PACKAGED.is_dir():
        return CLONED
    folder = folder or Path("teachkit-lessons")
    folder.mkdir(parents=True, exist_ok=True)
    for lesson in lessons():
        if not (copy := folder / lesson.name).exists():
            copy.write_bytes(lesson.read_bytes())
        elif copy.read_bytes() != lesson.read_bytes():
            print(f"Keeping your {copy}. Delete it to get this release's.")
    return folder


def launch(folder: Path, options: list[str]) -> None:
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, over a "python3" of the user's
    from jupyterlab.labapp import LabApp

    root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []  # as in most containers
    place = [f"--ServerApp.root_dir={folder.resolve()}", f"--LabApp.default_url=/lab/tree/{START}"]
    LabApp.launch_instance([*place, *root, *options])
