"""The course as static HTML. It loads nothing from the network: mathematics is MathML, and plotly is a local file."""

import json
import os
import re
from html import escape
from pathlib import Path
from typing import Any

import nbformat
import plotly.io
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbclient import NotebookClient
from nbformat import NotebookNode
from plotly.offline import get_plotlyjs
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from tqdm import tqdm

from teachkit import lab, storage
from teachkit.explorers.cells import STILL_MARK
from teachkit.explorers.frame import WIDGET_VIEW

WIDGET_STATE = "application/vnd.jupyter.widget-state+json"
SCRIPT = "teachkit-plotly.js"
PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><script src="{script}"></script><style>
body {{ font: 17px/1.55 Arial, sans-serif; color: #22303c; max-width: 1000px; margin: 2em auto; padding: 0 1em }}
h1, h2 {{ color: #1a3956 }} a {{ color: #006970 }} nav, details {{ background: #f0f3f6; padding: .5em 1em }}
pre {{ font-size: 14px; overflow-x: auto; padding: .7em; border-left: 3px solid #c5ced6 }} pre.out {{ border: 0 }}
table {{ border-collapse: collapse }}
td, th {{ border-bottom: 1px solid #c5ced6; padding: .3em .7em; text-align: left }}
</style><nav><a href="index.html">Start page</a>. This copy is for reading: the pictures answer to hovering, and the
controls need <code>teachkit lab</code>.</nav>{body}</html>"""


def run(path: Path) -> NotebookNode:
    """The executed notebook. Each widget's output is replaced by the figure that it opens with."""
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    notebook = nbformat.read(path, as_version=4)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if code_cells:
        NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute()
    for cell in code_cells:
        cell.outputs = [output for output in cell.outputs if STILL_MARK not in output.get("metadata", {})]
    widgets = notebook.metadata.pop("widgets", {}).get(WIDGET_STATE, {}).get("state")
    for output in outputs(notebook):
        if view := output.get("data", {}).pop(WIDGET_VIEW, None):
            output["figure"] = figure_in(view["model_id"], widgets)
            if not output["figure"]:
                raise ValueError(f"{path}: an explorer opens without a picture")
    return notebook


def outputs(notebook: NotebookNode) -> list[NotebookNode]:
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def figure_in(model: str, widgets: dict[str, Any]) -> dict[str, Any] | None:
    """The figure of the first canvas within a widget, from the state of all the notebook's widgets."""
    state = widgets[model.removeprefix("IPY_MODEL_")]["state"]
    if "json" in state:
        return json.loads(state["json"])
    figures = (figure_in(child, widgets) for child in state.get("children", []))
    return next(filter(None, figures), None)


def code_html(source: str, *_: str) -> str:
    return f"<pre>{highlight(source, PythonLexer(), HtmlFormatter(noclasses=True, nowrap=True))}</pre>"


def prose_html(source: str) -> str:
    def mathml(tex: str, options: dict[str, Any]) -> str:
        return convert(tex, display="block" if options["display_mode"] else "inline")

    markdown = MarkdownIt(options_update={"highlight": code_html}).enable("table")
    markdown.use(dollarmath_plugin, renderer=mathml)
    markdown.use(anchors_plugin, max_level=6, slug_func=lambda title: title.replace(" ", "-"))  # JupyterLab's ids
    html = markdown.render(source)
    return re.sub(r'href="([\w-]+)\.ipynb', lambda link: f'href="{page_of(link[1])}', html)


def output_html(output: NotebookNode) -> str:
    if "figure" in output:
        config = {"displaylogo": False}
        return plotly.io.to_html(output["figure"], config, include_plotlyjs=False, full_html=False, validate=False)
    data = output.get("data", {})
    if "text/html" in data:
        return data["text/html"]
    if "text/markdown" in data:
        return prose_html(data["text/markdown"])
    return f'<pre class="out">{escape(output.get("text") or data.get("text/plain", ""))}</pre>'


def cell_html(cell: NotebookNode) -> str:
    if cell.cell_type == "markdown":
        return prose_html(cell.source)
    return code_html(cell.source) + "".join(output_html(output) for output in cell.outputs)


def page_of(stem: str) -> str:
    return "index.html" if f"{stem}.ipynb" == lab.START else f"{stem}.html"


def write(out: Path) -> Path:
    """Runs every lesson, writes the site, and returns its first page."""
    out = out.expanduser()
    if out.exists() and any(out.iterdir()) and not (out / SCRIPT).exists():
        raise ValueError(f"{out} holds something other than a teachkit site: choose another folder")
    storage.write_atomically(out / SCRIPT, get_plotlyjs().encode())
    for path in tqdm(lab.lessons(), unit="lesson", leave=False):
        cells = run(path).cells
        title = cells[0].source.splitlines()[0].lstrip("# ")
        page = PAGE.format(title=escape(title), script=SCRIPT, body="\n".join(cell_html(cell) for cell in cells))
        storage.write_atomically(out / page_of(path.stem), page.encode())
    return out / "index.html"
