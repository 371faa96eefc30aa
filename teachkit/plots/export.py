"""Writes figures as files. It replaces only what it wrote itself, and only once every figure has been drawn."""

import hashlib
import tempfile
from pathlib import Path

import plotly.graph_objects as go

from teachkit import storage

FORMATS = ("pdf", "svg", "png", "html")
DEFAULT_FORMATS = ("pdf", "png")  # of an explorer's view
IMAGE_SUFFIXES = (".pdf", ".svg", ".png")  # a browser draws these
LEDGER = ".teachkit-figures.json"
NO_BROWSER = "PDF, SVG and PNG need Chrome or Chromium: run plotly_get_chrome to install one. HTML needs none."


def browser() -> str | None:
    from choreographer.browsers import Chromium

    return Chromium.find_browser(skip_local=False)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def ledger(folder: Path) -> dict[str, list[str]]:
    """The digests of the files that teachkit wrote to this folder, by file name."""
    if not (folder / LEDGER).exists():
        return {}
    return storage.load_json(folder / LEDGER, "figures")["files"]


def is_foreign(path: Path) -> bool:
    """Whether the file is there, and is not as teachkit wrote it."""
    return path.exists() and digest(path.read_bytes()) not in ledger(path.parent).get(path.name, [])


def check(paths: list[Path], force: bool) -> None:
    """Refuses files that cannot be written, before any time goes into drawing them."""
    if any(path.suffix in IMAGE_SUFFIXES for path in paths) and not browser():
        raise ValueError(NO_BROWSER)
    foreign = [path for path in paths if is_foreign(path)]
    if foreign and not force:
        more = f" and {len(foreign) - 1} more" if len(foreign) > 1 else ""
        raise ValueError(f"teachkit did not write {foreign[0]}{more}, or it was edited: move it, or pass --force")


def render(figures: dict[Path, go.Figure], pixels: int = 1500) -> dict[Path, bytes]:
    """The contents of each file. `pixels` is the width of a PNG."""
    images = {path: figure for path, figure in figures.items() if path.suffix in IMAGE_SUFFIXES}
    files = render_images(images, pixels) if images else {}
    for path, figure in figures.items():
        if path.suffix == ".html":
            files[path] = figure.to_html(config={"displaylogo": False}).encode()
        elif path.suffix == ".json":
            files[path] = figure.to_json().encode()
    return files


def render_images(figures: dict[Path, go.Figure], pixels: int) -> dict[Path, bytes]:
    """One browser draws them all. Without `mathjax=False` it would wait for the network."""
    import kaleido

    with tempfile.TemporaryDirectory() as scratch:
        drafts = {path: Path(scratch) / f"{number}{path.suffix}" for number, path in enumerate(figures)}
        jobs = [
            {"fig": figure.to_dict(), "path": drafts[path], "opts": options(figure, path.suffix[1:], pixels)}
            for path, figure in figures.items()
        ]
        kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
        return {path: draft.read_bytes() for path, draft in drafts.items()}


def options(figure: go.Figure, kind: str, pixels: int) -> dict[str, object]:
    """Kaleido gives a PDF margins of a fixed size, and crops its foot to fit. On a larger page they take little."""
    scales = {"png": pixels / figure.layout.width, "pdf": 4, "svg": 1}
    return {"format": kind, "width": figure.layout.width, "height": figure.layout.height, "scale": scales[kind]}


def write(figures: dict[Path, go.Figure], force: bool = False) -> None:
    check(list(figures), force)
    for path, data in render(figures).items():
        old = [digest(path.read_bytes())] if path.exists() else []
        files = ledger(path.parent) | {path.name: [*old, digest(data)]}  # either may be there after a kill
        storage.save_json(path.parent / LEDGER, "figures", {"files": files})
        storage.write_atomically(path, data)
