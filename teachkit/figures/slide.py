"""A figure for a slide: what it is drawn from, where it goes, and what may be said under it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import plotly.graph_objects as go

from teachkit.experiments.records import Load
from teachkit.figures import layout
from teachkit.figures.data import MODEL, SHIPPED, Data, record_kind
from teachkit.figures.style import PIXELS, Size, Style
from teachkit.plots import theme
from teachkit.plots.charts import Source, from_source

SOURCES: tuple[Source, ...] = ("both", "paper", "ours")
PAPER_ONLY: tuple[Source, ...] = ("paper",)
DIAGRAM = {"l": 2, "r": 2, "t": 2, "b": 2}  # its margins
FRAME_COUNT = 4  # of a figure that has frames
CLOSE = 0.1  # a measurement within this share of a stated number bears it out


class Drawing(NamedTuple):
    figure: go.Figure
    measured: str = ""  # how our numbers were measured, in plain text
    doubt: str = ""  # where our numbers do not bear out the slide's words


@dataclass(frozen=True)
class Slide:
    """`plot(data, source, **settings)` draws it. Without a slot, it keeps its title and its size."""

    plot: Callable[..., Drawing]
    original: str  # where the paper has the figure or the numbers that this one stands in for
    record: str = ""  # the shipped record that it is drawn from,
    model: str = ""  # or the shipped model
    sources: tuple[Source, ...] = ("ours",)  # the first supports the slide's words best, and is the default
    slot: tuple[int, int] | None = None  # in points
    least: tuple[int, int] = (420, 180)  # the smallest canvas on which its text has room, in pixels
    margin: dict[str, int] = field(default_factory=dict)
    remark: str = ""  # for the source line under our numbers
    suffix: str = "pdf"  # of the file that the deck includes

    @property
    def defaults(self) -> dict[str, Any]:
        """The settings of `plot`, with their default values."""
        parameters = inspect.signature(self.plot).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    @property
    def has_frames(self) -> bool:
        return "frame" in self.defaults

    @property
    def kind(self) -> str | None:
        """The kind of run that can stand in for ours."""
        return MODEL if self.model else record_kind(self.record) if self.record else None

    def our_data(self, load: Load = SHIPPED) -> Data:
        return Data(self.record or self.model, load(self.record) if self.record else {})

    def draw(
        self,
        data: Data | None = None,
        source: Source | None = None,
        style: Style | None = None,
        name: str = "the figure",
        **settings: Any,
    ) -> Drawing:
        data = data or self.our_data()
        source = source or self.sources[0]
        style = style or Style()
        figure, measured, doubt = self.plot(data, source, **settings)
        origin = f"From {data.name}." if data.is_own and data.record else ""
        measured = f"{measured} {origin}".strip()
        if source == "paper":
            measured = doubt = ""
        if self.slot is None:
            (figure,) = layout.with_its_title(name, [figure], style, theme.plain(origin))
            return Drawing(figure, measured, doubt)

        if source != "ours":
            layout.put_the_paper_first(figure)
        canvas, page = self.measure(name, style)
        layout.in_a_slot(figure, canvas, self.stamp(source, measured), self.margin, layout.letter_of(style))
        return Drawing(style.finish(figure, page), measured, doubt)

    def measure(self, name: str, style: Style) -> tuple[Size, Size]:
        """The canvas and the page of a figure that has a slot. A style that leaves its text no room is refused."""
        assert self.slot
        return style.measure(name, Size(*self.slot).times(PIXELS), Size(*self.least))

    def stamp(self, source: Source, measured: str) -> str:
        place = self.original.partition(", PDF")[0]
        if self.kind is None:
            return theme.schematic(f"after {place} of the paper.")
        return " ".join(from_source(source, [f"<b>Reported:</b> {place}."], [theme.measured(measured)]))

    def credit(self, source: Source, drawing: Drawing) -> str:
        """The source line to put under the figure, in plain text."""
        stated = f"Redrawn from the numbers of {self.original}."
        if source == "paper":
            return stated
        if source == "both":
            return f"{stated} Beside them, our run: {drawing.measured} {self.remark}".strip()
        if self.kind is None:
            return f"Redrawn after {self.original}. {self.remark}".strip()
        after = f"Redrawn after {self.original}, from our run" if self.original else "Measured with teachkit"
        return f"{after}: {drawing.measured} {self.remark}".strip()


def is_close(measured: float, stated: float) -> bool:
    return abs(measured - stated) <= CLOSE * stated
