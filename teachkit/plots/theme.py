"""One look for every figure, and the stamp that says where its numbers come from."""

from collections.abc import Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go

BLUE, TEAL, ORANGE, GOLD, SKY = "#1a3956", "#006970", "#d55e00", "#e69f00", "#56b4e9"
INK, GREY, LIGHT, PALE = "#22303c", "#66727d", "#c5ced6", "#f0f3f6"
RED, PINK = "#b2182b", "#cc79a7"
PALETTE = (BLUE, GOLD, TEAL, ORANGE, SKY, PINK, GREY, "#000000")  # after Okabe and Ito, for colour-blind readers
SHADES = [[0, "#ffffff"], [0.15, "#bfe2e0"], [0.55, TEAL], [1, "#0d2235"]]
SIGNED = [[0, ORANGE], [0.5, "#ffffff"], [1, TEAL]]
AXIS = {
    "gridcolor": PALE,
    "zerolinecolor": LIGHT,
    "linecolor": LIGHT,
    "title": {"standoff": 6, "font": {"size": 13}},
    "automargin": True,
}
TEMPLATE = {
    "layout": {
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "xaxis": AXIS,
        "yaxis": AXIS,
        "hoverlabel": {"bgcolor": "white"},
    }
}
Part = dict[str, Any]  # a trace, an axis, a shape or an annotation, as plotly takes it
BARE: Part = {"showgrid": False, "zeroline": False}  # these four are for axes
FRAME: Part = BARE | {"showline": True, "mirror": True}
HIDDEN: Part = {"visible": False, "fixedrange": True}
PERCENT: Part = {"range": [-0.03, 1.05], "tickformat": ".0%"}
OUTSIDE: Part = {"textposition": "outside", "cliponaxis": False}  # for a bar's label


def for_slide(figure: go.Figure, width: int, height: int, stamp: str, aside: str = "", **margin: int) -> go.Figure:
    """The same figure in a slide's slot: no title, a short stamp, and no text under 13 pixels."""
    legend = any(trace.showlegend is not False for trace in figure.data) and figure.layout.showlegend is not False
    margin = {"l": 52, "r": 8, "t": 24 + 22 * legend, "b": 62 + 15 * stamp.count("<br>")} | margin
    figure.update_layout(width=width, height=height, title_text="", margin=margin | {"autoexpand": False})
    figure.update_layout(legend={"y": 1, "x": 0, "itemwidth": 30, "tracegroupgap": 0, "bgcolor": "rgba(0,0,0,0)"})
    figure.update_annotations(font_size=13).update_xaxes(automargin=False).update_yaxes(automargin=False)
    figure.update_annotations({"text": stamp, "xshift": -margin["l"], "yshift": 3 - margin["b"]}, {"name": "stamp"})
    if aside:
        box: Part = {"bgcolor": PALE, "align": "left", "xanchor": "right", "yanchor": "top", "xshift": margin["r"] - 3}
        figure.add_annotation(label(aside, 1, 1, **box))
    return figure


def figure(traces: list[Part], title: str, stamp: str, height: int, **layout: Any) -> go.Figure:
    """The title states the finding. The stamp is one or two lines from `measured`, `reported` or `schematic`."""
    margin = {"l": 60, "r": 20, "t": 105, "b": 90 + 14 * stamp.count("<br>")} | layout.pop("margin", {})
    footer = {"xshift": 12 - margin["l"], "yshift": 6 - margin["b"], "yanchor": "bottom", "align": "left"}
    notes = [
        *layout.pop("annotations", []),
        label(stamp, 0, 0, size=11, colour=GREY, xanchor="left", name="stamp", **footer),
    ]
    heading = {"x": 0, "y": 1, "yanchor": "top", "pad": {"t": 14, "l": 12}, "font": {"size": 17, "color": BLUE}}
    legend = {"orientation": "h", "x": 0.005, "y": 1 - 38 / height, "yanchor": "top"}
    legend |= {"xref": "container", "yref": "container"}
    common = {"template": TEMPLATE, "height": height, "margin": margin, "annotations": notes, "legend": legend}
    return go.Figure(traces, common | {"title": {"text": f"<b>{title}</b>", **heading}} | layout)


def measured(how: str) -> str:
    return f"<b>Measured here:</b> {escape(how, quote=False)}"


def reported(source: str) -> str:
    return f"<b>Reported by the paper:</b> {escape(source, quote=False)}"


def schematic(what: str) -> str:
    return f"<b>Schematic:</b> {escape(what, quote=False)}"


def label(text: str, x: float, y: float, size: int = 13, colour: str = INK, **options: Any) -> Part:
    """Text at a place on the page, unless xref or yref name an axis."""
    place = {"x": x, "y": y, "xref": "paper", "yref": "paper"}
    return {"text": text, "showarrow": False, "font": {"size": size, "color": colour}, **place, **options}


class Panel:
    """A pair of axes on a part of the page. Much quicker than plotly's make_subplots."""

    def __init__(self, number: int, across: tuple[float, float], up: tuple[float, float]) -> None:
        self.suffix, self.across, self.up = str(number) if number > 1 else "", across, up
        self.x, self.y = f"x{self.suffix}", f"y{self.suffix}"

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
        return label(text, self.across[0], self.up[1], xanchor="left", yanchor="bottom", yshift=4, align="left")


ONLY = Panel(1, (0, 1), (0, 1))  # of a figure with one pair of axes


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
    return {"color": "rgba({}, {}, {}, 0.3)".format(*bytes.fromhex(colour[1:])), "line": {"color": colour, "width": 2}}


def ticks(values: Any, texts: Any = None) -> Part:
    return {"tickvals": list(values), "ticktext": [str(text) for text in (values if texts is None else texts)]}


def count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
