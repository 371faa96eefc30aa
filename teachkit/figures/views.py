"""An explorer's view as files: drawn from its name and settings, or from the JSON that Save figure kept."""

from dataclasses import replace
from pathlib import Path

import plotly.graph_objects as go
import plotly.io

from teachkit import checks
from teachkit.explorers import EXPLORERS, Explorer, named
from teachkit.figures import data
from teachkit.figures.request import FRAMES, STILL, Request, Written, overlay_advice
from teachkit.plots import Picture, export, theme

OF_A_MODEL = ("gradient_paths", "attention_maps")


def write_saved_views(sources: list[Path], out: Path | None, request: Request) -> Written:
    """By default, the files go beside the JSON."""
    given: dict[str, object] = {"--set": request.settings, "--source": request.sources, "--run": request.runs}
    given |= {"--frames": request.frames, "--animation": request.animation, "--no-stamp": not request.style.stamp}
    for option, value in given.items():
        if value:
            raise ValueError(f"a saved view is one finished picture: leave out {option}")
    figures = {}
    for source in sources:
        try:
            figure = plotly.io.from_json(source.read_bytes())
        except ValueError:
            figure = go.Figure()
        if figure.layout.width is None:
            raise ValueError(f"{source} is not a view that an explorer's Save figure button wrote")
        (styled,) = request.style.with_its_title(source.name, [figure])
        for suffix in request.formats or export.DEFAULT_FORMATS:
            figures[(out or source.parent) / f"{source.stem}.{suffix}"] = styled
    request.check(list(figures))
    export.write(figures, request.force)
    return Written(list(figures), [])


def write_explorers(names: list[str], folder: Path, request: Request) -> Written:
    if request.sources:
        raise ValueError("an explorer shows the numbers that it shows in its lesson: leave out --source")
    for name in names:
        checks.one_of(EXPLORERS, explorer=name)
        if request.in_frames and name != "gradient_paths":
            raise ValueError(f"explorer/{name} has no frames: of the explorers, only gradient_paths has")
        if request.runs and name not in OF_A_MODEL:
            raise ValueError(
                f"explorer/{name} takes no --run: only {' and '.join(OF_A_MODEL)} do, "
                "and the slide figures that `teachkit figures` lists with a run"
            )
    run = data.own_runs(request.runs, [data.MODEL]).get(data.MODEL)
    figures: dict[Path, export.Picture] = {}
    report = []
    for name in names:
        explorer = of_a_run(name, run, request) if run else named(name, request.settings)
        files = explorer.files(folder, request.formats)
        stills = [path for path in files if path.suffix != ".json"]
        shown = request.framed_files(stills) or dict.fromkeys(stills, STILL)
        views = [view_of(explorer, run, hops=hop) for hop in FRAMES] if request.in_frames else [view_of(explorer, run)]
        styled = request.style.with_its_title(f"explorer/{name}", views, request.style.stamp)
        figures |= {} if request.in_frames else files
        for path, frames in shown.items():
            figures[path] = styled if len(frames) > 1 else styled[frames[0] - 1 if frames else 0]
        report += overlay_advice(stills) if request.frames else []
    request.check(list(figures))
    export.write(figures, request.force)
    return Written(list(figures), report)


def of_a_run(name: str, run: data.Data, request: Request) -> Explorer:
    if run.task() not in ("copying", "adding"):
        raise ValueError(f"explorer/{name} shows copying or adding: draw {run.location} with fig-02-backward")
    explorer = EXPLORERS[name](run.model())
    explorer.set(**request.settings)
    return explorer


def view_of(explorer: Explorer, run: data.Data | None, **values: int) -> Picture | go.Figure:
    """In a notebook, the stamp calls the presenter's model "your SAB"."""
    explorer.set(**values)
    view = explorer.drawn
    if run and isinstance(view, Picture):
        return replace(view, stamp=view.stamp.replace("your SAB", theme.plain(run.model_name), 1))
    return view or explorer.picture.as_on_screen()
