"""`teachkit figures`: from names, or from the files that a deck includes, to files."""

from functools import cache
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
import plotly.io

from teachkit import checks
from teachkit.experiments import records, registry
from teachkit.experiments.records import Load
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.deck import places_in
from teachkit.plots import export

SHIPPED: Load = cache(records.load)


def build(
    names: list[str],
    deck: Path | None = None,
    settings: dict[str, Any] | None = None,
    formats: list[str] | None = None,
    out: Path | None = None,
    load: Load = SHIPPED,
    force: bool = False,
) -> list[Path]:
    """Writes the figures, and returns their files. Without `formats`, each is written as its deck includes it."""
    for each in formats or ():
        checks.one_of(export.FORMATS, format=each)
    if deck and (names or out):
        raise ValueError("--deck chooses the figures and their folder: leave out the names and --out")
    settings = settings or {}
    out = out and out.expanduser()
    folder = out or Path("figures")
    if names and all(name.endswith(".json") for name in names):
        if settings:
            raise ValueError("a saved view has no settings to change: leave out --set")
        return [path for name in names for path in write_saved_view(Path(name).expanduser(), formats, out, force)]
    if names and all(name.startswith("explorer/") for name in names):
        return [path for name in names for path in write_explorer(name, settings, formats, folder, force)]

    if deck:
        places = places_in(deck.expanduser(), formats, force)
    else:
        places = {
            folder / f"{name}.{suffix}": name for name in expand(names) for suffix in formats or [SLIDES[name].suffix]
        }
    write_slides(places, settings, load, force)
    return list(places)


def write_saved_view(source: Path, formats: list[str] | None, out: Path | None, force: bool) -> list[Path]:
    """Draws a view that Save figure kept as plotly's JSON. By default the files go beside it."""
    try:
        figure = plotly.io.from_json(source.read_bytes())
    except ValueError:
        figure = go.Figure()
    if figure.layout.width is None:
        raise ValueError(f"{source} is not a view that an explorer's Save figure button wrote")
    paths = [(out or source.parent) / f"{source.stem}.{suffix}" for suffix in formats or export.DEFAULT_FORMATS]
    export.write(dict.fromkeys(paths, figure), force)
    return paths


def write_explorer(
    name: str, settings: dict[str, Any], formats: list[str] | None, folder: Path, force: bool
) -> list[Path]:
    from teachkit.explorers import named

    return named(name.removeprefix("explorer/"), settings).save(folder, formats, force)


def write_slides(places: dict[Path, str], settings: dict[str, Any], load: Load, force: bool) -> None:
    """`places` gives the name of the slide figure for each file."""
    known = sorted({setting for name in places.values() for setting in SLIDES[name].defaults})
    for setting in settings:
        checks.one_of(known or ["(these figures have none)"], setting=setting)
    export.check(list(places), force)

    @cache
    def draw(name: str) -> go.Figure:
        slide = SLIDES[name]
        own_settings = {setting: value for setting, value in settings.items() if setting in slide.defaults}
        return slide.draw(load, **own_settings)

    export.write({path: draw(name) for path, name in places.items()}, force)


def expand(names: list[str]) -> list[str]:
    """The slide figures that these names stand for. A name is a figure, a paper, or "all"."""
    chosen = []
    for name in names:
        found = [each for each in SLIDES if name in ("all", each, *each.split("/"))]
        if not found:
            raise ValueError(
                f"there is no slide figure {name!r}: `teachkit figures` lists them, "
                "and explorers go in a command of their own"
            )
        chosen += found
    return chosen


def remeasured(results: Path, data: str | None) -> Load:
    """Makes each record that a figure asks for. Only the studies of real data are given `data`."""

    @cache
    def load(name: str) -> records.Stored:
        study = name.removeprefix("h100-").removeprefix("h200-")  # a GPU's record is named after its benchmark
        study_data = data if registry.STUDIES[study].needs_data else None
        return records.load(registry.reproduce(study, results, study_data))

    return load
