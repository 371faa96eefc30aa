"""`teachkit figures`: from names, or from the files that a deck includes, to files."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import plotly.graph_objects as go

from teachkit import checks
from teachkit.experiments import records, registry
from teachkit.experiments.records import Load
from teachkit.figures.catalogue import SLIDES
from teachkit.plots import export

SHIPPED: Load = cache(records.load)
INCLUDE = re.compile(r"\\includegraphics\*?\s*(?:\[[^\]]*\])?\s*\{([^}]+)\}")


def build(
    names: list[str],
    deck: Path | None = None,
    settings: dict[str, Any] | None = None,
    formats: list[str] | None = None,
    out: Path | None = None,
    load: Load = SHIPPED,
    force: bool = False,
) -> list[Path]:
    """Returns the files. Without `formats`, each figure is written as its deck includes it."""
    for each in formats or ():
        checks.one_of(export.FORMATS, format=each)
    if deck and (names or out):
        raise ValueError("--deck chooses the figures and their folder: leave out the names and --out")
    settings, folder = settings or {}, out or Path("figures")
    if names and all(name.startswith("explorer/") for name in names):
        from teachkit.explorers import named

        explorers = (named(name.removeprefix("explorer/"), settings) for name in names)
        return [path for each in explorers for path in each.save(folder, formats, force)]
    places = included(deck) if deck else {folder / f"{name}.{SLIDES[name].suffix}": name for name in expand(names)}
    places = {
        path.with_suffix(f".{each}"): name for path, name in places.items() for each in formats or [path.suffix[1:]]
    }
    for setting in settings:
        known = sorted({key for name in places.values() for key in SLIDES[name].defaults})
        checks.one_of(known or ["(these figures have none)"], setting=setting)
    export.check(list(places), force)

    @cache
    def draw(name: str) -> go.Figure:
        return SLIDES[name].draw(
            load, **{key: value for key, value in settings.items() if key in SLIDES[name].defaults}
        )

    export.write({path: draw(name) for path, name in places.items()}, force)
    return list(places)


def expand(names: list[str]) -> list[str]:
    chosen = []
    for name in names:
        if not (found := [each for each in SLIDES if name in ("all", each, *each.split("/"))]):
            raise ValueError(
                f"there is no slide figure {name!r}: `teachkit figures` lists them, "
                "and explorers go in a command of their own"
            )
        chosen += found
    return chosen


def included(deck: Path) -> dict[Path, str]:
    """File names are ASCII in any encoding that LaTeX reads, so the rest of the deck need not decode."""
    text = re.sub(r"(?<!\\)%.*", "", deck.read_text(encoding="utf-8", errors="replace"))
    places = {}
    for path in dict.fromkeys(Path(each.strip()) for each in INCLUDE.findall(text)):
        alike = [name for name in SLIDES if name.endswith(f"/{path.stem}")]
        name = alike[0] if len(alike) == 1 else f"{path.parent.name}/{path.stem}"
        if name in SLIDES and (path.suffix or ".pdf")[1:] in export.FORMATS:
            places[deck.parent / path.with_suffix(path.suffix or f".{SLIDES[name].suffix}")] = name
        else:
            print(f"Not one of teachkit's figures, and left as it is: {path}")
    if not places:
        raise ValueError(f"{deck} includes none of teachkit's figures: `teachkit figures` lists them")
    return places


def remeasured(results: Path, data: str | None) -> Load:
    """Makes each record that a figure asks for. Only the studies of real data are given `data`."""

    @cache
    def load(name: str) -> records.Stored:
        return records.load(registry.reproduce(name, results, data if registry.STUDIES[name].needs_data else None))

    return load
