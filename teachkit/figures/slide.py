"""A figure for a slide: the ways to draw it, what they are drawn from, and what it stands in for."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from teachkit.figures.data import COPYING_MODEL, MODEL, record_kind
from teachkit.plots import Picture

SOURCES = ("paper", "ours", "schematic", "both")
FRAME_COUNT = 4  # of a figure that has frames
WHOLE_SLIDE = (408, 174)  # points, between a 16:9 Beamer frame's title and its credit
SCENE = (588, 236)  # a lesson's canvas, which a slide shrinks


@dataclass(frozen=True)
class Slide:
    """`views` has a plot function for each source.

    `measure(data)` reads or measures the subject, which is the first argument of `check` and of the views of our
    numbers. Each function's other parameters are `room`, the figure's size in pixels, and its settings.
    """

    views: Mapping[str, Callable[..., Picture]]
    slot: tuple[int, int] | None = None  # in points. Without one, the figure keeps its title and its size
    record: str = ""  # the shipped record that our measurement is drawn from,
    model: str = ""  # or the shipped model
    measure: Callable[..., Any] = lambda data: data.record
    needs_copying: bool = False
    check: Callable[..., str] | None = None  # says how our measurement fails to bear out the paper's claim
    suffix: str = "pdf"  # of its file, where nothing else decides
    numbers: str = ""  # where the paper's numbers stand, if not in the figure that this one replaces
    their_words: tuple[str, ...] = ()  # phrases that are true only of the authors' figure

    @property
    def sources(self) -> list[str]:
        has_both = "paper" in self.views and "ours" in self.views
        return [source for source in SOURCES if source in self.views or (source == "both" and has_both)]

    @property
    def defaults(self) -> dict[str, Any]:
        """The settings, with their default values."""
        functions = [self.measure, *self.views.values()]
        parameters = [each for function in functions for each in inspect.signature(function).parameters.values()]
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    @property
    def has_frames(self) -> bool:
        return "frame" in self.defaults

    @property
    def kind(self) -> str:
        """The kind of run that can stand in for ours, if any can."""
        if self.model:
            return COPYING_MODEL if self.needs_copying else MODEL
        return self.record and record_kind(self.record)
