"""Runs the lessons and stores their outputs. Each explorer is stored as a PNG of its opening picture.

Widget state would take megabytes, and a widget without its state shows as an error. Needs Chrome or Chromium.
"""

import base64
import json
import sys
from pathlib import Path
from typing import Any

import kaleido
import nbformat
from nbclient import NotebookClient

VIEW = "application/vnd.jupyter.widget-view+json"


def figure_in(model: str, widgets: dict[str, Any]) -> dict[str, Any] | None:
    state = widgets[model.removeprefix("IPY_MODEL_")]["state"]
    if "json" in state:
        return json.loads(state["json"])
    return next(filter(None, (figure_in(child, widgets) for child in state.get("children", []))), None)


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute()
    widgets = notebook.metadata.pop("widgets")["application/vnd.jupyter.widget-state+json"]["state"]
    notebook.metadata["language_info"] = {"name": "python"}
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if view := output.get("data", {}).pop(VIEW, None):
            figure = figure_in(view["model_id"], widgets)
            if figure is None or not figure.get("data"):
                sys.exit(f"{path}: an explorer opens without a picture")
            size = {"width": 950, "height": figure["layout"]["height"]}
            png = kaleido.calc_fig_sync(figure, opts={"format": "png", **size}, kopts={"mathjax": False})
            output.data["image/png"] = base64.b64encode(png).decode()
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name))
