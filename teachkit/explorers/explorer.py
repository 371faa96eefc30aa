"""The one mechanism behind every explorer: named controls, bound to a function that returns a picture."""

import json
import shlex
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, wraps
from html import escape
from pathlib import Path
from typing import Any, ParamSpec, Self

import ipywidgets as widgets
import plotly.graph_objects as go

from teachkit import checks
from teachkit.experiments.settings import parse_settings
from teachkit.explorers import cells
from teachkit.explorers.controls import (  # noqa: F401  (an explorer's author finds the controls here too)
    Hidden,
    by_label,
    choice,
    hidden,
    is_shared,
    move,
    nearest,
    push_button,
    row,
    shared,
    slider,
    text,
    toggle,
)
from teachkit.explorers.picture import Screen, library
from teachkit.plots import Picture, export
from teachkit.plots.arrange import WIDTH

Arguments = ParamSpec("Arguments")
Values = dict[str, Any]  # by the name of the control
Presets = dict[str, Values]
Controls = dict[str, widgets.ValueWidget]

RECORDED = "The controls pick among recorded runs."


@dataclass(frozen=True)
class Stored:
    """What the site holds of an explorer: for each preset, every combination of the controls in each group.

    By default all controls make one group. A control offers its `values` and those of the presets, or else all its own.
    """

    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    groups: Sequence[Sequence[str]] = ()


