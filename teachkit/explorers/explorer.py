"""The one mechanism behind every explorer: named controls, bound to a function that returns a figure."""

import inspect
import json
import shlex
import textwrap
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from html import escape
from pathlib import Path
from typing import Any, ParamSpec

import ipywidgets as widgets
import plotly.graph_objects as go
from IPython.display import Markdown
from traitlets import TraitError

from teachkit import checks
from teachkit.explorers.picture import Picture
from teachkit.plots import export

P = ParamSpec("P")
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
        self.name, self.saved = "", widgets.HTML()
        opening = self.values
        self.presets = {name: opening | values for name, values in {"Reset": {}, **(presets or {})}.items()}
        self.buttons = {name: button(name, lambda name=name: self.set(**self.presets[name])) for name in self.presets}
        for control in controls.values():
            control.observe(lambda _: self.redraw(), "value")
        self.save_button = button("Save figure", self.save_and_tell)
        actions = row([*self.buttons.values(), self.save_button, remark(note)])
        super().__init__([row(controls.values()), actions, self.saved, self.picture])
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

    @property
    def changes(self) -> list[str]:
        """What differs from the opening view, as the command takes it."""
        changed = {name: value for name, value in self.values.items() if value != self.presets["Reset"][name]}
        return [f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in changed.items()]

    def save(self, folder: Path = Path("figures"), formats: list[str] | None = None, force: bool = False) -> list[Path]:
        """Each view has a file name of its own."""
        figure, view = go.Figure(self.plot(**self.values)).update_layout(width=1000), " ".join(self.changes)
        stem = f"{self.name}-{export.digest(view.encode())[:6]}" if view else self.name
        paths = [folder / "explorer" / f"{stem}.{suffix}" for suffix in formats or ["pdf", "png"]]
        export.write(dict.fromkeys(paths, figure), force)
        return paths

    def save_and_tell(self) -> None:
        command = ["teachkit", "figures", f"explorer/{self.name}"]
        command += [word for change in self.changes for word in ("--set", change)]
        self.saved.value, formats, advice = "Saving…", None, ""
        if not export.browser():
            formats, advice, command = ["html"], f" {export.NO_BROWSER}", [*command, "--format", "html"]
        try:
            first, *others = self.save(formats=formats)
        except Exception as error:  # a button's exception would show nowhere
            self.saved.value = f"Not saved: {escape(str(error))}"
        else:
            names = escape(" and ".join([str(first.resolve()), *(path.suffix for path in others)]))
            self.saved.value = f"Saved {names}.{advice} To make it again: <code>{escape(shlex.join(command))}</code>"

    def __repr__(self) -> str:
        return "An explorer: choose Run > Run All Cells in JupyterLab to use it."


EXPLORERS: dict[str, Callable[..., Explorer]] = {}


def registered(make: Callable[P, Explorer]) -> Callable[P, Explorer]:
    """Gives an explorer the name that `teachkit figures` knows it by."""

    @wraps(make)
    def named_explorer(*args: P.args, **kwargs: P.kwargs) -> Explorer:
        explorer = make(*args, **kwargs)
        explorer.name = make.__name__
        return explorer

    EXPLORERS[make.__name__] = named_explorer
    return named_explorer


def named(name: str, values: dict[str, Any]) -> Explorer:
    checks.one_of(EXPLORERS, explorer=name)
    explorer = EXPLORERS[name]()
    for setting in values:
        checks.one_of(explorer.controls, setting=setting)
    for setting, control in explorer.controls.items():  # in their order, since one may set another's range
        value = values.get(setting, control.value)
        value = str(value) if isinstance(control.value, str) else value
        with suppress(TraitError):
            control.value = value
        if control.value != value:
            raise ValueError(
                f"{setting} must be a value that its control offers, such as {control.value!r}, got {value!r}"
            )
    return explorer


def look(width: int | None = None) -> dict[str, Any]:
    """A control whose whole description shows."""
    layout = {"width": f"{width}px" if width else "auto", "margin": "2px 24px 2px 0"}
    return {"layout": layout, "style": {"description_width": "initial"}}


def choice(description: str, options: Iterable[Any], value: Any) -> widgets.Dropdown:
    return widgets.Dropdown(description=description, options=list(options), value=value, **look())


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
    return widgets.SelectionSlider(description=description, options=list(options), value=value, **look(width))


def source(*functions: Callable[..., Any]) -> Markdown:
    """The package's own code, so that a lesson never retypes it. A Triton kernel keeps its function in `fn`."""
    code = "\n\n".join(textwrap.dedent(inspect.getsource(getattr(function, "fn", function))) for function in functions)
    return Markdown(f"```python\n{code.replace('  # fmt: skip', '')}```")
