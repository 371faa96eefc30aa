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

WIDTH = 950  # pixels
COLOURS = 128


def compressed(png: bytes) -> bytes:
    image = Image.open(io.BytesIO(png)).convert("RGB").quantize(COLOURS, Image.Quantize.FASTOCTREE)
    small = io.BytesIO()
    image.save(small, "png", optimize=True)
    return small.getvalue()


def main(paths: list[Path]) -> None:
    notebooks = {path: site.run(path) for path in paths}
    outputs = [output for notebook in notebooks.values() for output in site.outputs(notebook) if "figure" in output]
    by_file = {Path(f"{number}.png"): output for number, output in enumerate(outputs)}
    figures = {file: go.Figure(output.pop("figure")).update_layout(width=WIDTH) for file, output in by_file.items()}
    for file, png in export.render(figures, pixels=WIDTH).items():
        by_file[file].data["image/png"] = base64.b64encode(compressed(png)).decode()
    for path, notebook in notebooks.items():
        notebook.metadata["language_info"] = {"name": "python"}
        nbformat.write(notebook, path)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
