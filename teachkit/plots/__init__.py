"""Pure functions from data to a Picture. The same one serves a notebook, the site and a slide."""

from teachkit.plots.bar_chart import bars
from teachkit.plots.chart import Chart
from teachkit.plots.drawing import Box, Drawing
from teachkit.plots.line_chart import lines
from teachkit.plots.picture import Picture

__all__ = ["Box", "Chart", "Drawing", "Picture", "bars", "lines"]
