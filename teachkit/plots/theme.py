"""One look for every figure, and the stamp that says where its numbers come from."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape, unescape
from typing import Any, NamedTuple

import plotly.graph_objects as go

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

BLUE = "#1a3956"
TEAL = "#006970"
ORANGE = "#d55e00"
GOLD = "#e69f00"
SKY = "#56b4e9"
RED = "#b2182b"
PINK = "#cc79a7"
CREAM = "#fdf3d9"  # for a band that marks a place
PALETTE = (BLUE, GOLD, TEAL, ORANGE, SKY, PINK, GREY, "#000000")  # after Okabe and Ito, for colour-blind readers
SHADES = [[0, "#ffffff"], [0.15, "#bfe2e0"], [0.55, TEAL], [1, "#0d2235"]]
SIGNED = [[0, ORANGE], [0.5, "#ffffff"], [1, TEAL]]
KEEPS_ITS_COLOURS = "keeps its colours"  # the name of a trace or shape that looks the same on a dark page

AXIS = {
    "gridcolor": PALE,
    "zerolinecolor": LIGHT,
    "linecolor": LIGHT,
    "ticks": "",
    "title": {"standoff": 6, "font": {"size": 13}},
    "automargin": True,
}
TEMPLATE = {
    "layout": {
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": INK},
        "paper_bgcolor": PAPER,
        "plot_bgcolor": CLEAR,
        "xaxis": AXIS,
        "yaxis": AXIS | {"ticklabelstandoff": 4},  # clear of the x axis's first label
        "hoverlabel": {"bgcolor": PAPER, "font": {"color": INK}},
        "modebar": {"orientation": "v"},
    }
}

# Kinds of axis
BARE: Part = {"showgrid": False, "zeroline": False}
FRAME: Part = BARE | {"showline": True, "mirror": True}
HIDDEN: Part = {"visible": False, "fixedrange": True}
PERCENT: Part = {"range": [-0.03, 1.05], "tickformat": ".0%"}

OUTSIDE: Part = {"textposition": "outside", "cliponaxis": False}  # for a bar's label

# The characters that fit on a line of a figure 860 pixels wide, which is its width in a window of 1024
TITLE_CHARACTERS = 98
STAMP_CHARACTERS = 156
TITLE_LINE_HEIGHT = 21
STAMP_LINE_HEIGHT = 14

CHECKING = ContextVar("checking", default=True)


def figure(traces: list[Part], title: str, stamp: str, height: int, **layout: Any) -> go.Figure:
    """The title states the finding. The stamp is from `measured`, `reported` or `schematic`. Both are wrapped."""
    margin = {"l": 60, "r": 28, "t": 105, "b": 90 + STAMP_LINE_HEIGHT * stamp.count("<br>")} | layout.pop("margin", {})
    wrapped_title = wrap(title, TITLE_CHARACTERS)
    wrapped_stamp = wrap(stamp, STAMP_CHARACTERS)
    title_growth = TITLE_LINE_HEIGHT * wrapped_title.count("<br>")
    margin["t"] += title_growth
    margin["b"] += STAMP_LINE_HEIGHT * (wrapped_stamp.count("<br>") - stamp.count("<br>"))

    heading = {"text": f"<b>{wrapped_title}</b>", "x": 0, "y": 1, "yanchor": "top", "font": {"size": 16, "color": BLUE}}
    heading["pad"] = {"t": 23 if title_growth else 12, "l": 12}  # plotly places several lines by the first's baseline
    corner = {"xanchor": "left", "yanchor": "bottom", "xshift": 12 - margin["l"], "yshift": 6 - margin["b"]}
    footer = label(wrapped_stamp, 0, 0, size=11, colour=GREY, align="left", name="stamp", **corner)
    legend = {"orientation": "h", "xref": "container", "x": 0.005, "yref": "container", "yanchor": "top"}
    common = {
        "template": TEMPLATE,
        "height": height,
        "margin": margin,
        "title": heading,
        "legend": legend | {"y": 1 - (36 + title_growth) / height},
        "annotations": [*layout.pop("annotations", []), footer],
    }
    return go.Figure({"data": traces, "layout": common | layout}, _validate=CHECKING.get())


@contextmanager
def unchecked() -> Iterator[None]:
    """Plotly does not check the properties of the figures made in here, which would take most of their time."""
    before = CHECKING.set(False)
    try:
        yield
    finally:
        CHECKING.reset(before)


def wrap(text: str, characters: int) -> str:
    """Breaks plotly's text between words, counting only the characters that show."""
    lines = []
    for paragraph in text.split("<br>"):
        line, *words = re.split(r" (?![^<]*>)", paragraph)  # at the spaces that are outside tags
        for word in words:
            if len(unescape(re.sub(r"<[^>]*>", "", f"{line} {word}"))) > characters:
                lines.append(line)
                line = word
            else:
                line = f"{line} {word}"
        lines.append(line)
    return "<br>".join(lines)


