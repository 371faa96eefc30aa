"""A slide figure as a presenter has asked for it: from which data, from whose numbers, and in what look."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from html import unescape
from typing import Any, NamedTuple

import plotly.graph_objects as go

from teachkit import checks
from teachkit.figures.catalogue import SLIDES, expand
from teachkit.figures.data import Data, own_runs
from teachkit.figures.request import STILL, Request
from teachkit.figures.slide import FRAME_COUNT, WHOLE_SLIDE, Slide
from teachkit.figures.style import PIXELS, Size
from teachkit.plots import Drawing, Picture, export, theme
from teachkit.plots.arrange import EDGE, WIDTH

NARROW = 520  # pixels
ROOM_FOR_A_STAMP = 22  # pixels


@dataclass(eq=False)
class Figure:
    name: str
    request: Request
    run: Data | None = None  # the presenter's own

    @property
    def slide(self) -> Slide:
        return SLIDES[self.name]

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.request.settings.items() if name in self.slide.defaults}

    @cached_property
    def subject(self) -> Any:
        slide = self.slide
        data = self.run or Data(slide.record or slide.model, self.request.load(slide.record) if slide.record else {})
        return self.call(slide.measure, data)

    @cached_property
    def doubt(self) -> str:
        return self.call(self.slide.check, self.subject) if self.slide.check else ""

    @property
    def asked_source(self) -> str | None:
        sources = self.request.sources
        named = [source for name, source in sources.items() if name != "all" and self.name in expand(name)]
        return named[-1] if named else sources.get("all")

    def source(self, ours_follows: bool = False) -> str:
        """The paper's numbers; or else ours, if they bear the paper out; or else a schematic.

        A presenter who chose the data or a setting gets to see the result, here if not on a slide that follows.
        """
        sources = self.slide.sources
        if self.asked_source in sources:
            return self.asked_source
        chose_ours = self.run or self.request.remeasures or self.settings.keys() - {"frame"}
        if "ours" in sources and chose_ours and not ours_follows:
            return "ours"
        return "schematic" if sources[0] == "ours" and "schematic" in sources and self.doubt else sources[0]

    def call(self, function: Callable[..., Any], *subject: Any, **given: Any) -> Any:
        given = self.slide.defaults | self.settings | given
        wanted = inspect.signature(function).parameters
        try:
            return function(*subject, **{name: value for name, value in given.items() if name in wanted})
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            if not (self.run and self.run.record):
                raise
            raise ValueError(f"{self.name} cannot be drawn from {self.run.location}: {error!r}") from None

    def picture(self, source: str, room: tuple[float, float] = (636, 248), **frame: int) -> Picture:
        if source not in self.slide.views:
            paper, ours = (self.picture(each, room) for each in ("paper", "ours"))
            panels = [*headed("The paper", paper), *headed("Ours", ours)]
            return Picture(ours.title, panels, f"{paper.stamp}<br>{ours.stamp}")
        subject = [self.subject] if source in ("ours", "both") and self.slide.kind else []
        picture: Picture = self.call(self.slide.views[source], *subject, room=room, **frame)
        if source == "schematic" and self.doubt:
            return replace(picture, stamp=f"{picture.stamp} Our measurement differs.")
        if subject and self.run and self.run.record:
            return replace(picture, stamp=f"{picture.stamp} From {theme.plain(self.run.name)}.")
        return picture

    def measured(self) -> tuple[str, str]:
        """What our measurement found and how it was made, in plain text."""
        picture = self.picture("ours")
        return plain_text(picture.title), plain_text(picture.stamp).partition(": ")[2]


def headed(whose: str, picture: Picture) -> list[Any]:
    return [replace(panel, heading=f"{whose}: {panel.heading}".removesuffix(": ")) for panel in picture.rows()[0]]


def plain_text(markup: str) -> str:
    return unescape(re.sub(r"<[^>]*>", "", markup.replace("<br>", " ")))


class Target(NamedTuple):
    """What one file shows."""

    figure: Figure
    source: str
    frames: tuple[int, ...] = STILL  # several for an animation
    stamped: bool = True
    shares_a_slide: int = 0  # how many figures divide a whole slide; with 0, it has its own slot

    def drawn(self) -> export.Picture:
        frames = [self.frame(frame=number) for number in self.frames] or [self.frame()]
        return frames if len(frames) > 1 else frames[0]

    def frame(self, **frame: Any) -> go.Figure:
        name, style, slot = self.figure.name, self.figure.request.style, self.figure.slide.slot
        if self.shares_a_slide or (slot and self.source == "both"):
            slot = (WHOLE_SLIDE[0] // (self.shares_a_slide or 1), WHOLE_SLIDE[1])
        elif slot and self.source == "ours" and len(self.figure.slide.views) > 1:  # its slot was sized for another view
            slot = (slot[0], WHOLE_SLIDE[1])
        stamped = self.stamped and style.stamp
        if slot is None:
            picture = self.figure.picture(self.source, **frame)
            is_narrow = [type(panel) for panel in picture.panels] == [Drawing]  # a lone table does not stretch
            return style.with_its_title(name, [picture], stamped, NARROW if is_narrow else WIDTH)[0]
        canvas, page = style.measure(name, Size(*slot).times(PIXELS))
        room = (canvas.width - 2 * EDGE, canvas.height - EDGE - ROOM_FOR_A_STAMP * stamped)
        return style.arranged(self.figure.picture(self.source, room, **frame), canvas, page, False, stamped)


def figures_of(names: list[str], request: Request) -> dict[str, Figure]:
    """Refuses a setting, a source or a run that none of these figures can use."""
    figures = {name: Figure(name, request) for name in names}
    known = sorted({setting for name in names for setting in SLIDES[name].defaults})
    for setting in request.settings:
        checks.one_of(known or ["(these figures have none)"], setting=setting)
    checks.at_least(1, frame=request.settings.get("frame", 1))
    checks.between(1, FRAME_COUNT, frame=request.settings.get("frame", 1))
    for name in request.sources:
        if not figures.keys() & expand(name):
            raise ValueError(f"--source names {name}, which is not one of the figures to write")
    runs = own_runs(request.runs, [figure.slide.kind for figure in figures.values() if figure.slide.kind])
    for figure in figures.values():
        figure.run = runs.get(figure.slide.kind)
    return figures
