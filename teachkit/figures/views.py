"""An explorer's view as files: drawn from its name and settings, or from the JSON that Save figure kept."""

from dataclasses import replace
from pathlib import Path

import plotly.graph_objects as go
import plotly.io

from teachkit.explorers import EXPLORERS, named
from teachkit.figures import data
from teachkit.figures.request import FRAMES, Request
from teachkit.plots import Picture, export, theme

Views = tuple[list[Path], list[Picture | go.Figure]]  # the files of a still, and one picture or a picture a frame

OF_A_MODEL = ("explorer/gradient_paths", "explorer/attention_maps")


def write(names: list[str], out: Path | None, request: Request) -> tuple[list[Path], list[str]]:
    if request.sources:
        raise ValueError("an explorer shows the numbers that it shows in its lesson: leave out --source")
    figures: dict[Path, export.Picture] = {}
    report = []
    for name in names:
        if request.in_frames and name != "explorer/gradient_paths":
            raise ValueError(f"{name} has no frames: of the explorers, only gradient_paths has")
        if request.runs and name not in OF_A_MODEL:
            raise ValueError(f"{name} takes no --run: of the explorers, only {' and '.join(OF_A_MODEL)} do")
        stills, views = (saved if name.endswith(".json") else drawn)(name, out, request)
        styled = [request.style.with_its_title(name, view) for view in views]
        for path, frames in request.files(stills).items():
            figures[path] = styled if len(frames) > 1 else styled[frames[0] - 1 if frames else 0]
        report += request.advice(stills)
    request.check(list(figures))
    export.write(figures, request.force)
    return list(figures), report


def saved(name: str, out: Path | None, request: Request) -> Views:
    """By default, the files go beside the JSON."""
    if request.settings or not request.style.stamp:
        raise ValueError("a saved view is one finished picture: leave out --set and --no-stamp")
    path = Path(name).expanduser()
    try:
        figure = plotly.io.from_json(path.read_bytes())
    except ValueError:
        figure = go.Figure()
    if figure.layout.width is None:
        raise ValueError(f"{path} is not a view that an explorer's Save figure button wrote")
    suffixes = request.formats or export.DEFAULT_FORMATS
    return [(out or path.parent) / f"{path.stem}.{suffix}" for suffix in suffixes], [figure]


def drawn(name: str, out: Path | None, request: Request) -> Views:
    name = name.removeprefix("explorer/")
    run = data.own_runs(request.runs, [data.MODEL]).get(data.MODEL)
    if run and data.task_of(run) not in ("copying", "adding"):
        raise ValueError(f"explorer/{name} shows copying or adding: draw {run} with fig-02-backward")
    explorer = EXPLORERS[name](data.load(run)).at(**request.settings) if run else named(name, request.settings)
    stills = [path for path in explorer.files(out or "figures", request.formats) if path.suffix != ".json"]
    views = []
    for changes in [{"hops": frame} for frame in FRAMES] if request.in_frames else [{}]:
        view = explorer.at(**changes).drawn or explorer.as_on_screen()
        if run and isinstance(view, Picture):  # in a notebook, the stamp says "your SAB"
            view = replace(view, stamp=view.stamp.replace("your SAB", theme.plain(data.name_of(run)), 1))
        views.append(view)
    return stills, views
