"""Runs the lessons and stores their outputs. Each explorer is stored as a PNG of its opening picture.

Widget state would take megabytes, and a widget without its state shows as an error. Needs Chrome or Chromium.
"""

import base64
import io
import sys
from pathlib import Path

import nbformat
import plotly.graph_objects as go
from PIL import Image

from teachkit import site
from teachkit.plots import export

if __name__ == "__main__":
    notebooks = {name: site.run(Path(name)) for name in sys.argv[1:]}
    widgets = [output for notebook in notebooks.values() for output in site.outputs(notebook) if "figure" in output]
    figures = {
        Path(f"{n}.png"): go.Figure(output.pop("figure")).update_layout(width=950) for n, output in enumerate(widgets)
    }
    for output, png in zip(widgets, export.render(figures, pixels=950).values(), strict=True):
        Image.open(io.BytesIO(png)).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(
            small := io.BytesIO(), "png", optimize=True
        )
        output.data["image/png"] = base64.b64encode(small.getvalue()).decode()
    for name, notebook in notebooks.items():
        notebook.metadata["language_info"] = {"name": "python"}
        nbformat.write(notebook, name)
