"""Writes figures as files. It replaces only what it wrote itself, and only once every figure has been drawn."""

import hashlib
import tempfile
from pathlib import Path

import plotly.graph_objects as go

from teachkit import storage

FORMATS, LEDGER = ("pdf", "svg", "png", "html"), ".teachkit-figures.json"
NO_BROWSER = "PDF, SVG and PNG need Chrome or Chromium: run plotly_get_chrome to install one. HTML needs none."


def browser() -> str | None:
    from choreographer.browsers import Chromium

    return Chromium.find_browser(skip_local=False)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def ledger(folder: Path) -> dict[str, list[str]]:
    return storage.load_json(folder / LEDGER, "figures")["files"] if (folder / LEDGER).exists() else {}


def check(paths: list[Path], force: bool) -> None:
    if any(path.suffix != ".html" for path in paths) and not browser():
        raise ValueError(NO_BROWSER)
    foreign = [p for p in paths if p.exists() and digest(p.read_bytes()) not in ledger(p.parent).get(p.name, [])]
    if foreign and not force:
        more = f" and {len(foreign) - 1} more" if len(foreign) > 1 else ""
        raise ValueError(f"teachkit did not write {foreign[0]}{more}, or it was edited: move it, or pass --force")


def render(figures: dict[Path, go.Figure], pixels: int = 1500) -> dict[Path, bytes]:
    """One browser draws them all. Without `mathjax=False` it would wait for the network."""
    pages = {path: figure for path, figure in figures.items() if path.suffix == ".html"}
    files = {path: figure.to_html(config={"displaylogo": False}).encode() for path, figure in pages.items()}
    with tempfile.TemporaryDirectory() as scratch:
        drafts = {path: Path(scratch) / f"{n}{path.suffix}" for n, path in enumerate(figures) if path not in pages}
        jobs = [
            {"fig": figures[path].to_dict(), "path": draft, "opts": options(figures[path], path.suffix[1:], pixels)}
            for path, draft in drafts.items()
        ]
        if jobs:
            import kaleido

            kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
        return files | {path: draft.read_bytes() for path, draft in drafts.items()}


def options(figure: go.Figure, kind: str, pixels: int) -> dict[str, object]:
    """Kaleido gives a PDF margins of a fixed size, and crops its foot to fit. On a larger page they take little."""
    width, height = figure.layout.width, figure.layout.height
    return {"format": kind, "width": width, "height": height, "scale": {"png": pixels / width, "pdf": 4}.get(kind, 1)}


def write(figures: dict[Path, go.Figure], force: bool = False) -> None:
    check(list(figures), force)
    for path, data in render(figures).items():
        old = [digest(path.read_bytes())] if path.exists() else []
        files = ledger(path.parent) | {path.name: [*old, digest(data)]}  # either may be there after a kill
        storage.save_json(path.parent / LEDGER, "figures", {"files": files})
        storage.write_atomically(path, data)
