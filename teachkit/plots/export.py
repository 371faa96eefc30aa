"""Writes figures as files. It replaces only what it wrote itself, and only once every figure has been drawn."""

import hashlib
import io
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import plotly.graph_objects as go
from PIL import Image

from teachkit import storage

FORMATS = ("pdf", "svg", "png", "html")
DEFAULT_FORMATS = ("pdf", "png")  # of an explorer's view
IMAGE_SUFFIXES = (".pdf", ".svg", ".png", ".gif")  # a browser draws these
LEDGER = ".teachkit-figures.json"
FRAME_SECONDS = 2  # in an animation, whose last frame stays twice as long
NO_BROWSER = "PDF, SVG and PNG need Chrome or Chromium: run plotly_get_chrome to install one. HTML needs none."

Picture: TypeAlias = go.Figure | list[go.Figure]  # a GIF has a list of frames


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


def save_ledger(folder: Path, files: dict[str, list[str]]) -> None:
    storage.save_json(folder / LEDGER, "figures", {"files": files})


def is_foreign(path: Path) -> bool:
    """Whether the file is there, and is not as teachkit wrote it."""
    return path.exists() and digest(path.read_bytes()) not in ledger(path.parent).get(path.name, [])


def check(paths: list[Path], force: bool = False, remedy: str = "write elsewhere") -> None:
    """Refuses files that cannot be written, before any time goes into drawing them."""
    if any(path.suffix in IMAGE_SUFFIXES for path in paths) and not browser():
        raise ValueError(NO_BROWSER)
    foreign = [path for path in paths if is_foreign(path)]
    if foreign and not force:
        more = f" and {len(foreign) - 1} more" if len(foreign) > 1 else ""
        raise ValueError(f"teachkit did not write {foreign[0]}{more}, or it was edited: move it, or {remedy}")


def set_page(figure: go.Figure, width: float, height: float, dpi: float) -> None:
    """Gives the figure's files a size, in inches. `dpi` is the resolution of a PNG or GIF."""
    figure.layout.meta = (figure.layout.meta or {}) | {"page": {"width": width, "height": height, "dpi": dpi}}


def page_of(figure: go.Figure) -> dict[str, float] | None:
    return (figure.layout.meta or {}).get("page")


def render(figures: Mapping[Path, Picture], pixels: int | None = 1500) -> dict[Path, bytes]:
    """The contents of each file. `pixels` is the width of a PNG or GIF that has not been given a size."""
    files = {}
    jobs: list[dict[str, Any]] = []
    drafts: dict[Path, list[tuple[go.Figure, Path]]] = {}  # for each file, its frames and where the browser puts them
    with tempfile.TemporaryDirectory() as scratch:
        for path, picture in figures.items():
            kind = "png" if path.suffix == ".gif" else path.suffix[1:]
            for figure in picture if isinstance(picture, list) else [picture]:
                if kind == "html":
                    files[path] = figure.to_html(config={"displaylogo": False}).encode()
                elif kind == "json":
                    files[path] = figure.to_json().encode()
                else:
                    draft = Path(scratch) / f"{len(jobs)}.{kind}"
                    jobs.append({"fig": figure.to_dict(), "path": draft, "opts": options(figure, kind, pixels)})
                    drafts.setdefault(path, []).append((figure, draft))
        if jobs:  # one browser draws them all. Without `mathjax=False` it would wait for the network.
            import kaleido

            kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
        for path, frames in drafts.items():
            images = [at_its_size(figure, draft) for figure, draft in frames]
            files[path] = animation(images) if path.suffix == ".gif" else images[0]
    return files


def options(figure: go.Figure, kind: str, pixels: int | None) -> dict[str, object]:
    """Kaleido gives a PDF margins of a fixed size, and crops its foot to fit. On a larger page they take little."""
    width = figure.layout.width
    scales = {"png": (pixels or width) / width, "pdf": 4, "svg": 1}
    if page := page_of(figure):
        scales |= {"png": page["width"] * page["dpi"] / width, "svg": page["width"] * 96 / width}
    return {"format": kind, "width": width, "height": figure.layout.height, "scale": scales[kind]}


def at_its_size(figure: go.Figure, draft: Path) -> bytes:
    """What the browser drew, at exactly the size that the figure was given."""
    page = page_of(figure)
    if page is None or draft.suffix == ".svg":
        return draft.read_bytes()
    file = io.BytesIO()
    if draft.suffix == ".pdf":
        from pypdf import PdfWriter

        pdf = PdfWriter(clone_from=draft)
        pdf.pages[0].scale_to(72 * page["width"], 72 * page["height"])
        pdf.write(file)
    else:
        dpi = page["dpi"]
        with Image.open(draft) as image:
            image.resize((round(dpi * page["width"]), round(dpi * page["height"]))).save(file, "PNG", dpi=(dpi, dpi))
    return file.getvalue()


def animation(pngs: list[bytes]) -> bytes:
    """A GIF that loops. Its pixels are either clear or solid, so each goes to whichever it is nearer."""
    images = [Image.open(io.BytesIO(png)).convert("RGBA") for png in pngs]
    frames = [image.convert("RGB").quantize(255) for image in images]  # as RGBA, pale tints would merge with white
    for frame, image in zip(frames, images, strict=True):
        frame.info["transparency"] = 255
        frame.paste(255, mask=image.getchannel("A").point(lambda alpha: 255 * (alpha < 128)))
    durations = [1000 * FRAME_SECONDS] * (len(frames) - 1) + [2000 * FRAME_SECONDS]
    file = io.BytesIO()
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0, disposal=2)
    return file.getvalue()


def has_font(family: str) -> bool:
    """Whether the browser has this font. If it has, the font that is named to fall back on makes no difference."""
    samples = {}
    for fallback in ("serif", "monospace"):
        layout = {"width": 200, "height": 100, "title": {"text": "teachkit"}, "xaxis_visible": False}
        sample = go.Figure(layout=layout).update_layout(yaxis_visible=False, font_family=f"{family}, {fallback}")
        samples[Path(f"{fallback}.png")] = sample
    return len(set(render(samples, 200).values())) == 1


def write(figures: Mapping[Path, Picture], force: bool = False) -> None:
    check(list(figures), force)
    store(render(figures))


def store(contents: Mapping[Path, bytes]) -> None:
    """Writes the files, and notes in the ledger that they are ours."""
    for path, data in contents.items():
        old = [digest(path.read_bytes())] if path.exists() else []
        files = ledger(path.parent) | {path.name: [*old, digest(data)]}  # either may be there after a kill
        save_ledger(path.parent, files)
        storage.write_atomically(path, data)
