"""A figure that is sized for a slot in a 16:9 Beamer deck."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import plotly.graph_objects as go

from teachkit.experiments.records import Load, Stored
from teachkit.plots import theme

PIXELS = 1.6  # for each point, so that 13-pixel text is as large as the decks' 8-point source lines
MEASURED = "<b>Measured here:</b>"
REPORTED = "<b>Reported:</b>"
BARE = {"l": 2, "r": 2, "t": 24, "b": 22}  # the margins of a diagram


@dataclass(frozen=True)
class Slide:
    """`plot(load, **settings)` draws it. Without a slot, it keeps its title and its size."""

    plot: Callable[..., go.Figure]
    caption: str
    slot: tuple[int, int] | None = None  # in points
    stamp: str = ""  # may name a setting, or a field of the record such as {hardware}
    margin: dict[str, int] = field(default_factory=dict)
    suffix: str = "pdf"  # of the file that the deck includes

    @property
    def defaults(self) -> dict[str, Any]:
        """The settings of `plot`, with their default values."""
        parameters = inspect.signature(self.plot).parameters.values()
        return {
            each.name: each.default for each in parameters if each.default is not each.empty and each.name != "load"
        }

    def draw(self, load: Load, **settings: Any) -> go.Figure:
        used: list[Stored] = []

        def load_and_note(name: str) -> Stored:
            used.append(load(name))
            return used[-1]

        figure = self.plot(load_and_note, **settings)
        if self.slot is None:
            return figure.update_layout(width=1000)
        facts = self.defaults | settings | (used[0] if used else {})
        width, height = (round(points * PIXELS) for points in self.slot)
        return theme.for_slide(figure, width, height, self.stamp.format(**facts), **self.margin)