class Explorer(Screen):
    """Calls plot(**values of the controls) whenever a control moves.

    A preset is the opening values with some changed. `unused(values)` names the controls that do nothing in a view,
    which are greyed out.
    """

    def __init__(
        self,
        plot: Callable[..., Picture | go.Figure],
        controls: Controls,
        presets: Presets | None = None,
        note: str = "",
        *,
        unused: Callable[[Values], Collection[str]] | None = None,
        stored: Stored | None = None,
    ) -> None:
        super().__init__()
        self.name = "figure"
        self.plot = plot
        self.controls = controls
        self.note = note
        self.unused = unused
        self.repeatable = False  # whether its name and values are enough to draw the same picture again
        self.stored = stored or Stored()
        self.paused = False
        self.opening = {name: getattr(each, "first_value", each.value) for name, each in controls.items()}
        self.home = self.values  # where Reset leads. `at` moves this, and leaves `opening`.
        self.on_msg(lambda screen, values, buffers: self.click(**values))
        self.saved = widgets.HTML()  # says where the figure went
        self.save_button = push_button("Save figure", self.save_and_tell)
        self.add_class("teachkit-frame")
        cells.close_with_cell(self.retire)
        for control in controls.values():
            control.observe(self.redraw, "value")
        self.offer(list(controls), presets or {})
        self.redraw()

    def offer(self, names: list[str], presets: Presets) -> None:
        """Lets the reader move these controls, and choose these presets."""
        self.offered = names
        self.changes = {"Reset": {}, **presets}  # from `home`, by preset
        self.buttons = {name: push_button(name, action) for name, action in self.actions().items()}
        self.children = (*self.rows(), library(), self.problem, self.painter, self.saved)

    def at(self, **values: Any) -> Self:
        """Opens on this view. Reset returns to it."""
        self.set(**values)
        self.home = self.values
        return self

    def only(self, *names: str, presets: Presets | None = None, note: str | None = None) -> Self:
        """Shows just these controls and these presets. Clicks still move the hidden controls."""
        for name in [*names, *(name for preset in (presets or {}).values() for name in preset)]:
            checks.one_of(self.controls, control=name)
        unseen = [name for name, control in self.controls.items() if isinstance(control, Hidden) and name not in names]
        self.note = self.note if note is None else note
        self.offer([*names, *unseen], presets or {})
        return self

    def actions(self) -> dict[str, Callable[[], None]]:
        """What each button does."""
        return {name: partial(self.choose_preset, name) for name in self.presets}

    def shown_controls(self) -> list[widgets.ValueWidget]:
        return [self.controls[name] for name in self.offered if not isinstance(self.controls[name], Hidden)]

    def rows(self) -> list[widgets.Widget]:
        """What stands above the picture."""
        reset, *presets = self.buttons.values()
        if not self.offered and not presets:
            return []
        remark = widgets.HTML(self.note and f"<i>{escape(self.note)}</i>", layout={"margin": "0 0.5em"})
        return [row([*self.shown_controls(), *presets, remark, self.tools(reset)])]

    def tools(self, *more: widgets.Button) -> widgets.Box:
        """The small buttons at the end of a row."""
        full_screen = widgets.Button(description="Full screen", layout={"width": "auto"})
        full_screen.add_class("teachkit-full-screen")
        return row([*more, self.save_button, full_screen]).add_class("teachkit-tools")

    @property
    def values(self) -> Values:
        return {name: control.value for name, control in self.controls.items()}

    @property
    def presets(self) -> Presets:
        own = {name: value for name, value in self.home.items() if not is_shared(self.controls[name])}
        return {name: own | changes for name, changes in self.changes.items()}

    def choose_preset(self, name: str) -> None:
        self.set(**self.presets[name])

    def click(self, **values: Any) -> None:
        """What a click on the picture does. It moves only the controls that the reader is offered."""
        self.set(**{name: nearest(self.controls[name], values[name]) for name in self.offered if name in values})

    def set(self, **values: Any) -> None:
        """Moves several controls, and draws once."""
        for name in values:
            checks.one_of(self.controls, control=name)
        self.paused = True
        try:
            for name, value in values.items():
                move(self.controls[name], name, value)
        finally:
            self.paused = False
            self.redraw()

    def redraw(self, change: object = None) -> None:
        if self.paused:
            return
        self.saved.value = ""
        self.show(lambda: self.plot(**self.values))
        if self.unused:
            unused = self.unused(self.values)
            for name, control in self.controls.items():
                control.disabled = name in unused

    def command_settings(self) -> list[str] | None:
        """The `--set` values from which `teachkit figures` can draw this view, or None if it cannot."""
        if not self.repeatable or self.view:
            return None
        changed = {name: value for name, value in self.values.items() if value != self.opening[name]}
        pairs = [f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in changed.items()]
        survives_a_shell = parse_settings(pairs) == changed and all(pair.isprintable() for pair in pairs)
        return pairs if survives_a_shell else None

    def save(self, folder: str | Path = "figures", formats: list[str] | None = None, force: bool = False) -> list[Path]:
        """Writes what is on screen. A view that settings cannot describe is also kept as plotly's JSON, named last."""
        files = self.files(folder, formats)
        export.write(files, force)
        return list(files)

    def files(self, folder: str | Path, formats: list[str] | None) -> dict[Path, go.Figure]:
        """What `save` writes, and where."""
        figure = self.as_on_screen().update_layout(width=WIDTH)
        suffixes = list(formats or export.DEFAULT_FORMATS)
        settings = self.command_settings()
        if settings is None:
            suffixes.append("json")
        view = figure.to_json() if settings is None else " ".join(settings)
        stem = f"{self.name}-{export.digest(view.encode())[:6]}" if view else self.name
        paths = [Path(folder).expanduser() / "explorer" / f"{stem}.{suffix}" for suffix in suffixes]
        return dict.fromkeys(paths, figure)

    def save_and_tell(self) -> None:
        """Also shows the command that writes the files again. That names its Python, so it works in any shell."""
        self.saved.value = "Saving…"
        folder = Path("figures").resolve()
        has_browser = export.browser() is not None
        try:
            paths = self.save(folder, None if has_browser else ["html"])
        except Exception as error:  # a button's exception would show nowhere
            self.saved.value = f"Not saved: {escape(str(error))}"
            return
        command = [sys.executable, "-m", "teachkit", "figures"]
        if (settings := self.command_settings()) is None:
            command.append(str(paths[-1]))
        else:
            command += [f"explorer/{self.name}", "--out", str(folder), *(f"--set={each}" for each in settings)]
        command += [] if has_browser else ["--format", "html"]
        names = " and ".join([str(paths[0]), *(path.suffix for path in paths[1:])])
        advice = "" if has_browser else f" {export.NO_BROWSER}"
        again = f"<pre><code>{escape(shlex.join(command), quote=False)}</code></pre>"
        self.saved.value = f"Saved {escape(names)}.{advice} To make it again:{again}"

    def retire(self) -> None:
        """Closes every widget, shown or not, so that neither the kernel nor the page holds on to it."""
        for control in self.controls.values():
            with suppress(ValueError):  # it has been retired before
                control.unobserve(self.redraw, "value")
        for whole in [self, self.save_button, *self.controls.values(), *self.buttons.values()]:
            for part in reversed(list(cells.parts_of(whole))):
                part.close()

    @property
    def model_id(self) -> str:
        """It outlasts `retire`. A reader's own box may still hold this one, and must not fail when a page reloads."""
        return self.comm.comm_id if self.comm else self._model_id

    def _ipython_display_(self) -> None:
        for control in self.controls.values():
            control.observe(self.redraw, "value")  # in case it has been retired
        cells.show(self)

    def __repr__(self) -> str:
        return cells.HINT


EXPLORERS: dict[str, Callable[..., Explorer]] = {}


def registered(make: Callable[Arguments, Explorer]) -> Callable[Arguments, Explorer]:
    """Gives an explorer the name that `teachkit figures` knows it by."""

    @wraps(make)
    def make_named(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Explorer:
        explorer = make(*args, **kwargs)
        explorer.name = make.__name__
        explorer.repeatable = not (args or kwargs)  # a command cannot name the reader's own model
        return explorer

    EXPLORERS[make.__name__] = make_named
    return make_named


def named(name: str, values: Values) -> Explorer:
    """A registered explorer that opens with its controls at these values. Reset returns to them."""
    checks.one_of(EXPLORERS, explorer=name)
    explorer = EXPLORERS[name]()
    as_text = {key: str(value) for key, value in values.items() if isinstance(explorer.opening.get(key), str)}
    return explorer.at(**values | as_text)
