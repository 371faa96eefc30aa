"""Data that a page loads on demand. Each pack is a script, since a page from file:// may load nothing else."""

import base64
import gzip
import json
from pathlib import Path

from plotly.offline import get_plotlyjs

from teachkit import storage
from teachkit.plots.theme import Part

FOLDER = "views"
SCRIPT = "teachkit-plotly.js"  # every page of a site names it, in this release and in earlier ones


def write(path: Path, text: str) -> None:
    """A script that hands the compressed text to the page."""
    packed = base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
    script = f'document.currentScript.packed="{packed}"'
    storage.write_atomically(path, script.encode())  # two lessons may write one pack at once


def write_plotly(path: Path) -> None:
    write(path, get_plotlyjs())


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def write_views(path: Path, views: list[Part]) -> None:
    """The first line lists the views. Each later line is a trace or a layout, which a view names by its line's index.

    Neighbouring views share most of their traces. Those that differ are sorted, so that they compress together.
    """
    figures = [figure for view in views for figure in (*view["wide"], *view["narrow"])]
    parts = {id(part): part for figure in figures for part in (*figure["data"], figure["layout"])}
    texts = {key: compact(dict(sorted(part.items(), key=name_first))) for key, part in parts.items()}
    lines = sorted(set(texts.values()))
    index_of = {text: index for index, text in enumerate(lines, start=1)}
    for figure in figures:
        figure["data"] = [index_of[texts[id(trace)]] for trace in figure["data"]]
        figure["layout"] = index_of[texts[id(figure["layout"])]]
    write(path, "\n".join([compact(views), *lines]))


def name_first(item: tuple[str, object]) -> bool:
    """Puts a trace's name first, so that sorting brings together the traces that play one part in different views."""
    return item[0] != "name"
