"""A widget's life in a notebook: it closes when its cell runs again, and leaves a still picture in the saved file."""

from collections.abc import Callable, Iterator
from html import escape
from typing import Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython
from IPython.display import display

from teachkit.explorers.controls import is_shared

HINT = "This is a still picture. To bring it to life, choose Run > Run All Cells in JupyterLab."

# A widget's output is followed by its still's. Without the kernel that made it, a widget is only an error message,
# so the page shows the widget when it has come alive, and otherwise the still.
STILL_STYLE = """<style>
.jp-OutputArea-child:has(.teachkit-frame) + .jp-OutputArea-child:has(.teachkit-still),
.jp-OutputArea-child:not(:has(.teachkit-frame)):has(+ .jp-OutputArea-child .teachkit-still) { display: none }
.jp-OutputArea .teachkit-still p { display: block !important }
</style>"""


def parts_of(widget: widgets.Widget) -> Iterator[widgets.Widget]:
    """Every widget that makes up this one, each before whatever holds it. What is shared is left out."""
    if is_shared(widget):
        return
    for part in [*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None)]:
        if isinstance(part, widgets.Widget):
            yield from parts_of(part)
    yield widget


def close_with_cell(close: Callable[[], None]) -> None:
    """Calls `close` when the cell that is now running is run again."""
    shell: Any = get_ipython()
    kernel = getattr(shell, "kernel", None)
    cell = kernel and kernel.get_parent().get("metadata", {}).get("cellId")

    def before_cell(info: Any) -> None:
        if info.cell_id == cell:
            shell.events.unregister("pre_run_cell", before_cell)
            close()

    if cell:
        shell.events.register("pre_run_cell", before_cell)


def show(widget: widgets.Widget) -> None:
    """Also shows what stands in for the widget in a saved notebook. The page adds its image, once that is drawn."""
    for part in parts_of(widget):
        part.open()  # in case it has been closed
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({"application/vnd.jupyter.widget-view+json": view, "text/plain": HINT}, raw=True)
    hint = f'<p style="display: none"><i>{escape(HINT)}</i></p>'
    page = f'{STILL_STYLE}<div class="teachkit-still" data-widget="{widget.model_id}">{hint}</div>'
    display({"text/html": page}, raw=True)
