"""From executed notebooks to pages, by Sphinx with MyST-NB and the Furo theme."""

import ast
import io
import json
import re
import shutil
from html import unescape
from pathlib import Path
from urllib.parse import quote

import nbformat
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.errors import SphinxError
from sphinx.util.docutils import docutils_namespace

from teachkit import lab
from teachkit.explorers import picture
from teachkit.plots import theme
from teachkit.site import packs

FIRST_PAGE = "index.html"
PARTS = {"sab-": "The SAB track", "sas-": "The SAS track", "both-": "After both tracks", "": "To look things up"}
LAB_ONLY = r'(?s)<span data-site="([^"]*)">.*?</span>'  # the site shows the attribute in place of the text
FOR_THE_SCRIPT = {"data-plotly": packs.SCRIPT, "data-dark": json.dumps(theme.dark_spellings())}
SETTINGS = {
    "project": "What to look back at",
    "extensions": ["myst_nb", "sphinx.ext.githubpages", "teachkit.site.maths"],
    "nb_execution_mode": "off",
    "nb_output_stderr": "remove",
    "nb_render_markdown_format": "myst",
    "myst_enable_extensions": ["dollarmath"],
    "myst_heading_anchors": 6,
    "myst_heading_slug_func": "teachkit.site.pages.anchor_of",
    "smartquotes": False,
    "html_theme": "furo",
    "html_title": "What to look back at",
    "html_math_renderer": "pictures",
    "html_static_path": [str(Path(__file__).parent / "static"), str(picture.STATIC / "paint.js")],
    "html_css_files": ["site.css"],
    "html_js_files": ["paint.js", "packs.js", "controls.js", ("site.js", FOR_THE_SCRIPT)],
    "html_copy_source": False,
    "html_show_search_summary": False,  # a page from file:// cannot fetch the others
    "html_use_index": False,
    "html_show_copyright": False,
    "html_theme_options": {"top_of_page_buttons": []},
}


def anchor_of(heading: str) -> str:
    """As JupyterLab makes it, since the lessons' links are written for JupyterLab."""
    return quote(heading.replace(" ", "-"), safe="',()")


def write(notebooks: dict[str, NotebookNode], source: Path, out: Path) -> None:
    source.mkdir()
    for name, notebook in notebooks.items():
        for cell in notebook.cells:
            adapt(cell)
        if name == lab.START:
            notebook.cells.append(nbformat.v4.new_markdown_cell(contents(list(notebooks))))
        notebook.metadata["language_info"] = {"name": "python", "pygments_lexer": "python"}
        nbformat.write(notebook, source / ("index.ipynb" if name == lab.START else name))
    try:
        with docutils_namespace():
            sphinx = Sphinx(source, None, out, source / ".doctrees", "html", dict(SETTINGS), status=io.StringIO())
            sphinx.build()
    except SphinxError as error:
        raise ValueError(str(error.__cause__ or error)) from None
    shutil.rmtree(out / "_sources", ignore_errors=True)


def adapt(cell: NotebookNode) -> None:
    """Leaves out what holds only in JupyterLab: instructions, and the verdicts on exercises that nobody has tried."""
    if cell.cell_type == "markdown":
        cell.source = re.sub(LAB_ONLY, lambda span: unescape(span[1]), cell.source)
        cell.source = cell.source.replace(f"]({lab.START}", "](index.ipynb")
        cell.source = packs.in_either_theme(cell.source)
    elif only_shows(cell.source):
        cell.metadata["tags"] = ["remove-input" if cell.outputs else "remove-cell"]
    elif re.search(r"^(check|\w+ = assemble)\(", cell.source, re.MULTILINE):
        cell.outputs = []


def only_shows(code: str) -> bool:
    """Whether a cell only imports and calls explorers, so that its code would tell a reader nothing."""
    try:
        statements = ast.parse(code).body
    except SyntaxError:  # IPython's own syntax
        return False
    rest = [each for each in statements if not isinstance(each, ast.Import | ast.ImportFrom)]
    return all(isinstance(each, ast.Expr) and ast.unparse(each).startswith("explorers.") for each in rest)


def contents(names: list[str]) -> str:
    """The list of pages in the side bar."""
    lists = {caption: f"```{{toctree}}\n:hidden:\n:caption: {caption}\n\n" for caption in PARTS.values()}
    for name in names:
        if name != lab.START:
            caption = next(caption for prefix, caption in PARTS.items() if name.startswith(prefix))
            lists[caption] += f"{name.removesuffix('.ipynb')}\n"
    return "".join(f"{each}```\n\n" for each in lists.values())
