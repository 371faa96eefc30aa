"""One look for every picture, and the stamp that says where its numbers come from."""

from collections.abc import Sequence
from html import escape
from typing import Any

Part = dict[str, Any]  # a trace, an axis, a shape or an annotation, as plotly takes it

# A colour is named by what it means
METHOD = "#007c83"  # the paper's method, and what it reads
RIVAL = "#b87800"  # the method that it must beat
DENSE = "#4a6491"  # the costly thing that does it all: full BPTT, or dense attention
GRADIENT = "#1e8e4a"  # gradient, or credit
SINK = "#7a4fc9"  # weight that is wasted on a sink or a blank
WRONG = "#c8372d"
INK = "#1b2838"
GREY = "#66727d"
LIGHT = "#c5ced6"
PALE = "#eef1f4"
PAPER = "#ffffff"
CLEAR = "rgba(0,0,0,0)"
DARK = {  # each colour's counterpart on a dark page
    METHOD: "#3cc4c9",
    RIVAL: "#e8b04a",
    DENSE: "#93aee0",
    GRADIENT: "#5fd088",
    SINK: "#b79af2",
    WRONG: "#ff8378",
    INK: "#e6ebf0",
    GREY: "#9aa6b1",
    LIGHT: "#4a545e",
    PALE: "#262b31",
    PAPER: "#131416",
}
TEXT = 13  # pixels

AXIS = {
    "gridcolor": PALE,
    "zerolinecolor": LIGHT,
    "linecolor": LIGHT,
    "ticks": "",
    "ticklabelstandoff": 4,  # so that the two axes' first labels do not touch
    "title": {"standoff": 6, "font": {"size": 13}},
}
TEMPLATE = {
    "layout": {
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": INK},
        "paper_bgcolor": PAPER,
        "plot_bgcolor": CLEAR,
        "xaxis": AXIS,
        "yaxis": AXIS,
        "uniformtext": {"minsize": 10, "mode": "hide"},  # for words inside a bar that is too small for them
        "hoverlabel": {"bgcolor": PAPER, "font": {"color": INK}},
    }
}

# Kinds of axis
BARE: Part = {"showgrid": False, "zeroline": False}
FRAME: Part = BARE | {"showline": True, "mirror": True}
HIDDEN: Part = {"visible": False, "fixedrange": True}
PERCENT: Part = {"range": [-0.03, 1.05], "tickformat": ".0%"}


def measured(how: str) -> str:
    return f"<b>Measured here:</b> {plain(how)}"


def reported(source: str) -> str:
    return f"<b>Reported by the paper:</b> {plain(source)}"


def schematic(what: str) -> str:
    return f"<b>Schematic:</b> {plain(what)}"


def plain(text: str) -> str:
    """Text that plotly shows as it is. It would read some HTML, and LaTeX between dollar signs."""
    return escape(text, quote=False).replace("$", "&#36;")


def axis(title: str, **options: Any) -> Part:
    return {"title": {"text": title}, **options}


def log_axis(title: str, values: Sequence[Any], texts: Any = None) -> Part:
    return axis(title, type="log", **ticks(values, texts))


def stroke(colour: str, width: float, **options: Any) -> Part:
    return {"color": colour, "width": width, **options}


def channels(colour: str) -> str:
    return ",".join(str(channel) for channel in bytes.fromhex(colour[1:]))


def tint(colour: str, strength: float) -> str:
    """A colour that the page shows through, from nothing at 0 to solid at 1."""
    return f"rgba({channels(colour)},{strength:.2f})"


def coloured(words: str, colour: str) -> str:
    return f'<span style="color:{colour}"><b>{words}</b></span>'


def note(words: str, colour: str = INK, size: float = TEXT, **place: Any) -> Part:
    return {"text": words, "showarrow": False, "font": {"size": size, "color": colour}, **place}


def dark_spellings() -> dict[str, str]:
    """What to replace in a figure for a dark page: each colour, and the start of its tints."""
    return DARK | {f"rgba({channels(light)},": f"rgba({channels(dark)}," for light, dark in DARK.items()}


def darkened(part: Any, is_colour: bool = False) -> Any:
    """A figure's dictionary, or a part of it, in the colours for a dark page."""
    if isinstance(part, dict):
        return {key: darkened(value, "color" in key) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [darkened(each, is_colour) for each in part]
    if isinstance(part, str) and (is_colour or "<span" in part):
        for light, dark in dark_spellings().items():
            part = part.replace(light, dark)
    return part


def ticks(values: Any, texts: Any = None) -> Part:
    return {"tickvals": list(values), "ticktext": [str(text) for text in (values if texts is None else texts)]}


def count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
