"""Things that a lesson shows without controls: a figure, a table, and source code."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import plotly.graph_objects as go
from IPython.display import Markdown
from markdown_it import MarkdownIt

from teachkit import checks
from teachkit.experiments import records, registry, verdicts
from teachkit.experiments.sab import claims as sab_claims
from teachkit.experiments.sas import claims as sas_claims
from teachkit.explorers.explorer import Explorer
from teachkit.plots import Picture


def show(figure: Picture | go.Figure) -> Explorer:
    """One picture, with no controls."""
    if not isinstance(figure, Picture | go.Figure):
        raise ValueError(f"figure must be a Picture or a plotly Figure, got {type(figure).__name__}")
    return Explorer(lambda: figure, {})


class Table:
    """Markdown that holds tables, such as a study's. A notebook shows real tables, and anywhere else it is text."""

    def __init__(self, markdown: str) -> None:
        if not isinstance(markdown, str):
            raise ValueError(f"markdown must be text, got {type(markdown).__name__}")
        self.markdown = markdown

    def _repr_html_(self) -> str:
        """Each cell names its column, so that a phone can show a row of claims as a card."""
        parser = MarkdownIt(options_update={"html": False}).enable("table")
        tokens = parser.parse(self.markdown)
        for token, inside in pairwise(tokens):
            if token.type == "table_open":
                token.attrSet("style", "table-layout: auto; margin-left: 0; font-size: 13px")
                headings: list[str] = []
            elif token.type == "tr_open":
                columns = iter(headings)
            elif token.type == "th_open":
                headings.append(inside.content)
            elif token.type == "td_open":
                token.attrSet("data-column", next(columns))
            if token.type in ("th_open", "td_open") and not token.attrGet("style"):
                token.attrSet("style", "text-align: left")
        return parser.renderer.render(tokens, parser.options, {})

    def __repr__(self) -> str:
        return self.markdown


def results(study: str, methods: Sequence[str] | None = None) -> Table:
    """The table of a study's shipped record, or of a record at a path. `methods` are the keys of the rows to keep."""
    record = records.load(study)
    rows = record["values"]
    if methods is None:
        return Table(registry.table(record))
    if not isinstance(rows, list) or not all("label" in row for row in rows):
        raise ValueError(f"methods must be None for {record['name']}, whose record has no row for each method")
    known = dict.fromkeys(row["method"] for row in rows)
    if isinstance(methods, str) or not methods:
        raise ValueError(f"methods must be a list of some of {', '.join(known)}, got {methods!r}")
    for method in methods:
        checks.one_of(known, method=method)
    try:
        return Table(registry.table(record | {"values": [row for row in rows if row["method"] in methods]}))
    except KeyError as missing:
        raise ValueError(f"methods must include {missing}, which the table compares with, got {methods!r}") from None


def claims(paper: str, scorecard: bool = False) -> Table:
    """The claims of "sab" or of "sas", each with our verdict. A scorecard has only the main ones, in plain words."""
    papers: dict[str, Any] = {"sab": sab_claims, "sas": sas_claims}
    checks.one_of(papers, paper=paper)
    as_markdown = verdicts.scorecard if scorecard else verdicts.table
    return Table(as_markdown(papers[paper].claims()))


def source(*functions: Callable[..., Any]) -> Markdown:
    """The package's own code, so that a lesson never retypes it."""
    plain = [getattr(function, "fn", function) for function in functions]  # a Triton kernel keeps its function in `fn`
    code = "\n\n".join(textwrap.dedent(inspect.getsource(function)) for function in plain)
    return Markdown(f"```python\n{code}```")
