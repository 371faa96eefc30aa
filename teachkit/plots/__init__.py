"""Pure functions from data to a Picture. The same one serves a notebook, the site and a slide."""

from collections.abc import Sequence
from dataclasses import dataclass

from teachkit.plots.chart import Chart, bars, lines
from teachkit.plots.drawing import Box, Drawing

__all__ = ["Box", "Chart", "Drawing", "Picture", "bars", "lines"]

Panel = Chart | Drawing


@dataclass(frozen=True)
class Picture:
    """What a plot function returns. It says what is drawn, and knows nothing of the page."""

    title: str
    panels: Sequence[Panel] | Sequence[Sequence[Panel]]  # one row, or several
    stamp: str  # from theme's `measured`, `reported` or `schematic`
    subtitle: str = ""
    narrow: Sequence[Panel] | None = None  # for a phone, in place of `panels`
    agrees: bool = True  # whether a measurement bears out the paper's figure that it stands in for

    def rows(self) -> Sequence[Sequence[Panel]]:
        one_row = [panel for panel in self.panels if isinstance(panel, Panel)]
        return [one_row] if one_row else [row for row in self.panels if isinstance(row, Sequence)]

    def beside(self, other: "Picture") -> "Picture":
        """Both pictures' panels in one row, with both stamps, under the other's title."""
        return Picture(other.title, [*self.rows()[0], *other.rows()[0]], f"{self.stamp}<br>{other.stamp}")
