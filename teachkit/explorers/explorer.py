"""The one mechanism behind every explorer: named controls, bound to a function that returns a figure."""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets as widgets
import plotly.graph_objects as go
from IPython.display import Markdown

from teachkit.explorers.picture import Picture

Presets = dict[str, dict[str, Any]]
LIVE, RECORDED = "Every control recomputes the picture.", "The controls pick among recorded runs."


class Explorer(widgets.VBox):
    """Calls plot(**values of the controls) whenever one moves. A preset is the opening values with some changed."""

    def __init__(
        self,
        plot: Callable[..., go.Figure],
        controls: dict[str, widgets.ValueWidget],
        presets: Presets | None = None,
        note: str = LIVE,
    ) -> None:
        self.plot, self.controls, self.picture, self.paused = plot, controls, Picture(), False
        opening = self.values
        self.presets = {name: opening | values for name, values in {"Reset": {}, **(presets or {})}.items()}
        self.buttons = {name: button(name, lambda name=name: self.set(**self.presets[name])) for name in self.presets}
        for control in controls.values():
            control.observe(lambda _: self.redraw(), "value")
        super().__init__([row(controls.values()), row([*self.buttons.values(), remark(note)]), self.picture])
        self.redraw()

    @property
    def values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    @property
    def figure(self) -> go.Figure | None:
        """What is on screen: None while an error is."""
        return self.picture.figure

    def set(self, **values: Any) -> None:
        """Move several controls, and draw once."""
        self.paused = True
        try:
            for name, value in values.items():
                self.controls[name].value = value
        finally:
            self.paused = False
            self.redraw()

    def redraw(self) -> None:
        if not self.paused:
            self.picture.draw(lambda: self.plot(**self.values))

    def __repr__(self) -> str:
        return "An explorer: choose Run > Run All Cells in JupyterLab to use it."


def row(children: Iterable[widgets.Widget]) -> widgets.Box:
    return widgets.Box(list(children), layout={"flex_flow": "row wrap", "align_items": "center"})


def button(text: str, action: Callable[..., object]) -> widgets.Button:
    control = widgets.Button(description=text, layout={"width": "auto"})
    control.on_click(lambda _: action())
    return control


def remark(text: str) -> widgets.HTML:
    return widgets.HTML(f"<i>{text}</i>", layout={"margin": "0 0 0 1em"})


def slider(description: str, options: Iterable[Any], value: Any, width: int = 262) -> widgets.SelectionSlider:
    """Options are values, or (label, value) pairs."""
    look = {"layout": {"width": f"{width}px"}, "style": {"description_width": "initial"}}
    control = widgets.SelectionSlider(description=description, options=list(options), value=value, **look)
    control.layout.margin = "2px 24px 2px 0"
    return control


def source(*functions: Callable[..., Any]) -> Markdown:
    """The package's own code, so that a lesson never retypes it."""
    code = "\n\n".join(textwrap.dedent(inspect.getsource(function)) for function in functions)
    return Markdown(f"```python\n{code}```")
