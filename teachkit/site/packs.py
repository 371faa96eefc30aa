"""Data that a page loads on demand. Each pack is a script, since a page from file:// may load nothing else."""

import base64
import gzip
from pathlib import Path

from plotly.io.json import to_json_plotly

from teachkit import storage
from teachkit.plots import export
from teachkit.plots.theme import Part

FOLDER = "views"
SCRIPT = "teachkit-plotly.js"
OPENING = b"document.currentScript.packed="


def packed(text: str) -> bytes:
    """A script that hands the compressed text to the page."""
    return OPENING + b'"' + base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)) + b'"'


def write(folder: Path, explorer: str, text: str) -> str:
    """Returns the pack's name. That comes from its contents, so a browser never keeps an outdated one."""
    script = packed(text)
    name = f"{explorer}-{export.digest(script)}.js"
    storage.write_atomically(folder / name, script)  # two lessons may write one pack at once
    return name


def text_of(views: list[Part]) -> str:
    """The first line lists the views. Each later line is a trace or a part of a layout, which they name by its index.

    Neighbouring views share most of their parts. Those that differ are sorted, so that they compress together.
    """
    figures = [view[width] for view in views for width in ("wide", "narrow") if width in view]
    for figure in figures:
        figure["data"] = [to_json_plotly(trace) for trace in figure["data"]]
        figure["layout"] = {key: to_json_plotly(part) for key, part in figure["layout"].items()}
    lines = sorted({line for figure in figures for line in (*figure["data"], *figure["layout"].values())})
    index_of = {line: index for index, line in enumerate(lines, start=1)}
    for figure in figures:
        figure["data"] = [index_of[line] for line in figure["data"]]
        figure["layout"] = {key: index_of[line] for key, line in figure["layout"].items()}
    return "\n".join([to_json_plotly(views), *lines])
