"""One picture as a page shows it: its words as text, and its panels arranged for a wide screen and for a phone."""

import re
from html import escape, unescape

import plotly.graph_objects as go

from teachkit.plots import Picture, theme
from teachkit.plots.arrange import arrange, for_a_phone
from teachkit.plots.theme import Part

TAGS = r'(</?(?:b|i|sub|sup|br|span)>|<span style="color:#[0-9a-f]{6}">)'


def view_of(picture: Picture | go.Figure) -> Part:
    if not isinstance(picture, Picture):  # a reader's own figure, which is left as it is
        return {"wide": picture.to_dict()}
    words = {part: as_html(getattr(picture, part)) for part in ("title", "subtitle", "stamp")}
    wide = arrange(picture, titled=False, stamped=False)
    return words | {"wide": wide.to_dict(), "narrow": for_a_phone(picture, titled=False).to_dict()}


def as_html(text: str) -> str:
    """Plotly's text, with its bold, italics, subscripts, superscripts and colours. Any other tag is text."""
    pieces = [
        each if re.fullmatch(TAGS, each) else escape(unescape(each), quote=False) for each in re.split(TAGS, text)
    ]
    return in_either_theme("".join(pieces))


def in_either_theme(html: str) -> str:
    """Gives each coloured term its colour for a dark page too."""
    for light, dark in theme.DARK.items():
        html = html.replace(f'style="color:{light}"', f'style="color:light-dark({light},{dark})"')
    return html
