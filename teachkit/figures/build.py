"""`teachkit figures`: from names, or from the files that a deck includes, to files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from teachkit.figures.catalogue import SLIDES, expand
from teachkit.figures.deck import Deck
from teachkit.figures.figure import Figure, Target, figures_of
from teachkit.figures.request import Request
from teachkit.plots import export

Written = tuple[list[Path], list[str]]  # the files, and paragraphs for the presenter


def build(names: list[str], deck: Path | None, out: Path | None, request: Request) -> Written:
    if deck and (names or out):
        raise ValueError("--deck chooses the figures and their folder: leave out the names and --out")
    if deck:
        planned = Deck(deck, replace(request, style=replace(request.style, in_a_slot=True)))
        return list(planned.targets), [*write(planned.targets, request, planned.copies()), *planned.report]
    if request.copy:
        raise ValueError("--write makes an edited copy of a deck: give the deck with --deck")
    are_views = [name.endswith(".json") or name.startswith("explorer/") for name in names]
    if not any(are_views):
        return write_named(names, out or Path("figures"), request)
    if not all(are_views):
        raise ValueError("slide figures and explorers' views each go in a command of their own")
    from teachkit.figures import views  # which loads Jupyter's widgets

    return views.write(names, out, request)


def write_named(names: list[str], folder: Path, request: Request) -> Written:
    """A figure that cannot be as requested is an error if it was named. In a group, it is left out."""
    asked = [Figure(name, request) for given in names for name in expand(given)]
    obstacles = {
        each.name: "it has no frames" if request.in_frames and not each.has_frames else each.obstacle for each in asked
    }
    for name, obstacle in obstacles.items():
        if obstacle and (all(obstacles.values()) or {name, name.partition("/")[2]} & set(names)):
            raise ValueError(f"{name} cannot be drawn so: {obstacle}")
    report = [f"{name} is left out: {obstacle}." for name, obstacle in obstacles.items() if obstacle]

    figures = figures_of([name for name, obstacle in obstacles.items() if not obstacle], request)
    stills = {
        name: [folder / f"{name}.{suffix}" for suffix in request.formats or [SLIDES[name].suffix]] for name in figures
    }
    request.check([path for paths in stills.values() for path in request.files(paths)])
    targets: dict[Path, Target] = {}
    for name, figure in figures.items():
        source = figure.source()
        targets |= {path: Target(figure, source, frames) for path, frames in request.files(stills[name]).items()}
        report += request.advice(stills[name])
        if source != "paper" and figure.differs:
            report.append(figure.shows(source))
    return list(targets), [*write(targets, request), *report]


def write(targets: Mapping[Path, Target], request: Request, copies: Mapping[Path, bytes] | None = None) -> list[str]:
    """Returns which figures were drawn from the presenter's runs, if there are any."""
    request.check([*targets, *(copies or {})])
    drawn = {target: target.drawn() for target in dict.fromkeys(targets.values())}
    export.write({path: drawn[target] for path, target in targets.items()}, request.force)
    export.store(copies or {})
    origins: dict[Path | str, set[str]] = {}
    for figure, source, *_ in drawn:
        if request.runs and source in ("ours", "both"):
            origins.setdefault(figure.run or "teachkit's own runs", set()).add(figure.name)
    return [f"Drawn from {origin}:\n  {', '.join(sorted(names))}" for origin, names in origins.items()]
