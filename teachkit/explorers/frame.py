"""What every explorer, training panel and plain figure has: a picture that can be saved and shown full screen."""

import shlex
import sys
from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path

import ipywidgets as widgets
import plotly.graph_objects as go
from IPython.display import display

from teachkit.explorers import cells
from teachkit.explorers.picture import Screen
from teachkit.plots import Picture, export
from teachkit.plots.arrange import WIDTH

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def row(children: Iterable[widgets.Widget]) -> widgets.Box:
    layout = {"flex_flow": "row wrap", "align_items": "center", "flex": "none"}
    return widgets.Box(list(children), layout=layout)


def button(text: str, action: Callable[[], object]) -> widgets.Button:
    control = widgets.Button(description=text, layout={"width": "auto"})
    control.on_click(lambda _: action())
    return control


class Frame(widgets.VBox):
    """A picture under some rows of controls. A subclass calls `arrange` with its rows."""

    def __init__(self, name: str = "figure") -> None:
        super().__init__()
        self.name = name
        self.picture = Screen()
        self.saved = widgets.HTML()  # says where the figure went
        self.save_button = button("Save figure", self.save_and_tell)
        self.full_screen_button = widgets.Button(description="Full screen", layout={"width": "auto"})
        self.full_screen_button.add_class("teachkit-full-screen")
        self.add_class("teachkit-frame")
        cells.close_with_cell(self.retire)

    def arrange(self, *rows: widgets.Widget) -> None:
        self.children = (*rows, self.picture, self.saved)

    def tools(self, *more: widgets.Button) -> widgets.Box:
        """The small buttons at the end of a row."""
        return row([*more, self.save_button, self.full_screen_button]).add_class("teachkit-tools")

    @property
    def drawn(self) -> Picture | go.Figure | None:
        """What the plot function returned: None while an error is on screen."""
        return self.picture.drawn

    @property
    def figure(self) -> go.Figure | None:
        """The figure that is on screen: None while an error is."""
        return self.picture.figure

    def command_settings(self) -> list[str] | None:
        """The `--set` values from which `teachkit figures` can draw this view, or None if it cannot."""
        return None

    def save(self, folder: str | Path = "figures", formats: list[str] | None = None, force: bool = False) -> list[Path]:
        """Writes what is on screen. A view that settings cannot describe is also kept as plotly's JSON, named last."""
        files = self.files(folder, formats)
        export.write(files, force)
        return list(files)

    def files(self, folder: str | Path, formats: list[str] | None) -> dict[Path, go.Figure]:
        """What `save` writes, and where."""
        figure = self.picture.as_on_screen().update_layout(width=WIDTH)
        suffixes = list(formats or export.DEFAULT_FORMATS)
        settings = self.command_settings()
        if settings is None:
            suffixes.append("json")
        view = figure.to_json() if settings is None else " ".join(settings)
        stem = f"{self.name}-{export.digest(view.encode())[:6]}" if view else self.name
        paths = [Path(folder).expanduser() / "explorer" / f"{stem}.{suffix}" for suffix in suffixes]
        return dict.fromkeys(paths, figure)

    def command(self, paths: list[Path]) -> list[str]:
        """The command that writes these files again. It names its Python, so it works in any shell and folder."""
        words = [sys.executable, "-m", "teachkit", "figures"]
        settings = self.command_settings()
        if settings is None:
            return [*words, str(paths[-1])]
        words += [f"explorer/{self.name}", "--out", str(paths[0].parents[1])]
        for setting in settings:
            words += ["--set", setting]
        return words

    def save_and_tell(self) -> None:
        self.saved.value = "Saving…"
        has_browser = export.browser() is not None
        try:
            paths = self.save(Path("figures").resolve(), None if has_browser else ["html"])
        except Exception as error:  # a button's exception would show nowhere
            self.saved.value = f"Not saved: {escape(str(error))}"
            return
        command = self.command(paths) + ([] if has_browser else ["--format", "html"])
        names = " and ".join([str(paths[0]), *(path.suffix for path in paths[1:])])
        advice = "" if has_browser else f" {export.NO_BROWSER}"
        again = f"<pre><code>{escape(shlex.join(command), quote=False)}</code></pre>"
        self.saved.value = f"Saved {escape(names)}.{advice} To make it again:{again}"

    def parts(self) -> list[widgets.Widget]:
        """The frame, and the widgets that it may not be showing."""
        return [self, self.save_button, self.full_screen_button]

    def retire(self) -> None:
        """Closes every widget in the frame, so that neither the kernel nor the page holds on to it."""
        for whole in self.parts():
            for part in reversed(list(cells.parts_of(whole))):
                part.close()

    @property
    def model_id(self) -> str:
        """It outlasts `retire`. A reader's own box may still hold the frame, and must not fail when a page reloads."""
        return self.comm.comm_id if self.comm else self._model_id

    def _ipython_display_(self) -> None:
        for part in cells.parts_of(self):
            part.open()  # in case it has been retired
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({WIDGET_VIEW: view, "text/plain": repr(self)}, raw=True)
        cells.show_still(self.model_id)

    def __repr__(self) -> str:
        return cells.HINT
