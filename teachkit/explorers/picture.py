"""A widget that shows a plotly figure, or the reason why there is none."""

from collections.abc import Callable
from functools import cache
from html import escape
from pathlib import Path

import anywidget
import ipywidgets as widgets
import plotly.graph_objects as go
import traitlets
from plotly.offline import get_plotlyjs

from teachkit.explorers.controls import shared
from teachkit.plots import Picture
from teachkit.plots.arrange import arrange

STATIC = Path(__file__).parent / "static"
ALERT_STYLE = "padding: 1em; color: #7a1020; background: #fdecee; border-left: 4px solid #b2182b"


def static(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


class Library(anywidget.AnyWidget):
    """An invisible widget that brings plotly.js to the page. The script is plotly's own: nothing is downloaded."""

    _esm = f"""if (!globalThis.teachkitLoaded) {{
        globalThis.teachkitLoaded = true;
        {get_plotlyjs()}
        {static("page.js")}
    }}
    {static("library.js")}"""
    _css = static("page.css")


@cache
def library() -> Library:
    """The kernel's only Library. It weighs 5 MB, so every picture shares it."""
    return shared(Library(layout={"display": "none"}))


class Painter(anywidget.AnyWidget):
    """The script that draws a Screen's figure.

    It holds no changing state: an anywidget that takes two seconds to start, as on a busy machine, drops every
    message that the kernel sends it from then on.
    """

    _esm = static("paint.js") + static("canvas.js")
    screen_id = traitlets.Unicode().tag(sync=True)


class Screen(widgets.VBox):
    """A figure that is swapped whole, in one message. A FigureWidget takes one for each trace, and flickers."""

    json = traitlets.Unicode("{}").tag(sync=True)
    offered = traitlets.List(traitlets.Unicode()).tag(sync=True)  # the controls that a click may set
    view = traitlets.Dict().tag(sync=True)  # what the reader changed: "ranges" by axis, and "visible" by trace

    def __init__(self) -> None:
        super().__init__()
        self.painter = Painter(screen_id=self.model_id, layout={"flex": "none", "width": "100%", "overflow": "hidden"})
        self.problem = widgets.HTML()
        self.error: Exception | None = None  # the latest
        self.drawn: Picture | go.Figure | None = None  # what the plot function returned; None after an error
        self.figure: go.Figure | None = None  # the same, as it is on screen

    def show(self, plot: Callable[[], Picture | go.Figure]) -> None:
        try:
            drawn = plot()
            figure = arrange(drawn) if isinstance(drawn, Picture) else drawn
            as_json = figure.to_json()
        except Exception as error:  # Jupyter would hide it in a log, and leave the old picture up
            self.fail(error)
            return
        self.drawn = drawn
        self.figure = figure
        self.problem.value = ""
        self.painter.layout.display = None
        with self.hold_sync():
            self.json = as_json
            self.view = {}

    def fail(self, error: Exception) -> None:
        self.error = error
        self.drawn = None
        self.figure = None
        self.painter.layout.display = "none"
        is_for_the_reader = isinstance(error, ValueError)
        message = escape(str(error) if is_for_the_reader else f"{type(error).__name__}: {error}")
        self.problem.value = f'<div role="alert" style="{ALERT_STYLE}">{message}</div>'

    def as_on_screen(self) -> go.Figure:
        """A copy of the figure with the reader's zoom, and without the series that they have hidden."""
        if self.figure is None:
            raise ValueError(f"there is no picture, only an error: {self.error}")
        figure = go.Figure(self.figure)
        for axis, ends in self.view.get("ranges", {}).items():
            figure.update_layout({axis: {"range": ends, "autorange": False}})
        for trace, visible in zip(figure.data, self.view.get("visible", []), strict=False):
            trace.visible = visible
        return figure
