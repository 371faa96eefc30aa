"""The one mechanism behind every explorer: named controls, bound to a function that returns a figure."""

import json
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial, wraps
from html import escape
from typing import Any, ParamSpec

import ipywidgets as widgets
import plotly.graph_objects as go
from traitlets import TraitError

from teachkit import checks
from teachkit.experiments.settings import parse_settings
from teachkit.explorers.frame import Frame, button, row
from teachkit.explorers.picture import Click

Arguments = ParamSpec("Arguments")
Values = dict[str, Any]  # by the name of the control
Presets = dict[str, Values]
Controls = dict[str, widgets.ValueWidget]

LIVE = "Every control recomputes the picture."
RECORDED = "The controls pick among recorded runs."
SLIDER_WIDTH = 200  # pixels: four fit side by side in a window 1024 wide


class Explorer(Frame):
    """Calls plot(**values of the controls) whenever a control moves.

    A preset is the opening values with some changed. `unused(values)` names the controls that do nothing in a view,
    which are greyed out. `on_click(click)` gives the values that a click on the picture sets. `repeatable` says that
    making the explorer again, with the same values, gives the same picture.
    """

    def __init__(
        self,
        plot: Callable[..., go.Figure],
        controls: Controls,
        presets: Presets | None = None,
        note: str = LIVE,
        *,
        unused: Callable[[Values], Collection[str]] | None = None,
        on_click: Callable[[Click], Values] | None = None,
        repeatable: bool = True,
    ) -> None:
        super().__init__()
        self.plot = plot
        self.controls = controls
        self.note = note
        self.unused = unused
        self.repeatable = repeatable
        self.paused = False
        self.opening = self.values
        self.presets = {name: self.opening | values for name, values in {"Reset": {}, **(presets or {})}.items()}
        self.buttons = {name: button(name, action) for name, action in self.actions().items()}
        for control in controls.values():
            control.observe(lambda _: self.redraw(), "value")
        if on_click:
            self.picture.canvas.on("click", lambda point: self.set(**on_click(Click(**point))))
        self.arrange(*self.rows())
        self.redraw()

    def actions(self) -> dict[str, Callable[[], None]]:
        """What each button does."""
        return {name: partial(self.choose_preset, name) for name in self.presets}

    def rows(self) -> list[widgets.Widget]:
        """What stands above the picture."""
        actions = [*self.buttons.values(), self.save_button, self.full_screen_button, remark(self.note)]
        return [row(self.controls.values()), row(actions)]

    @property
    def values(self) -> Values:
        return {name: control.value for name, control in self.controls.items()}

    def choose_preset(self, name: str) -> None:
        self.set(**self.presets[name])

    def set(self, **values: Any) -> None:
        """Moves several controls, and draws once."""
        for name in values:
            checks.one_of(self.controls, control=name)
        self.paused = True
        try:
            for name, control in self.controls.items():  # in their order, since one may set another's range
                if name in values:
                    move(control, name, values[name])
        finally:
            self.paused = False
            self.redraw()

    def redraw(self) -> None:
        if self.paused:
            return
        self.saved.value = ""
        self.picture.draw(lambda: self.plot(**self.values))
        if self.unused:
            unused = self.unused(self.values)
            for name, control in self.controls.items():
                control.disabled = name in unused

    def command_settings(self) -> list[str] | None:
        if not self.repeatable or self.name not in EXPLORERS or self.picture.canvas.view:
            return None
        changed = {name: value for name, value in self.values.items() if value != self.opening[name]}
        pairs = [f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in changed.items()]
        survives_a_shell = parse_settings(pairs) == changed and all(pair.isprintable() for pair in pairs)
        return pairs if survives_a_shell else None


def move(control: widgets.ValueWidget, name: str, value: Any) -> None:
    """Sets a control. Left to itself, a slider would take the nearest value in its range without a word."""
    with suppress(TraitError):
        control.value = value
    if control.value != value:
        raise ValueError(f"{name} must be a value that its control offers, such as {control.value!r}, got {value!r}")


EXPLORERS: dict[str, Callable[..., Explorer]] = {}


def registered(make: Callable[Arguments, Explorer]) -> Callable[Arguments, Explorer]:
    """Gives an explorer the name that `teachkit figures` knows it by."""

    @wraps(make)
    def make_named(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Explorer:
        explorer = make(*args, **kwargs)
        explorer.name = make.__name__
        if args or kwargs:  # such as the reader's own model, which a command cannot name
            explorer.repeatable = False
        return explorer

    EXPLORERS[make.__name__] = make_named
    return make_named


def named(name: str, values: Values) -> Explorer:
    """A registered explorer that opens with its controls at these values. Reset returns to them."""
    checks.one_of(EXPLORERS, explorer=name)
    explorer = EXPLORERS[name]()
    for setting in values:
        checks.one_of(explorer.controls, setting=setting)
    as_text = {setting: str(value) for setting, value in values.items() if isinstance(explorer.opening[setting], str)}
    explorer.set(**values | as_text)
    explorer.presets["Reset"] = explorer.values
    return explorer


def look(width: int | None = None) -> dict[str, Any]:
    """The options that give a control its width, and show its whole description."""
    layout = {"width": f"{width}px" if width else "auto", "margin": "1px 12px 1px 0"}
    return {"layout": layout, "style": {"description_width": "initial"}}


def slider(description: str, options: Iterable[Any], value: Any, width: int | None = None) -> widgets.SelectionSlider:
    """`options` are values, or (label, value) pairs. By default, a long description makes the slider wider."""
    width = width or SLIDER_WIDTH + 6 * max(0, len(description) - 8)
    return widgets.SelectionSlider(description=description, options=list(options), value=value, **look(width))


def choice(description: str, options: Iterable[Any], value: Any) -> widgets.Dropdown:
    return widgets.Dropdown(description=description, options=list(options), value=value, **look())


def by_label(labels: dict[str, str]) -> list[tuple[str, str]]:
    """The options of a menu, from the label of each value."""
    return [(label, value) for value, label in labels.items()]


def toggle(description: str, value: bool) -> widgets.Checkbox:
    return widgets.Checkbox(value, description=description, indent=False, **look())


def remark(text: str) -> widgets.HTML:
    return widgets.HTML(f"<i>{escape(text)}</i>", layout={"margin": "0 0 0 1em"})