class Strip(NamedTuple):
    """A part of a figure's width, which a phone shows as a picture of its own."""

    across: tuple[float, float] = (0, 1)
    least_width: int = 0  # pixels: on a narrower screen, the strip scrolls sideways
    scale: float = 1  # of its markers and lines, and of a diagram's text and height


def on_a_phone(*strips: Strip) -> Part:
    """The `meta` of a figure that a phone should not simply cut between its panels."""
    return {"strips": [list(strip) for strip in strips]}


def measured(how: str) -> str:
    return f"<b>Measured here:</b> {plain(how)}"


def reported(source: str) -> str:
    return f"<b>Reported by the paper:</b> {plain(source)}"


def schematic(what: str) -> str:
    return f"<b>Schematic:</b> {plain(what)}"


def plain(text: str) -> str:
    """Text that plotly shows as it is. It would read some HTML, and LaTeX between dollar signs."""
    return escape(text, quote=False).replace("$", "&#36;")


def label(text: str, x: float, y: float, size: int = 13, colour: str = INK, **options: Any) -> Part:
    """Text at a place on the page, unless xref or yref name an axis."""
    place = {"x": x, "y": y, "xref": "paper", "yref": "paper"}
    return {"text": text, "showarrow": False, "font": {"size": size, "color": colour}, **place, **options}


class Panel:
    """A pair of axes on a part of the page. Much quicker than plotly's make_subplots."""

    def __init__(self, number: int, across: tuple[float, float], up: tuple[float, float] = (0, 1)) -> None:
        self.suffix = str(number) if number > 1 else ""
        self.across = across
        self.up = up
        self.x = f"x{self.suffix}"
        self.y = f"y{self.suffix}"

    def trace(self, kind: str, **properties: Any) -> Part:
        return {"type": kind, "xaxis": self.x, "yaxis": self.y, **properties}

    def axes(self, x: Part, y: Part) -> dict[str, Part]:
        return {
            f"xaxis{self.suffix}": {"domain": self.across, "anchor": self.y, **x},
            f"yaxis{self.suffix}": {"domain": self.up, "anchor": self.x, **y},
        }

    def label(self, text: str, x: float, y: float, **options: Any) -> Part:
        return label(text, x, y, xref=self.x, yref=self.y, **options)

    def heading(self, text: str) -> Part:
        return label(
            text, self.across[0], self.up[1], xanchor="left", yanchor="bottom", yshift=4, align="left", name="heading"
        )

    def band(self, left: float, right: float) -> Part:
        """A shaded stretch of the x axis."""
        return shape("rect", (left, right), (0, 1), {"width": 0}, CREAM, xref=self.x, yref=f"{self.y} domain")


ONLY = Panel(1, (0, 1))  # of a figure with one pair of axes


def axis(title: str, **options: Any) -> Part:
    return {"title": {"text": title}, **options}


def log_axis(title: str, values: Sequence[Any], texts: Any = None) -> Part:
    return axis(title, type="log", **ticks(values, texts))


def stroke(colour: str, width: float, **options: Any) -> Part:
    return {"color": colour, "width": width, **options}


def shape(kind: str, x: tuple[float, float], y: tuple[float, float], line: Part, fill: str = "", **refs: str) -> Part:
    """A "rect" or a "line". A filled one goes under the traces."""
    filling = {"fillcolor": fill, "layer": "below"} if fill else {}
    return {"type": kind, "x0": x[0], "x1": x[1], "y0": y[0], "y1": y[1], "line": line, **filling, **refs}


def outlined(colour: str) -> Part:
    """The look of a bar that a paper reports. Hatching would turn into a bitmap in a PDF."""
    return {"color": tint(colour, 0.3), "line": stroke(colour, 2)}


def channels(colour: str) -> str:
    return ",".join(str(channel) for channel in bytes.fromhex(colour[1:]))


def tint(colour: str, strength: float) -> str:
    """A colour that the page shows through, from nothing at 0 to solid at 1."""
    return f"rgba({channels(colour)},{strength:.2f})"


def shades(colour: str) -> list[list[Any]]:
    """A heatmap's scale, from the page's colour to this one."""
    return [[0, PAPER], [1, colour]]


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
