"""One figure as a page shows it: its title and stamp as text, and its picture for wide and narrow screens."""

import base64
import json
import re
from html import escape, unescape

import numpy as np
import plotly.graph_objects as go

from teachkit.plots import narrow, theme
from teachkit.plots.theme import Part

TITLE_ROOM = 34  # pixels, above a figure's legend
TAGS = r"(</?(?:b|i|sub|sup|br)>)"


def view_of(figure: go.Figure) -> Part:
    plain = json.loads(figure.to_json())
    layout = plain["layout"]
    notes = layout.get("annotations", [])
    title = layout.get("title", {}).get("text", "")
    stamp = next((note["text"] for note in notes if note.get("name") == "stamp"), None)
    if stamp is None:  # a figure of the reader's own, which is left as it is
        return {"title": "", "stamp": "", "wide": [plain], "narrow": []}
    wide = {"data": [with_listed_sizes(trace) for trace in plain["data"]], "layout": bare(layout, title, stamp)}
    return {"title": as_html(title), "stamp": as_html(stamp), "wide": [wide], "narrow": narrow.stacked(wide)}


def bare(layout: Part, title: str, stamp: str) -> Part:
    """The layout without the title and the stamp, or the room that they took."""
    above = TITLE_ROOM + theme.TITLE_LINE_HEIGHT * title.count("<br>")
    below = theme.STAMP_LINE_HEIGHT * (1 + stamp.count("<br>"))
    margin = layout["margin"]
    legend = layout["legend"]
    return layout | {
        "title": {},
        "height": layout["height"] - above - below,
        "margin": margin | {"t": margin["t"] - above, "b": margin["b"] - below},
        "legend": legend | {"y": 1} if legend.get("yref") == "container" else legend,
        "annotations": [note for note in layout["annotations"] if note.get("name") != "stamp"],
    }


def with_listed_sizes(trace: Part) -> Part:
    """Plotly writes an array as base64. Its markers' sizes must be numbers, so that a phone's view can scale them."""
    sizes = trace.get("marker", {}).get("size")
    if isinstance(sizes, dict):
        trace["marker"]["size"] = np.frombuffer(base64.b64decode(sizes["bdata"]), sizes["dtype"]).round(1).tolist()
    return trace


def as_html(text: str) -> str:
    """Plotly's text, with its bold, italics, subscripts and superscripts. Any other tag is text.

    The page wraps lines by itself, so the only breaks that stay are those before a bold label.
    """
    pieces = re.split(TAGS, re.sub("<br>(?!<b>)", " ", text))
    return "".join(piece if re.fullmatch(TAGS, piece) else escape(unescape(piece), quote=False) for piece in pieces)
