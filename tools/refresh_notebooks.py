"""Runs the lessons and stores their outputs. Each explorer is stored as a PNG of its opening picture.

Widget state would take megabytes, and a widget without its state shows as an error. Needs Chrome or Chromium.
"""

import base64
import io
import sys
from pathlib import Path

import nbformat
from PIL import Image
from plotly.io import from_json

from teachkit.plots import export
from teachkit.plots.arrange import WIDTH
from teachkit.site import running

FIGURE = "application/json"
SHOW_FIGURES = f"""
def show_figure(frame):
    display({{"text/plain": repr(frame), "{FIGURE}": frame.as_on_screen().to_json()}}, raw=True)

formatter = get_ipython().display_formatter.ipython_display_formatter
formatter.for_type("teachkit.explorers.explorer.Explorer", show_figure)
"""


def compressed(png: bytes) -> bytes:
    image = Image.open(io.BytesIO(png)).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    small = io.BytesIO()
    image.save(small, "png", optimize=True)
    return small.getvalue()


def main(paths: list[Path]) -> None:
    notebooks = {path: running.run(path, first=SHOW_FIGURES) for path in paths}
    cells = [cell for notebook in notebooks.values() for cell in notebook.cells]
    outputs = [output for cell in cells for output in cell.get("outputs", []) if FIGURE in output.get("data", {})]
    by_file = {Path(f"{number}.png"): output for number, output in enumerate(outputs)}
    figures = {file: from_json(each.data.pop(FIGURE)).update_layout(width=WIDTH) for file, each in by_file.items()}
    for file, png in export.render(figures, pixels=WIDTH).items():
        by_file[file].data["image/png"] = base64.b64encode(compressed(png)).decode()
    for path, notebook in notebooks.items():
        notebook.metadata["language_info"] = {"name": "python"}
        nbformat.write(notebook, path)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
