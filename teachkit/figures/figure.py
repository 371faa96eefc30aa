"""A slide figure as a presenter has asked for it: from which data, from whose numbers, and in what look."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from html import unescape
from pathlib import Path
from typing import Any, NamedTuple

import plotly.graph_objects as go

from teachkit import checks
from teachkit.experiments import records
from teachkit.figures import data
from teachkit.figures.catalogue import SLIDES, SOURCES, WHOLE_SLIDE, expand
from teachkit.figures.request import FRAMES, STILL, Request
from teachkit.figures.style import PIXELS, Size
from teachkit.plots import Drawing, Picture, export, theme
from teachkit.plots.arrange import EDGE, WIDTH

NARROW = 520  # pixels
ROOM_FOR_A_STAMP = 22  # pixels


@dataclass(eq=False)
class Figure:
    name: str
    request: Request
    run: Path | None = None  # the presenter's own model or record

    def __post_init__(self) -> None:
        self.slide = SLIDES[self.name]
        self.has_frames = "frame" in self.slide.defaults
        self.settings = {name: value for name, value in self.request.settings.items() if name in self.slide.defaults}
        self.own_record = None if self.slide.data in data.MODELS else self.run
        asked = self.request.sources
        named = [source for name, source in asked.items() if name != "all" and self.name in expand(name)]
        self.asked_source = named[-1] if named else asked.get("all")

    @cached_property
    def subject(self) -> Any:
        name = self.slide.data
        if name in data.MODELS:
            return self.call(self.slide.read, self.run or name)
        record = self.request.remeasure(name) if self.request.remeasure else records.load(self.run or name)
        return self.call(self.slide.read, record)

    @cached_property
    def ours(self) -> Picture:
        return self.picture("ours", frame=FRAMES[-1])

    @property
    def finding(self) -> str:
        return plain_text(self.ours.title)

    @property
    def method(self) -> str:
        return plain_text(self.ours.stamp).partition(": ")[2]

    @property
    def differs(self) -> bool:
        """Whether our measurement fails to bear the paper out."""
        return "ours" in self.slide.views and not self.ours.agrees

    @property
    def obstacle(self) -> str:
        """Why the figure cannot show the source that was asked for. Asked for both, it shows what it has."""
        source = self.asked_source or "both"
        return "" if source in ("both", *self.slide.sources) else f"it cannot show {SOURCES[source]}"

    def source(self, ours_follows: bool = False) -> str:
        """The paper's numbers; or else ours, if they bear the paper out; or else a schematic.

        A presenter who chose the data or a setting gets to see the result, here if not on a slide that follows.
        """
        sources = self.slide.sources
        if self.asked_source in sources:
            return self.asked_source
        chose_ours = self.run or self.request.remeasure or self.settings.keys() - {"frame"}
        if "ours" in sources and chose_ours and not ours_follows:
            return "ours"
        return "schematic" if sources[0] == "ours" and "schematic" in sources and self.differs else sources[0]

    def shows(self, source: str) -> str:
        """What the presenter is told of it."""
        words = f"{self.name} shows {SOURCES[source]}{self.obstacle and f', since {self.obstacle}'}."
        if source != "paper" and self.differs:
            words += f" Our measurement does not bear the paper out: “{self.finding}”."
        return words

    def call(self, function: Callable[..., Any], *subject: Any, **given: Any) -> Any:
        wanted = inspect.signature(function).parameters
        try:
            return function(
                *subject, **{name: each for name, each in (self.settings | given).items() if name in wanted}
            )
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            if not self.own_record:
                raise
            raise ValueError(f"{self.name} cannot be drawn from {self.run}: {error!r}") from None

    def picture(self, source: str, room: tuple[float, float] = (636, 248), **frame: int) -> Picture:
        if source not in self.slide.views:
            paper, ours = (self.picture(each, room) for each in ("paper", "ours"))
            panels = [*headed("The paper", paper), *headed("Ours", ours)]
            if panels[0].y.get("ticktext", 0) == panels[1].y.get("ticktext"):  # one quantity gets one scale
                panels[0].y = panels[1].y = max(panels[0].y, panels[1].y, key=lambda axis: axis["range"])
            return Picture(ours.title, panels, f"{paper.stamp}<br>{ours.stamp}")
        subject = [self.subject] if source in ("ours", "both") and self.slide.data else []
        picture: Picture = self.call(self.slide.views[source], *subject, room=room, **frame)
        if source == "schematic" and self.differs:
            return replace(picture, stamp=f"{picture.stamp} Our measurement differs.")
        if subject and self.own_record:
            name = "/".join(self.own_record.resolve().parts[-2:])  # the folder says which hardware made it
            return replace(picture, stamp=f"{picture.stamp} From {theme.plain(name)}.")
        return picture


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
        style = replace(style, stamp=self.stamped and style.stamp)
        if slot is None:
            picture = self.figure.picture(self.source, **frame)
            is_narrow = [type(panel) for panel in picture.panels] == [Drawing]  # a lone table does not stretch
            return style.with_its_title(name, picture, NARROW if is_narrow else WIDTH)
        canvas, page = style.measure(name, Size(*slot).times(PIXELS))
        room = (canvas.width - 2 * EDGE, canvas.height - EDGE - ROOM_FOR_A_STAMP * style.stamp)
        return style.arranged(self.figure.picture(self.source, room, **frame), canvas, page, titled=False)


def figures_of(names: list[str], request: Request) -> dict[str, Figure]:
    """Refuses a setting, a source or a run that none of these figures can use."""
    known = sorted({setting for name in names for setting in SLIDES[name].defaults})
    for setting in request.settings:
        checks.one_of(known or ["(these figures have none)"], setting=setting)
    checks.one_of([str(frame) for frame in FRAMES], frame=repr(request.settings.get("frame", 1)))
    for name in request.sources:
        if not set(names) & set(expand(name)):
            raise ValueError(f"--source names {name}, which is not one of the figures to write")
    runs = data.own_runs(request.runs, [SLIDES[name].kind for name in names])
    return {name: Figure(name, request, runs.get(SLIDES[name].kind)) for name in names}
