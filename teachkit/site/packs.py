"""The views that a page loads on demand, in packs. A pack is a script: a page from file:// may load nothing else."""

import base64
import gzip
import re
from dataclasses import replace
from html import escape, unescape
from pathlib import Path

import plotly.graph_objects as go
from plotly.io.json import to_json_plotly

from teachkit import storage
from teachkit.plots import Picture, export, theme
from teachkit.plots.arrange import Canvas, for_a_phone
from teachkit.plots.theme import Part

FOLDER = "views"
SCRIPT = "teachkit-plotly.js"
OPENING = b"document.currentScript.packed="
TAGS = r'(</?(?:b|i|sub|sup|br|span)>|<span style="color:#[0-9a-f]{6}">)'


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


def view_of(picture: Picture | go.Figure) -> Part:
    """A picture's words as text, and its panels arranged for a wide screen and for a phone."""
    if not isinstance(picture, Picture):  # a reader's own figure, which is left as it is
        return {"wide": picture.to_dict()}
    words = {part: as_html(getattr(picture, part)) for part in ("title", "subtitle", "stamp")}
    panels = replace(picture, title="", subtitle="", stamp="")
    return words | {"wide": Canvas(panels).figure(), "narrow": for_a_phone(panels)}


def as_html(text: str) -> str:
    """Plotly's text, with its bold, italics, subscripts, superscripts and colours. Any other tag is text."""
    pieces = re.split(TAGS, text)  # text and tags, by turns
    pieces[::2] = [escape(unescape(each), quote=False) for each in pieces[::2]]
    return in_either_theme("".join(pieces))


def in_either_theme(html: str) -> str:
    """Gives each coloured term its colour for a dark page too."""
    for light, dark in theme.DARK.items():
        html = html.replace(f'style="color:{light}"', f'style="color:light-dark({light},{dark})"')
    return html
