"""Lays a Picture out on a canvas. Every medium calls this once: the notebook, the site, a phone and a slide."""

from collections.abc import Sequence
from dataclasses import replace

import plotly.graph_objects as go

from teachkit.plots import axes, theme
from teachkit.plots.chart import Chart
from teachkit.plots.drawing import BLEED, Drawing
from teachkit.plots.picture import Panel, Picture
from teachkit.plots.text import height_of, wrap
from teachkit.plots.theme import Part

WIDTH = 940  # pixels, of the usual canvas
PHONE_WIDTH = 370
SMALLEST_SCALE = 0.7  # of a drawing on a phone
SHARE = 450  # the width of a drawing that takes as much of a row as one chart
EDGE = 8
GAP = 24  # between the panels of a row
WIDEST_FONT = 1.15  # the room that another font's text is given, as a multiple of Helvetica's


def arrange(
    picture: Picture | go.Figure,
    width: float = WIDTH,
    height: float | None = None,
    font: str | None = None,
    dark: bool = False,
    titled: bool = True,
    stamped: bool = True,
    stacked: bool = False,
) -> go.Figure:
    """The picture as one plotly figure. Given a height, its panels stretch or shrink to fill it."""
    if isinstance(picture, Picture):
        shown = picture if titled else replace(picture, title="", subtitle="")
        shown = shown if stamped else replace(shown, stamp="")
        canvas = Canvas(shown, width, font, stacked)
        if height and height != round(canvas.y):
            fixed = Canvas(shown, width, font, stacked, stretch=0).y
            canvas = Canvas(shown, width, font, stacked, stretch=max(0.05, (height - fixed) / (canvas.y - fixed or 1)))
        figure = canvas.figure(height or round(canvas.y))
    else:
        figure = picture.to_dict()
        figure["layout"] |= {"width": width} | ({"height": height} if height else {})
    if font:
        figure["layout"]["font"] = figure["layout"].get("font", {}) | {"family": f"{font}, sans-serif"}
    return go.Figure(theme.darkened(figure) if dark else figure, _validate=False)  # checking takes longer than drawing


def for_a_phone(picture: Picture | go.Figure, titled: bool = True) -> go.Figure:
    """The panels one under another. For a wide drawing the canvas is wider than the screen, and the page scrolls."""
    rows = picture.rows(stacked=True) if isinstance(picture, Picture) else []
    width = max([PHONE_WIDTH, *(least_width(panel) for (panel,) in rows if isinstance(panel, Drawing))])
    return arrange(picture, width, titled=titled, stamped=titled, stacked=True)


def least_width(drawing: Drawing) -> int:
    """A drawing that is much too wide for a phone scrolls anyway, so its targets stay large enough to tap."""
    width = round(SMALLEST_SCALE * drawing.width)
    return round(drawing.width) if width > PHONE_WIDTH and any(each.sets for each in drawing.targets) else width


class Canvas:
    """Sets a picture's parts from the top down. Places are in pixels from the top left corner."""

    def __init__(self, picture: Picture, width: float, font: str | None, stacked: bool, stretch: float = 1) -> None:
        self.width = width
        self.stretch = stretch
        self.letters = WIDEST_FONT if font else 1
        self.y = 4.0
        self.texts: list[Part] = []
        self.placed: list[tuple[Chart, axes.Area]] = []
        self.targets: list[Part] = []

        self.paragraph("title", picture.title and f"<b>{picture.title}</b>", 19, theme.INK)
        self.paragraph("subtitle", picture.subtitle, 15, theme.GREY)
        for row in picture.rows(stacked):
            self.y += 12 if self.placed else 4
            keys = [panel.key for panel in row if isinstance(panel, Chart)]
            self.paragraph("key", key_line({name: colour for key in keys for name, colour in key.items()}))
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
        slot = axes.Area(left, self.y, width, chart.height)
        chart, area, below = axes.fitted(chart, slot, self.stretch, self.letters * theme.TEXT)
        self.placed.append((chart, area))
        if chart.clicks:
            reads = {control: f"{letter}axis{suffix_of(len(self.placed))}" for control, letter in chart.clicks.items()}
            self.targets.append({"area": area.rounded(), "reads": reads})
        return area.top + area.height + below - self.y

    def drawing(self, drawing: Drawing, left: float, width: float) -> float:
        fits = width / drawing.width
        scale = min(fits, self.stretch * min(1, fits))
        left += (width - scale * drawing.width) / 2 if self.stretch != 1 else 0

        def scaled(x: float, y: float, across: float, down: float) -> axes.Area:
            return axes.Area(left + scale * x, self.y + scale * y, scale * across, scale * down)

        whole = scaled(-BLEED, -BLEED, drawing.width + 2 * BLEED, drawing.height + 2 * BLEED)
        self.placed.append((drawing.as_chart(scale), whole))
        for box, _, sets in drawing.targets:
            if sets:
                area = scaled(box.left()[0], box.top()[1], box.width, box.height)
                self.targets.append({"area": area.rounded(), "sets": sets, "pointing": drawing.pointing})
        return scale * drawing.height

    def figure(self, height: float) -> Part:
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


def key_line(key: dict[str, str]) -> str:
    entries = [f'<span style="color:{colour}">■</span> {name}' for name, colour in key.items()]
    return "\xa0\xa0\xa0 ".join(entry.replace("</span> ", "</span>\xa0") for entry in entries)
