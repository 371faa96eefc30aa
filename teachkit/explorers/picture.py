"""A widget that shows a plotly figure, or the reason why there is none."""

from collections.abc import Callable
from html import escape

import anywidget
import ipywidgets as widgets
import plotly.graph_objects as go
import traitlets
from plotly.offline import get_plotlyjs

RENDER = """
export default {
  render({ model, el }) {
    const plot = el.appendChild(document.createElement("div"));
    const draw = () => {
      const figure = JSON.parse(model.get("json"));
      plot.style.height = `${figure.layout?.height ?? 0}px`;
      globalThis.Plotly.react(plot, { ...figure, config: { displaylogo: false } });
    };
    const resize = new ResizeObserver(() => plot.offsetWidth && globalThis.Plotly.Plots.resize(plot));
    model.on("change:json", draw);
    draw();
    resize.observe(el);
    return () => { resize.disconnect(); globalThis.Plotly.purge(plot); };
  },
};
"""


class Canvas(anywidget.AnyWidget):
    """Swaps the whole figure in one message. A FigureWidget takes one for each trace, and flickers between them."""

    _esm = f"if (!globalThis.Plotly) {{\n{get_plotlyjs()}\n}}\n{RENDER}"  # plotly's own copy: nothing is downloaded
    json = traitlets.Unicode("{}").tag(sync=True)


class Picture(widgets.VBox):
    def __init__(self) -> None:
        self.canvas, self.problem = Canvas(), widgets.HTML()
        self.figure: go.Figure | None = None
        super().__init__([self.problem, self.canvas])

    def draw(self, plot: Callable[[], go.Figure]) -> None:
        try:
            self.figure = plot()
            self.canvas.json, self.problem.value = self.figure.to_json(), ""
            self.canvas.layout.display = None
        except Exception as error:  # Jupyter would hide it in a log, and leave the old picture up
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self.figure, self.canvas.layout.display = None, "none"
        style = "padding: 1em; color: #7a1020; background: #fdecee; border-left: 4px solid #b2182b"
        self.problem.value = f'<div role="alert" style="{style}">{type(error).__name__}: {escape(str(error))}</div>'
