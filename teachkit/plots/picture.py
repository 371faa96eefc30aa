"""What a plot function returns. It says what is drawn, and knows nothing of the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from teachkit.plots.chart import Chart
from teachkit.plots.drawing import Drawing

Panel = Chart | Drawing


@dataclass(frozen=True)
class Picture:
    title: str
    panels: Sequence[Panel] | Sequence[Sequence[Panel]]  # one row, or several
    stamp: str  # from theme's `measured`, `reported` or `schematic`
    subtitle: str = ""
    narrow: Sequence[Panel] | None = None  # for a phone, in place of `panels`

    def rows(self, stacked: bool = False) -> Sequence[Sequence[Panel]]:
        one_row = [panel for panel in self.panels if isinstance(panel, Panel)]
        rows = [one_row] if one_row else [row for row in self.panels if isinstance(row, Sequence)]
        if stacked:
            return [[panel] for panel in self.narrow or [panel for row in rows for panel in row]]
        return rows
