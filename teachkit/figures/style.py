"""A presenter's choice of size, background and font."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import plotly.graph_objects as go

from teachkit import checks
from teachkit.plots import Picture, export, theme
from teachkit.plots.arrange import WIDTH, arrange

BACKGROUNDS = ("light", "dark", "transparent", "transparent-dark")
POINTS = {"cm": 72 / 2.54, "mm": 72 / 25.4, "in": 72, "pt": 1, "px": 0.75}  # in each unit
SIDES = (36, 4320)  # the shortest and the longest side of a figure, in points
PIXELS = 1.6  # of the canvas for each point, so that its text is as large as the decks' 8-point source lines
TIGHTEST = 0.8  # the smallest canvas on which a figure's text has room, as a share of its usual one
PNG_DPI = 300
PNG_LONGEST = 6000  # pixels
DARK_SLIDE = "#1c1c1c"
FAINT = "rgba(128,128,128,0.2)"  # on a slide of any colour
GENERIC_FONTS = ("serif", "sans-serif", "monospace")


class Size(NamedTuple):
    width: float
    height: float

    def times(self, factor: float) -> "Size":
        return Size(factor * self.width, factor * self.height)

    def zoom_of(self, other: "Size") -> float:
        """The largest factor by which `other` fits inside this size."""
        return min(self.width / other.width, self.height / other.height)


def parse_size(text: str) -> tuple[Size, str]:
    """The size in points, and the unit, of text such as "12x6cm". Numbers without a unit are pixels."""
    side = rf"(\d+\.?\d*)({'|'.join(POINTS)})?"
    parts = re.fullmatch(f"{side}[x×]{side}", text.lower().replace(" ", ""))
    if parts:
        unit = parts[4] or parts[2] or "px"
        size = Size(float(parts[1]) * POINTS[parts[2] or unit], float(parts[3]) * POINTS[unit])
        if SIDES[0] <= min(size) and max(size) <= SIDES[1]:
            return size, unit
    raise ValueError(
        f"size must be a width and height in {', '.join(POINTS)}, such as 12x6cm or 1920x1080px, "
        f"with sides from 0.5in to 60in, got {text!r}"
    )


@dataclass(frozen=True)
class Style:
    """A figure is laid out on a canvas with 13-pixel text, which is then scaled. So larger text is a smaller canvas."""

    size: str | None = None
    background: str = "light"
    font: str | None = None
    font_size: float | None = None  # in points
    stamp: bool = True
    in_a_slot: bool = False  # a deck decides the size, so the figure cannot grow to make room for its text

    def __post_init__(self) -> None:
        checks.one_of(BACKGROUNDS, background=self.background)
        if self.size is not None:
            parse_size(self.size)
        if self.font_size is not None:
            checks.between(4, 200, font_size=self.font_size)
        if self.font is not None and not re.fullmatch(r"\w[\w .+-]*", self.font):
            raise ValueError(f"font must be the name of one family, such as 'DejaVu Sans', got {self.font!r}")

    @property
    def font_family(self) -> str | None:
        """As CSS names it."""
        return self.font if self.font is None or self.font in GENERIC_FONTS else f"'{self.font}'"

    def require_font(self) -> None:
        """Left to itself, the browser would take another font without a word."""
        if self.font_family and not export.has_font(self.font_family):
            raise ValueError(f"font must be installed, or one of {', '.join(GENERIC_FONTS)}, got {self.font!r}")

    def measure(self, name: str, usual: Size, tightest: float = TIGHTEST) -> tuple[Size, Size]:
        """The canvas in pixels and the page in points, for a figure that has this usual canvas."""
        page = parse_size(self.size)[0] if self.size else usual.times(1 / PIXELS)
        largest = theme.TEXT * page.zoom_of(usual.times(tightest))
        in_proportion = theme.TEXT * page.zoom_of(usual)
        font_size = self.font_size or max(in_proportion, min(theme.TEXT / PIXELS, largest))
        if font_size > largest and (self.size or self.in_a_slot):
            most = int(10 * largest) / 10
            raise ValueError(f"font_size must be at most {most:g} for {name} at this size, got {font_size:g}")
        page = page.times(max(1, font_size / largest))
        canvas = page.times(theme.TEXT / font_size)
        return Size(round(canvas.width), round(canvas.height)), page

    def with_its_title(self, name: str, picture: Picture | go.Figure, width: float = WIDTH) -> go.Figure:
        """A figure that has no slot. A finished go.Figure keeps its layout, and gets wider margins."""
        width = (isinstance(picture, go.Figure) and picture.layout.width) or width
        height = arrange(picture, width, font=self.font_family, stamped=self.stamp).layout.height or 450
        canvas, page = self.measure(name, Size(width, height), TIGHTEST if isinstance(picture, Picture) else 1)
        if isinstance(picture, go.Figure) and canvas != (width, height):
            margin = picture.layout.margin
            margin.update(r=(margin.r or 0) + canvas.width - width, b=(margin.b or 0) + canvas.height - height)
        return self.arranged(picture, canvas, page, titled=True)

    def arranged(self, picture: Picture | go.Figure, canvas: Size, page: Size, titled: bool) -> go.Figure:
        """The figure with this background and font, to be written at the size of `page`."""
        is_dark = self.background.endswith("dark")
        figure = arrange(picture, *canvas, self.font_family, is_dark, titled, self.stamp)
        if is_dark:
            figure.update_layout(paper_bgcolor=DARK_SLIDE)
        if self.background.startswith("transparent"):
            figure.update_layout(paper_bgcolor=theme.CLEAR, plot_bgcolor=theme.CLEAR)
            figure.update_xaxes(gridcolor=FAINT).update_yaxes(gridcolor=FAINT)
        if self.size or self.font_size:
            in_pixels = self.size and parse_size(self.size)[1] == "px"
            dpi = 96 if in_pixels else min(PNG_DPI, 72 * PNG_LONGEST / max(page))
            export.set_page(figure, *page.times(1 / 72), dpi)
        return figure
