"""A Sphinx extension that sets formulas as pictures, so that a page needs no script and no font for them."""

import io
import re
from html import escape
from urllib.parse import quote

from docutils import nodes
from matplotlib import mathtext, rc_context
from matplotlib.font_manager import FontProperties
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

FONT = FontProperties(size=14, math_fontfamily="cm")


def picture(tex: str) -> str:
    """An <img> that stands on the line of the text around it."""
    spaced = re.sub(r"(\\sum_\w)", r"\1\\,", " ".join(tex.split()))  # TeX leaves this space by itself
    file = io.BytesIO()
    try:
        with rc_context({"savefig.transparent": True}):
            depth = mathtext.math_to_image(f"${spaced}$", file, FONT, format="svg")
    except ValueError:
        raise ValueError(f"the site cannot set the formula ${tex}$: it knows what Matplotlib's mathtext does") from None
    svg = re.sub(r"(?s)^.*?(?=<svg)|<metadata>.*</metadata>", "", file.getvalue().decode())
    source = "data:image/svg+xml," + quote(" ".join(svg.split()), safe=" /:=,")
    return f'<img class="formula" alt="{escape(tex)}" style="vertical-align: {-depth:g}pt" src="{source}">'


def write_inline(writer: HTML5Translator, node: nodes.math) -> None:
    writer.body.append(picture(node.astext()))
    raise nodes.SkipNode


def write_displayed(writer: HTML5Translator, node: nodes.math_block) -> None:
    """Equations that share a line are separate pictures, which a phone puts one under another."""
    equations = re.split(r"(?:\\qquad)+", node.astext().replace(r"\frac", r"\dfrac"))
    writer.body.append(f'<p class="formulas">{"".join(picture(each.strip()) for each in equations)}</p>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("pictures", (write_inline, None), (write_displayed, None))
