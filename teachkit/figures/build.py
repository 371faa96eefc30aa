"""`teachkit figures`: from names, or from the files that a deck includes, to files."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from teachkit.figures.catalogue import SLIDES, expand
from teachkit.figures.deck import Deck
from teachkit.figures.figure import Figure, Target, figures_of
from teachkit.figures.request import STILL, Request, Written, overlay_advice
from teachkit.plots import export

GROUPS = ("all", "sab", "sas")
LACKS = {
    "paper": "we have none of the paper's numbers for it, and invent no curve",
    "ours": "we have no run of that experiment",
    "schematic": "it has no schematic",
    "both": "it does not have both the paper's numbers and ours",
}


def build(
    names: list[str], deck: Path | None = None, out: Path | None = None, request: Request | None = None
) -> Written:
    """Writes the figures. Unless the request names formats, each is written as its deck includes it."""
    request = request or Request()
    if deck and (names or out):
        raise ValueError("--deck chooses the figures and their folder: leave out the names and --out")
    if deck:
        return write_deck(deck.expanduser(), request)
    if request.copy:
        raise ValueError("--write makes an edited copy of a deck: give the deck with --deck")
    out = out and out.expanduser()
    folder = out or Path("figures")
    if not any(name.endswith(".json") or name.startswith("explorer/") for name in names):
        return write_named(names, folder, request)
    from teachkit.figures import views  # which loads Jupyter's widgets

    if all(name.endswith(".json") for name in names):
        return views.write_saved_views([Path(name).expanduser() for name in names], out, request)
    if all(name.startswith("explorer/") for name in names):
        return views.write_explorers([name.removeprefix("explorer/") for name in names], folder, request)
    raise ValueError("slide figures, explorers and saved views each go in a command of their own")


def write_named(names: list[str], folder: Path, request: Request) -> Written:
    """A figure that cannot be as requested is an error if it was named. In a group, it is left out."""
    kept: list[str] = []
    left_out: dict[str, list[str]] = {}
    for given in names:
        for name in expand(given):
            figure = Figure(name, request)
            obstacle = "it has no frames" if request.in_frames and not figure.slide.has_frames else ""
            if given not in GROUPS or figure.asked_source != "both":  # a group then shows what each figure has
                obstacle = obstacle or lacking_source(figure)
            if obstacle and given not in GROUPS:
                raise ValueError(f"{name} cannot be drawn so: {obstacle}")
            (left_out.setdefault(obstacle, []) if obstacle else kept).append(name)
    if not kept:
        raise ValueError(
            "; ".join(f"{found[0]} cannot be drawn so: {obstacle}" for obstacle, found in left_out.items())
        )

    figures = figures_of(kept, request)
    stills = {
        name: [folder / f"{name}.{suffix}" for suffix in request.formats or [SLIDES[name].suffix]] for name in kept
    }
    files = {name: request.framed_files(paths) or dict.fromkeys(paths, STILL) for name, paths in stills.items()}
    request.check([path for paths in files.values() for path in paths])
    targets = {
        path: Target(figure, figure.source(), frames)
        for name, figure in figures.items()
        for path, frames in files[name].items()
    }
    write(targets, request)
    report = [f"Left out ({obstacle}):\n  {', '.join(found)}" for obstacle, found in left_out.items()]
    report += [advice for paths in stills.values() if request.frames for advice in overlay_advice(paths)]
    for name, figure in figures.items():
        if figure.source() != "paper" and figure.doubt:
            shown = "is a schematic, since our" if figure.source() == "schematic" else "shows that our"
            report.append(f"{name} {shown} measurement does not bear the paper out. {figure.doubt}")
    return Written(list(targets), [*origins(targets.values(), request), *report])


def write_deck(path: Path, request: Request) -> Written:
    """Every figure is written, so that the deck compiles. One that cannot be as requested keeps its default."""
    deck = Deck(path, replace(request, style=replace(request.style, in_a_slot=True)))
    write(deck.targets, request, deck.copies())
    kept = [f"{name} keeps its default: {why}." for name, each in deck.figures.items() if (why := lacking_source(each))]
    return Written(list(deck.targets), [*kept, *origins(deck.targets.values(), request), *deck.report])


def write(targets: Mapping[Path, Target], request: Request, copies: Mapping[Path, bytes] | None = None) -> None:
    request.check([*targets, *(copies or {})])
    drawn = {target: target.drawn() for target in dict.fromkeys(targets.values())}
    export.write({path: drawn[target] for path, target in targets.items()}, request.force)
    export.store(copies or {})


def lacking_source(figure: Figure) -> str:
    """Why the figure cannot show the source that was asked for, if it cannot."""
    source = figure.asked_source
    return LACKS[source] if source and source not in figure.slide.sources else ""


def origins(targets: Iterable[Target], request: Request) -> list[str]:
    """Says which figures were drawn from the presenter's runs."""
    groups: dict[str, set[str]] = {}
    for figure, source, *_ in targets:
        if request.runs and source in ("ours", "both"):
            groups.setdefault(str(figure.run.location) if figure.run else "teachkit's own runs", set()).add(figure.name)
    return [f"Drawn from {origin}:\n  {', '.join(sorted(names))}" for origin, names in groups.items()]
