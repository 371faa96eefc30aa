"""Lays a Picture out on a canvas. Every medium calls this once: the notebook, the site, a phone and a slide."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import plotly.graph_objects as go

from teachkit.plots import Chart, Drawing, Panel, Picture, theme
from teachkit.plots.chart import End, along
from teachkit.plots.drawing import BLEED
from teachkit.plots.text import height_of, width_of, wrap
from teachkit.plots.theme import Part

WIDTH = 940  # pixels, of the usual canvas
PHONE_WIDTH = 370
SMALLEST_SCALE = 0.7  # of a drawing on a phone
SCROLLING_SCALE = 0.95
SHARE = 450  # the width of a drawing that takes as much of a row as one chart
EDGE = 8
GAP = 24  # between the panels of a row
CLEARANCE = 8  # between a chart and its labels
SIDE_SHARE = 0.36  # of a slot's width, at which the labels beside a chart are wrapped
NUMBER = "−0.005"  # as wide as the labels that plotly chooses itself
WIDEST_FONT = 1.15  # the room that another font's text is given, as a multiple of Helvetica's


class Area(NamedTuple):
    left: float
    top: float
    width: float
    height: float


def arrange(
    picture: Picture | go.Figure,
    width: float = WIDTH,
    height: float | None = None,
    font: str | None = None,
    dark: bool = False,
    titled: bool = True,
    stamped: bool = True,
) -> go.Figure:
    """The picture as one plotly figure. Given a height, its panels stretch or shrink to fill it."""
    if isinstance(picture, Picture):
        shown = picture if titled else replace(picture, title="", subtitle="")
        shown = shown if stamped else replace(shown, stamp="")
        canvas = Canvas(shown, width, font)
        if height and height != round(canvas.y):
            fixed = Canvas(shown, width, font, stretch=0).y
            canvas = Canvas(shown, width, font, stretch=max(0.05, (height - fixed) / (canvas.y - fixed or 1)))
        figure = canvas.figure(height)
    else:
        figure = picture.to_dict()
        figure["layout"] |= {"width": width} | ({"height": height} if height else {})
    if font:
        figure["layout"]["font"] = figure["layout"].get("font", {}) | {"family": f"{font}, sans-serif"}
    return go.Figure(theme.darkened(figure) if dark else figure, _validate=False)  # checking takes longer than drawing


def for_a_phone(picture: Picture) -> Part:
    """The panels one under another. For a wide drawing the canvas is wider than the screen, and the page scrolls."""
    panels = picture.narrow or [panel for row in picture.rows() for panel in row]
    width = max([PHONE_WIDTH, *(least_width(panel) for panel in panels if isinstance(panel, Drawing))])
    return Canvas(replace(picture, panels=[[panel] for panel in panels]), width, widest_chart=PHONE_WIDTH).figure()


def least_width(drawing: Drawing) -> int:
    """A drawing that is much too wide for a phone scrolls anyway, so it stays large enough to read and to tap."""
    fits = SMALLEST_SCALE * drawing.width <= PHONE_WIDTH
    return PHONE_WIDTH if fits else round(SCROLLING_SCALE * drawing.width)


class Canvas:
    """Sets a picture's parts from the top down. Places are in pixels from the top left corner."""

    def __init__(
        self,
        picture: Picture,
        width: float = WIDTH,
        font: str | None = None,
        stretch: float = 1,
        widest_chart: float = math.inf,
    ) -> None:
        self.width = width
        self.widest_chart = widest_chart
        self.stretch = stretch
        self.letters = WIDEST_FONT if font else 1
        self.y = 4.0
        self.texts: list[Part] = []
        self.placed: list[tuple[Chart, Area]] = []
        self.targets: list[Part] = []

        self.paragraph("title", picture.title and f"<b>{picture.title}</b>", 19, theme.INK)
        self.paragraph("subtitle", picture.subtitle, 15, theme.GREY)
        for row in picture.rows():
            self.y += 12 if self.placed else 4
            key = {name: colour for panel in row if isinstance(panel, Chart) for name, colour in panel.key.items()}
            entries = [f'<span style="color:{colour}">■</span>\xa0{name}' for name, colour in key.items()]
            self.paragraph("key", "\xa0\xa0\xa0 ".join(entries))
            self.row(row)
        self.y += 6
        self.paragraph("stamp", picture.stamp, colour=theme.GREY)

    def text(self, name: str, words: str, left: float, width: float, size: float, colour: str) -> float:
        """Sets wrapped text at the present height. Returns the height that it takes."""
        if not words:
            return 0
        words = wrap(words, width, self.letters * size, bold=words.endswith("</b>"))
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": 1, "xshift": left, "yshift": -self.y}
        corner = {"xanchor": "left", "yanchor": "top", "align": "left", "borderpad": 0, "borderwidth": 0}
        self.texts.append(theme.note(words, colour, size, name=name, **place, **corner))
        return height_of(words, size) + 4

    def paragraph(self, name: str, words: str, size: float = theme.TEXT, colour: str = theme.INK) -> None:
        self.y += self.text(name, words, EDGE, self.width - 2 * EDGE, size, colour)

    def row(self, panels: Sequence[Panel]) -> None:
        shares = [panel.width if isinstance(panel, Drawing) else SHARE * panel.width for panel in panels]
        unit = (self.width - 2 * EDGE - GAP * (len(panels) - 1)) / sum(shares)
        slots = [(EDGE + unit * sum(shares[:n]) + GAP * n, unit * share) for n, share in enumerate(shares)]
        headings = [panel.heading and f"<b>{panel.heading}</b>" for panel in panels]
        self.y += max(
            self.text("heading", each, *slot, 14, theme.INK) for each, slot in zip(headings, slots, strict=True)
        )
        heights = []
        for before, panel, slot in zip([None, *panels], panels, slots, strict=False):
            if isinstance(panel, Drawing):
                heights.append(self.drawing(panel, *slot))
            else:
                heights.append(self.chart(panel, before, *slot))
        self.y += max(heights)

    def chart(self, chart: Chart, before: Panel | None, left: float, width: float) -> float:
        if isinstance(before, Chart) and before.y == chart.y and chart.y.get("showgrid") is False:
            chart = replace(chart, y=chart.y | {"showticklabels": False})  # the rows are named once
        slot = Area(left, self.y, min(width, self.widest_chart - 2 * EDGE), chart.height)
        chart, area, below = fitted(chart, slot, self.stretch, self.letters * theme.TEXT)
        self.placed.append((chart, area))
        if chart.clicks:
            reads = {control: f"{letter}axis{suffix_of(len(self.placed))}" for control, letter in chart.clicks.items()}
            self.target(area, reads=reads)
        return area.top + area.height + below - self.y

    def drawing(self, drawing: Drawing, left: float, width: float) -> float:
        fits = width / drawing.width
        scale = min(fits, self.stretch * min(1, fits))
        left += (width - scale * drawing.width) / 2 if self.stretch != 1 else 0

        def scaled(x: float, y: float, across: float, down: float) -> Area:
            return Area(left + scale * x, self.y + scale * y, scale * across, scale * down)

        whole = scaled(-BLEED, -BLEED, drawing.width + 2 * BLEED, drawing.height + 2 * BLEED)
        self.placed.append((drawing.as_chart(scale), whole))
        for box, _, sets in drawing.targets:
            if sets:
                area = scaled(box.left()[0], box.top()[1], box.width, box.height)
                self.target(area, sets=sets, pointing=drawing.pointing)
        return scale * drawing.height

    def target(self, area: Area, **action: object) -> None:
        self.targets.append({"area": [round(side) for side in area], **action})

    def figure(self, height: float | None = None) -> Part:
        height = height or round(self.y)
        traces = []
        layout: Part = {
            "template": theme.TEMPLATE,
            "width": self.width,
            "height": height,
            "margin": {"l": 0, "r": 0, "t": 0, "b": 0, "autoexpand": False},
            "showlegend": False,
            "barmode": "overlay",
            "dragmode": False,  # so that a finger scrolls the page
            "xaxis": theme.HIDDEN,
            "yaxis": theme.HIDDEN,
            "annotations": list(self.texts),
            "shapes": [],
            "meta": {"targets": self.targets},
        }
        for number, (chart, area) in enumerate(self.placed, start=1):
            suffix = suffix_of(number)
            across = [min(1, max(0, x / self.width)) for x in (area.left, area.left + area.width)]
            up = [min(1, max(0, 1 - y / height)) for y in (area.top + area.height, area.top)]
            layout[f"xaxis{suffix}"] = chart.x | {"domain": across, "anchor": f"y{suffix}"}
            layout[f"yaxis{suffix}"] = chart.y | {"domain": up, "anchor": f"x{suffix}"}
            layout["annotations"] += [on_axes(note, suffix) for note in chart.notes]
            layout["shapes"] += [on_axes(shape, suffix) for shape in chart.shapes]
            unseen = [{"type": "scatter"}]  # plotly draws no axes without a trace
            traces += [trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in chart.traces or unseen]
        return {"data": traces, "layout": layout}


