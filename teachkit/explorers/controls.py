"""The kinds of control that an explorer can have, and the widgets that stand beside them."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import ipywidgets as widgets
import traitlets

SLIDER_WIDTH = 200  # pixels: four fit side by side in a window 1024 wide
Options = list[tuple[str, Any]]  # the label and the value of each position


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


def by_label(labels: Mapping[Any, str]) -> Options:
    """The options of a menu, from the label of each value."""
    return [(label, value) for value, label in labels.items()]


def toggle(description: str, value: bool) -> widgets.Checkbox:
    return widgets.Checkbox(value, description=description, indent=False, **look())


def push_button(words: str, action: Callable[[], object]) -> widgets.Button:
    control = widgets.Button(description=words, layout={"width": "auto"})
    control.on_click(lambda _: action())
    return control


def row(children: Iterable[widgets.Widget]) -> widgets.Box:
    return widgets.Box(list(children), layout={"flex_flow": "row wrap", "align_items": "center", "flex": "none"})


class Hidden(widgets.ValueWidget):
    """A control that only clicks and presets move. It takes any value, and the site holds its `options`."""

    def __init__(self, value: Any, stored: Iterable[Any] = ()) -> None:
        super().__init__(value=value)
        self.options = list(stored)


class Text(widgets.HBox, widgets.ValueWidget):
    """A box to type in. With a button, the text counts once that is pressed. The site offers `stored` as a menu."""

    value = traitlets.Unicode()
    disabled = traitlets.Bool()

    def __init__(
        self, description: str, value: str, stored: Iterable[str] = (), lines: int = 1, button: str = ""
    ) -> None:
        if lines == 1:
            self.draft = widgets.Text(value, description=description, **look(7 * len(description) + 140))
        else:
            layout = {"flex": "1", "width": "0"}  # it takes what room the button leaves
            self.draft = widgets.Textarea(value, placeholder=description, rows=lines, layout=layout)
        super().__init__([self.draft], value=value, layout={"flex": "none" if lines == 1 else "1 1 100%"})
        self.description = description
        self.options = list(stored.items()) if isinstance(stored, Mapping) else list(stored)
        traitlets.dlink((self, "value"), (self.draft, "value"))
        traitlets.dlink((self, "disabled"), (self.draft, "disabled"))
        if button:
            self.button = push_button(button, self.submit)
            self.children += (self.button,)
        else:
            traitlets.dlink((self.draft, "value"), (self, "value"))

    def submit(self) -> None:
        """The explorers draw meanwhile, which may take a download. After a failure, the same text tries again."""
        words = self.button.description
        self.button.description = "Working…"
        if self.value == self.draft.value:
            self.notify_change(traitlets.Bunch(type="change", name="value", old=self.value, new=self.value))
        self.value = self.draft.value
        self.button.description = words


hidden = Hidden
text = Text


def shared(control: widgets.ValueWidget) -> widgets.ValueWidget:
    """Marks a control that several explorers hold. It outlives each of them, and their presets leave it alone."""
    control.first_value = getattr(control, "value", None)
    return control


def is_shared(widget: widgets.Widget) -> bool:
    return hasattr(widget, "first_value")


def options_of(control: widgets.ValueWidget, *more: Any) -> Options:
    """A control that takes any value lists those that it was given, the one that it holds, and `more`."""
    if isinstance(control, widgets.Checkbox):
        return [("off", False), ("on", True)]
    if isinstance(control, widgets.IntSlider):
        return [(str(value), value) for value in range(control.min, control.max + 1, control.step)]
    options = [each if isinstance(each, tuple) else (str(each), each) for each in getattr(control, "options", [])]
    for value in (control.value, *more):
        if value not in [listed for _, listed in options]:
            options.insert(0, (str(value), value))
    return options


def nearest(control: widgets.ValueWidget, clicked: Any) -> Any:
    """The value that a click gives a control. A place on an axis goes to the nearest number that it offers."""
    if isinstance(control, Hidden):
        return round(clicked) if type(control.value) is int and isinstance(clicked, float) else clicked
    numbers = [value for _, value in options_of(control) if isinstance(value, int | float)]
    if numbers and isinstance(clicked, int | float):
        return min(numbers, key=lambda number: abs(number - clicked))
    return clicked


def move(control: widgets.ValueWidget, name: str, value: Any) -> None:
    """Sets a control. Left to itself, a slider would take the nearest value in its range without a word."""
    with suppress(traitlets.TraitError):
        control.value = value
    if control.value != value:
        raise ValueError(f"{name} must be a value that its control offers, such as {control.value!r}, got {value!r}")
