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
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbclient import NotebookClient
from plotly.offline import get_plotlyjs
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from tqdm import tqdm

from teachkit import lab, storage

VIEW, SCRIPT = "application/vnd.jupyter.widget-view+json", "teachkit-plotly.js"
PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><script src="{script}"></script><style>
body {{ font: 17px/1.55 Arial, sans-serif; color: #22303c; max-width: 1000px; margin: 2em auto; padding: 0 1em }}
h1, h2 {{ color: #1a3956 }} a {{ color: #006970 }} nav, details {{ background: #f0f3f6; padding: .5em 1em }}
pre {{ font-size: 14px; overflow-x: auto; padding: .7em; border-left: 3px solid #c5ced6 }} pre.out {{ border: 0 }}
table {{ border-collapse: collapse }}
td, th {{ border-bottom: 1px solid #c5ced6; padding: .3em .7em; text-align: left }}
</style><nav><a href="index.html">Start page</a>. This copy is for reading: the pictures answer to hovering, and the
controls need <code>teachkit lab</code>.</nav>{body}</html>"""


def run(path: Path) -> Any:
    """The executed notebook. Each widget's output is replaced by the figure that it opens with."""
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    notebook = nbformat.read(path, as_version=4)
    if any(cell.cell_type == "code" for cell in notebook.cells):
        NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute()
    widgets = notebook.metadata.pop("widgets", {}).get("application/vnd.jupyter.widget-state+json", {}).get("state")
    for output in outputs(notebook):
        if view := output.get("data", {}).pop(VIEW, None):
            output["figure"] = figure_in(view["model_id"], widgets)
            if not (output["figure"] or {}).get("layout"):
                raise ValueError(f"{path}: an explorer opens without a picture")
    return notebook


def outputs(notebook: Any) -> list[Any]:
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def figure_in(model: str, widgets: dict[str, Any]) -> dict[str, Any] | None:
    state = widgets[model.removeprefix("IPY_MODEL_")]["state"]
    if "json" in state:
        return json.loads(state["json"])
    return next(filter(None, (figure_in(child, widgets) for child in state.get("children", []))), None)


def code(source: str, *_: str) -> str:
    return f"<pre>{highlight(source, PythonLexer(), HtmlFormatter(noclasses=True, nowrap=True))}</pre>"


def prose(source: str) -> str:
    def mathml(tex: str, options: dict[str, Any]) -> str:
        return convert(tex, display="block" if options["display_mode"] else "inline")

    markdown = MarkdownIt(options_update={"highlight": code}).enable("table").use(dollarmath_plugin, renderer=mathml)
    return re.sub(r'href="([\w-]+)\.ipynb"', lambda link: f'href="{page_of(link[1])}"', markdown.render(source))


def page_of(stem: str) -> str:
    return "index.html" if f"{stem}.ipynb" == lab.START else f"{stem}.html"


def shown(output: Any) -> str:
    if "figure" in output:
        return plotly.io.to_html(
            output["figure"], {"displaylogo": False}, include_plotlyjs=False, full_html=False, validate=False
        )
    data = output.get("data", {})
    if "text/markdown" in data:
        return prose(data["text/markdown"])
    return f'<pre class="out">{escape(output.get("text") or data.get("text/plain", ""))}</pre>'


def write(out: Path) -> Path:
    if out.exists() and any(out.iterdir()) and not (out / SCRIPT).exists():
        raise ValueError(f"{out} holds something other than a teachkit site: choose another folder")
    storage.write_atomically(out / SCRIPT, get_plotlyjs().encode())
    for path in tqdm(lab.lessons(), unit="lesson", leave=False):
        cells = run(path).cells
        body = (
            prose(c.source) if c.cell_type == "markdown" else code(c.source) + "".join(map(shown, c.outputs))
            for c in cells
        )
        title = escape(cells[0].source.splitlines()[0].lstrip("# "))
        storage.write_atomically(
            out / page_of(path.stem), PAGE.format(title=title, script=SCRIPT, body="\n".join(body)).encode()
        )
    return out / "index.html"