def suffix_of(number: int) -> str:
    """Plotly's axes are x, x2, x3 and so on."""
    return str(number) if number > 1 else ""


def on_axes(part: Part, suffix: str) -> Part:
    """A note or a shape, moved from the axes x and y to its own chart's."""
    part = {"xref": "x", "yref": "y"} | part
    references = [key for key in ("xref", "yref", "axref", "ayref") if part.get(key, "pixel") != "pixel"]
    return part | {key: part[key][0] + suffix + part[key][1:] for key in references}


def fitted(chart: Chart, slot: Area, stretch: float, size: float) -> tuple[Chart, Area, float]:
    """The chart with its labels wrapped, the area between its axes, and the height of what stands below that."""
    y = with_wrapped_ticks(chart.y, SIDE_SHARE * slot.width, size)
    rows = y.get("ticktext", [])
    tallest = max((height_of(label, theme.TEXT) for label in rows if "<br>" in label), default=0)
    height = stretch * max(slot.height, tallest * len(rows))
    y = with_wrapped_title(y, height + 2 * CLEARANCE, size)
    ends = [end._replace(name=wrap(end.name, 0.8 * SIDE_SHARE * slot.width, size, bold=True)) for end in chart.ends]

    left = max((width_of(label, size) + CLEARANCE for label in tick_labels(y)), default=0) + title_room(y)
    right = max((width_of(end.name, size, bold=True) for end in ends), default=CLEARANCE) + CLEARANCE
    area = Area(slot.left + left, slot.top + CLEARANCE, max(20, slot.width - left - right), height)

    x = with_wrapped_title(chart.x, area.width + 2 * min(left, right), size)
    if x.get("ticktext"):
        x = {"tickangle": 0} | with_wrapped_ticks(x, area.width / len(x["ticktext"]) - 4, size)
    below = max((height_of(label, theme.TEXT) + 6 for label in tick_labels(x)), default=0) + title_room(x)
    return replace(chart, x=x, y=y, notes=[*chart.notes, *end_notes(ends, x, height)]), area, below


