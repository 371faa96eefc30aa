"""Fits a finished figure to a canvas: its title, headings, legend and stamp are wrapped, and the margins follow."""

import math

import plotly.graph_objects as go

from teachkit.figures.style import CLEAR, TEXT_PIXELS, Size, Style
from teachkit.plots import theme
from teachkit.plots.charts import REPORTED

LINE = 16  # pixels, for a line of 13-pixel text
LEGEND_ROW = 21
LEGEND_SYMBOL = 46  # the width of an entry without its name
LETTER = 0.49  # the mean width of a character in Helvetica, as a share of the font's size
WIDE_LETTER = 0.56  # allows for any font that a presenter is likely to choose
LEAST_TITLED_WIDTH = 740


def letter_of(style: Style) -> float:
    return WIDE_LETTER if style.font else LETTER


def rewrapped(text: str, width: float, letter_width: float) -> str:
    return theme.wrap(text, int(width / letter_width))


def top_headings(figure: go.Figure) -> list[go.layout.Annotation]:
    """The headings of the top panels, from left to right."""
    on_top = {"xref": "paper", "yref": "paper", "y": 1, "xanchor": "left", "yanchor": "bottom"}
    return sorted((note for note in figure.select_annotations(on_top) if note.text), key=lambda note: note.x)


def most_lines(headings: list[go.layout.Annotation]) -> int:
    return max((note.text.count("<br>") + 1 for note in headings), default=0)


def wrap_headings(figure: go.Figure, letter: float) -> int:
    """Wraps each of the top panels' headings before it meets the next. Returns the most lines that one has."""
    margin = figure.layout.margin
    across = figure.layout.width - margin.l - margin.r
    headings = top_headings(figure)
    ends = [*(note.x for note in headings[1:]), 1 + margin.r / across]
    for note, end in zip(headings, ends, strict=False):
        note.text = rewrapped(note.text, (end - note.x) * across - 4, letter * note.font.size)
    return most_lines(headings)


def legend_rows(figure: go.Figure, width: float, letter: float) -> int:
    """Entries that do not fit on one row are set in columns as wide as the widest."""
    names = [trace.name or "" for trace in figure.data if trace.showlegend is not False]
    if figure.layout.showlegend is False or not names:
        return 0
    widths = [LEGEND_SYMBOL + letter * TEXT_PIXELS * len(name) for name in names]
    return 1 if sum(widths) < width else math.ceil(len(names) / max(1, width // max(widths)))


def in_a_slot(figure: go.Figure, canvas: Size, stamp: str, margin: dict[str, int], letter: float) -> None:
    """No title, a short stamp, and no text under 13 pixels. `margin` leaves out the legend, headings and stamp."""
    margin = {"l": 52, "r": 8, "t": 6, "b": 42} | margin
    figure.update_layout(width=canvas.width, height=canvas.height, title_text="", margin=margin | {"autoexpand": False})
    figure.update_layout(legend={"y": 1, "x": 0, "itemwidth": 30, "tracegroupgap": 0, "bgcolor": CLEAR})
    figure.update_xaxes(automargin=False)
    figure.update_yaxes(automargin=False)
    figure.update_annotations(font_size=TEXT_PIXELS)
    stamp = rewrapped(stamp, canvas.width - 4, letter * TEXT_PIXELS)
    rows = legend_rows(figure, canvas.width - margin["r"], letter)
    figure.layout.margin.t += LEGEND_ROW * rows + 5 * (rows > 0) + LINE * wrap_headings(figure, letter)
    figure.layout.margin.b += 4 + LINE * (stamp.count("<br>") + 1)
    corner = {"xshift": -margin["l"], "yshift": 3 - figure.layout.margin.b}
    figure.update_annotations({"text": stamp, **corner}, {"name": "stamp"})


def put_the_paper_first(figure: go.Figure) -> None:
    """The paper's bars become solid, with bold labels. Whatever stands beside them is faded."""
    for trace in figure.data:
        if trace.meta == REPORTED:
            trace.update(marker={"color": trace.marker.line.color, "line_width": 0}, textfont_weight="bold")
        elif trace.type == "bar":
            trace.update(marker_opacity=0.55, textfont_color=theme.INK)
        else:
            trace.update(opacity=0.7, line_width=1.6)


def with_its_title(name: str, figures: list[go.Figure], style: Style, note: str = "") -> list[go.Figure]:
    """Styles the frames of a figure that keeps its title. They share their margins. `note` is added to the stamp."""
    usual = Size(figures[0].layout.width or 1000, figures[0].layout.height or 450)
    canvas, page = style.measure(name, usual, Size(min(LEAST_TITLED_WIDTH, usual.width), usual.height - 40))
    for figure in figures:
        figure.update_layout(width=canvas.width)
    if style.resizes or style.font or note or len(figures) > 1:
        rewrap(figures, canvas, letter_of(style), note)
    return [style.finish(figure, page) for figure in figures]


def rewrap(figures: list[go.Figure], canvas: Size, letter: float, note: str) -> None:
    """Wraps the text to the canvas's width. Every frame makes room for the longest of their titles."""
    bold_letter = 1.1 * letter
    titles = [(figure.layout.title.text or "").replace("<br>", " ") for figure in figures]
    titles = [rewrapped(title, canvas.width - 24, 16 * bold_letter) for title in titles]
    title_breaks = max(title.count("<br>") for title in titles)
    rows = max(legend_rows(figure, canvas.width, letter) for figure in figures)
    for figure, title in zip(figures, titles, strict=True):
        layout = figure.layout
        title_growth = theme.TITLE_LINE_HEIGHT * (title_breaks - (layout.title.text or "").count("<br>"))
        layout.title.update(text=title, pad_t=23 if "<br>" in title else 12)
        if layout.legend.yref == "container":
            from_the_top = round((1 - layout.legend.y) * layout.height) + title_growth
            layout.legend.y = 1 - from_the_top / canvas.height
        layout.height = canvas.height
        heading_lines = most_lines(top_headings(figure))
        heading_growth = LINE * (wrap_headings(figure, letter) - heading_lines)
        layout.margin.t += title_growth + heading_growth + LEGEND_ROW * max(0, rows - 1)
        for stamp in figure.select_annotations({"name": "stamp"}):
            old_breaks = stamp.text.count("<br>")
            by_source = stamp.text.replace("<br>", " ").replace(" <b>", "<br><b>")
            stamp.text = rewrapped(f"{by_source} {note}".strip(), canvas.width - 24, letter * stamp.font.size)
            growth = theme.STAMP_LINE_HEIGHT * (stamp.text.count("<br>") - old_breaks)
            stamp.yshift -= growth
            layout.margin.b += growth
