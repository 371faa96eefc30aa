"""A figure for a phone: cut between its panels into pictures that stand one under another.

Figures here are plotly's plain dictionaries, with no title and no stamp. The page shows those as text.
"""

import math

from teachkit.plots import theme
from teachkit.plots.theme import Part, Strip

TOUCHING = 0.02  # of the figure's width: panels this close together stay together
HEIGHT = 200  # pixels, of one panel without its margins
HEADING_CHARACTERS = 38  # on a line
LEGEND_WIDTH = 330  # pixels
LINE_HEIGHT = 19


def stacked(figure: Part) -> list[Part]:
    """A figure for each strip, from left to right."""
    return [cut_out(figure, strip) for strip in strips_of(figure["layout"])]


def strips_of(layout: Part) -> list[Strip]:
    if "meta" in layout:
        return [Strip(*strip) for strip in layout["meta"]["strips"]]
    strips: list[Strip] = []
    for left, right in sorted(span_of(layout, axis) for axis in axes_of(layout, "x")):
        if strips and left < strips[-1].across[1] + TOUCHING:
            strips[-1] = Strip((strips[-1].across[0], max(right, strips[-1].across[1])))
        else:
            strips.append(Strip((left, right)))
    return strips


def axes_of(layout: Part, letter: str) -> list[str]:
    """Names such as "x" and "x2"."""
    return [key.replace("axis", "") for key in layout if key.startswith(f"{letter}axis")] or [letter]


def key_of(axis: str) -> str:
    return f"{axis[0]}axis{axis[1:]}"


def span_of(layout: Part, axis: str) -> tuple[float, float]:
    start, end = layout.get(key_of(axis), {}).get("domain", (0, 1))
    return start, end


def cut_out(figure: Part, strip: Strip) -> Part:
    """What lies in the strip, stretched to the full width."""
    layout = figure["layout"]
    left, right = strip.across
    across = [axis for axis in axes_of(layout, "x") if left <= span_of(layout, axis)[0] < right]
    traces = [trace for trace in figure["data"] if trace.get("xaxis", "x") in across]
    traces = with_own_legend([scaled(trace, strip.scale) for trace in traces], figure["data"])
    notes = [fitted(note, strip) for note in drawn_in(strip, across, layout.get("annotations", []))]

    cut = {key: value for key, value in layout.items() if key[1:5] != "axis"}
    for axis in across or ["x"]:
        up = f"y{axis[1:]}"
        domain = [stretched(end, strip) for end in span_of(layout, axis)]
        cut[key_of(axis)] = layout.get(key_of(axis), {}) | {"domain": domain} if across else theme.HIDDEN
        cut[key_of(up)] = labelled(layout, up) if across else theme.HIDDEN
    cut["annotations"] = notes
    cut["shapes"] = drawn_in(strip, across, layout.get("shapes", []))
    cut["dragmode"] = False  # so that a finger scrolls the page
    cut["minreducedwidth"] = 160
    return {"data": traces, "layout": cut | frame(layout, strip, traces, notes), "least_width": strip.least_width}


def stretched(x: float, strip: Strip) -> float:
    left, right = strip.across
    return round((x - left) / (right - left), 4)


def drawn_in(strip: Strip, across: list[str], things: list[Part]) -> list[Part]:
    """The annotations or shapes that belong to these x axes, or that start on this part of the page."""
    kept = []
    for thing in things:
        axis = thing.get("xref", "x").removesuffix(" domain")
        if axis in across:
            kept.append(thing)
        elif axis == "paper" and strip.across[0] <= thing["x" if "x" in thing else "x0"] < strip.across[1]:
            kept.append(thing | {key: stretched(thing[key], strip) for key in ("x", "x0", "x1") if key in thing})
    return kept


def fitted(note: Part, strip: Strip) -> Part:
    if strip.least_width and "font" in note:
        return note | {"font": note["font"] | {"size": strip.scale * note["font"]["size"]}}
    if note.get("name") == "heading":
        return note | {"text": theme.wrap(note["text"], HEADING_CHARACTERS)}
    return note


def labelled(layout: Part, axis: str) -> Part:
    """A y axis with the labels that, in the wide figure, only the first panel of its row has."""
    own = layout.get(key_of(axis), {})
    if own.get("showticklabels", True):
        return own
    first = next(each for each in axes_of(layout, "y") if span_of(layout, each) == span_of(layout, axis))
    title = layout[key_of(first)].get("title", {})
    return own | {"showticklabels": True, "title": title}


def scaled(trace: Part, scale: float) -> Part:
    """The trace with smaller markers, lines and text, and without a colour bar."""
    if scale == 1:
        return trace
    marker = {key: value for key, value in trace.get("marker", {}).items() if key != "colorbar"}
    line = trace.get("line", {})
    sizes = marker.get("size", 6)
    marker["size"] = [scale * size for size in sizes] if isinstance(sizes, list) else scale * sizes
    thinner = line | {"width": max(0.6, scale * line.get("width", 2))}
    return trace | {"marker": marker, "line": thinner, "textfont": {"size": 10}}


def in_legend(trace: Part) -> bool:
    return trace.get("showlegend", True) and trace["type"] != "heatmap" and "name" in trace


def with_own_legend(traces: list[Part], all_traces: list[Part]) -> list[Part]:
    """A series that the whole figure's legend names is named once in each strip that draws it."""
    awaiting = {trace["name"] for trace in all_traces if in_legend(trace)}
    awaiting -= {trace["name"] for trace in traces if in_legend(trace)}
    named = []
    for trace in traces:
        named.append(trace | {"showlegend": True} if trace.get("name") in awaiting else trace)
        awaiting.discard(trace.get("name"))
    return named


def legend_height(traces: list[Part]) -> int:
    """Plotly gives every entry of a legend that wraps the width of the widest."""
    names = [trace["name"] for trace in traces if in_legend(trace)]
    if not names:
        return 0
    widths = [46 + 5 * max(len(line) for line in name.split("<br>")) for name in names]
    columns = len(names) if sum(widths) <= LEGEND_WIDTH else max(1, LEGEND_WIDTH // max(widths))
    lines = sum(1 + name.count("<br>") for name in names)
    return 8 + LINE_HEIGHT * math.ceil(lines / columns)


def frame(layout: Part, strip: Strip, traces: list[Part], notes: list[Part]) -> Part:
    """The height, the margins, and a legend at the top."""
    if strip.least_width:
        return {"height": round(strip.scale * layout["height"])}
    margin = layout["margin"]
    above = [1 + note["text"].count("<br>") for note in notes if note.get("yanchor") == "bottom"]
    legend = 0 if layout.get("showlegend") is False else legend_height(traces)
    top = legend + 8 + LINE_HEIGHT * max(above, default=0)
    has_categories = any(trace.get("orientation") == "h" or trace["type"] == "heatmap" for trace in traces)
    rows = len({span_of(layout, axis) for axis in axes_of(layout, "y")})
    keeps_height = has_categories or rows > 1 or "meta" in layout
    inside = layout["height"] - margin["t"] - margin["b"] if keeps_height else HEIGHT
    place = {"orientation": "h", "xref": "container", "x": 0, "yref": "container", "y": 1, "yanchor": "top"}
    return {
        "height": top + inside + 48,
        "margin": {"l": 8, "r": 16, "t": top, "b": 48},
        "showlegend": legend > 0,
        "legend": place | {"font": {"size": 12}, "tracegroupgap": 0},
    }