def tick_labels(axis: Part) -> list[str]:
    is_labelled = axis.get("visible", True) and axis.get("showticklabels", True)
    return axis.get("ticktext", [NUMBER]) if is_labelled else []


def title_room(axis: Part) -> float:
    title = axis.get("title", {}).get("text")
    return height_of(title, theme.TEXT) + CLEARANCE if title else 0


def with_wrapped_ticks(axis: Part, width: float, size: float) -> Part:
    if "ticktext" not in axis:
        return axis
    return axis | {"ticktext": [wrap(str(label), width, size) for label in axis["ticktext"]]}


def with_wrapped_title(axis: Part, length: float, size: float) -> Part:
    if "title" not in axis:
        return axis
    return axis | {"title": axis["title"] | {"text": wrap(axis["title"]["text"], length, size)}}


def end_notes(ends: list[End], x: Part, height: float) -> list[Part]:
    """Each line's name beside its end, moved up or down until none touch."""
    ends = sorted(ends, key=lambda end: end.level)
    halves = [0.45 * height_of(end.name, theme.TEXT) / (height or 1) for end in ends]
    levels = []
    floor = -0.03
    for end, half in zip(ends, halves, strict=True):
        levels.append(max(end.level, floor + half))
        floor = levels[-1] + half
    ceiling = 1.03
    for number in reversed(range(len(ends))):
        levels[number] = min(levels[number], ceiling - halves[number])
        ceiling = levels[number] - halves[number]
    place: Part = {"yref": "y domain", "xanchor": "left", "yanchor": "middle", "align": "left", "xshift": 4}
    return [
        theme.note(f"<b>{end.name}</b>", end.colour, x=along(x, end.x), y=round(level, 3), **place)
        for end, level in zip(ends, levels, strict=True)
    ]
