"""An explorer's view as files: drawn from its name and settings, or from the JSON that Save figure kept."""

from pathlib import Path

import plotly.graph_objects as go
import plotly.io

from teachkit import checks
from teachkit.explorers import EXPLORERS, Explorer, named
from teachkit.figures import data, layout
from teachkit.figures.request import FRAMES, WITH_FRAMES, Request, Written, overlay_advice
from teachkit.figures.sab import TRACED_TASKS, model_name
from teachkit.plots import export, theme

OF_A_MODEL = ("gradient_paths", "attention_maps")


def write_saved_views(sources: list[Path], out: Path | None, request: Request) -> Written:
    """By default, the files go beside the JSON."""
    given: dict[str, object] = {"--set": request.settings, "--source": request.source, "--run": request.runs}
    given |= {"--frames": request.frames, "--animation": request.animation}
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
        (styled,) = layout.with_its_title(source.name, [figure], request.style)
        for suffix in request.formats or export.DEFAULT_FORMATS:
            figures[(out or source.parent) / f"{source.stem}.{suffix}"] = styled
    request.check(list(figures))
    export.write(figures, request.force)
    return Written(list(figures), [])


def write_explorers(names: list[str], folder: Path, request: Request) -> Written:
    if request.source:
        raise ValueError("an explorer shows the numbers that it shows in its lesson: leave out --source")
    for name in names:
        checks.one_of(EXPLORERS, explorer=name)
        if request.in_frames and name != "gradient_paths":
            raise ValueError(f"explorer/{name} has no frames: only {WITH_FRAMES} have")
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
        frames = [hop_figure(explorer, hop) for hop in FRAMES] if request.in_frames else []
        if run:
            name_the_run([files[stills[0]], *frames], run)
        if not frames:
            (styled,) = layout.with_its_title(f"explorer/{name}", [go.Figure(files[stills[0]])], request.style)
            figures |= files | dict.fromkeys(stills, styled)
            continue
        frames = layout.with_its_title(f"explorer/{name}", frames, request.style)
        for path, shown in request.framed_files(stills).items():
            figures[path] = frames if len(shown) > 1 else frames[shown[0] - 1]
        report += overlay_advice(stills) if request.frames else []
    request.check(list(figures))
    export.write(figures, request.force)
    return Written(list(figures), report)


def of_a_run(name: str, run: data.Data, request: Request) -> Explorer:
    run.require_task(f"explorer/{name}", *TRACED_TASKS)
    explorer = EXPLORERS[name](run.model())
    explorer.set(**request.settings)
    return explorer


def name_the_run(figures: list[go.Figure], run: data.Data) -> None:
    """In a notebook, the stamp calls it "your SAB"."""
    in_a_notebook = f"your {type(run.model()).__name__}"
    for figure in figures:
        for stamp in figure.select_annotations({"name": "stamp"}):
            stamp.text = stamp.text.replace(in_a_notebook, theme.plain(model_name(run)), 1)


def hop_figure(explorer: Explorer, hop: int) -> go.Figure:
    explorer.set(hops=hop)
    return explorer.picture.as_on_screen()
