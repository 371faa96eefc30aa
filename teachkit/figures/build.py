"""`teachkit figures`: from names, or from the files that a deck includes, to files."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from teachkit import checks
from teachkit.figures import data, views
from teachkit.figures.catalogue import SLIDES, expand
from teachkit.figures.deck import Deck, Outcome, Target
from teachkit.figures.request import STILL, WITH_FRAMES, Request, Written, overlay_advice
from teachkit.figures.slide import FRAME_COUNT, Drawing
from teachkit.plots import export
from teachkit.plots.charts import Source

GROUPS = ("all", "sab", "sas")


def build(
    names: list[str], deck: Path | None = None, out: Path | None = None, request: Request | None = None
) -> Written:
    """Writes the figures. Unless the request names formats, each is written as its deck includes it."""
    request = request or Request()
    if deck and (names or out):
        raise ValueError("--deck chooses the figures and their folder: leave out the names and --out")
    if deck:
        return write_deck(deck.expanduser(), request)
    out = out and out.expanduser()
    folder = out or Path("figures")
    if all(name.endswith(".json") for name in names):
        return views.write_saved_views([Path(name).expanduser() for name in names], out, request)
    if all(name.startswith("explorer/") for name in names):
        return views.write_explorers([name.removeprefix("explorer/") for name in names], folder, request)
    return write_named(names, folder, request)


def write_named(names: list[str], folder: Path, request: Request) -> Written:
    """A figure that cannot be as requested is an error if it was named. In a group, it is left out."""
    targets: dict[Path, Target] = {}
    report = []
    left_out: dict[str, list[str]] = {}
    for given in names:
        for name in expand(given):
            obstacle = lacking_frames(name, request) or lacking_source(name, request.source)
            if obstacle and given not in GROUPS:
                raise ValueError(f"{name} {obstacle}")
            shows_what_it_has = request.source == "both" and not lacking_frames(name, request)
            if obstacle and not shows_what_it_has:
                left_out.setdefault(obstacle, []).append(name)
                continue
            stills = [folder / f"{name}.{suffix}" for suffix in request.formats or [SLIDES[name].suffix]]
            files = request.framed_files(stills) or dict.fromkeys(stills, STILL)
            targets |= {path: Target(name, frames) for path, frames in files.items()}
            report += overlay_advice(stills) if request.frames else []
    if not targets:
        raise ValueError("; ".join(f"{found[0]} {obstacle}" for obstacle, found in left_out.items()))
    outcomes = write_slides(targets, request)
    report += [f"Left out, since each {obstacle}:\n  {', '.join(found)}" for obstacle, found in left_out.items()]
    report += [f"{name}: {outcome.verdict}" for name, outcome in outcomes.items() if outcome.verdict]
    return Written(list(targets), [*choices(outcomes, request), *report])


def write_deck(path: Path, request: Request) -> Written:
    """Every figure is written, so that the deck compiles. One that cannot be as requested keeps its default."""
    request = replace(request, style=replace(request.style, in_a_slot=True))
    deck = Deck(path, request)
    if request.in_frames and not any(SLIDES[target.name].has_frames for target in deck.targets.values()):
        raise ValueError(f"{path} includes no figure that has frames: only {WITH_FRAMES} have")
    outcomes = write_slides(deck.targets, request)
    return Written(list(deck.targets), [*choices(outcomes, request), *deck.report(outcomes)])


def lacking_frames(name: str, request: Request) -> str:
    return f"has no frames (only {WITH_FRAMES} have)" if request.in_frames and not SLIDES[name].has_frames else ""


def lacking_source(name: str, source: Source | None) -> str:
    """Why the figure cannot show this source, if it cannot."""
    sources = SLIDES[name].sources
    if source is None or source in sources:
        return ""
    if "ours" in sources:
        return "has only --source ours: the deck states none of the paper's numbers for it, and we invent no curve"
    return "has only --source paper: we have no run of that experiment"


def choices(outcomes: dict[str, Outcome], request: Request) -> list[str]:
    """Says which figures kept their own source, and which were drawn from the presenter's runs."""
    groups: dict[str, list[str]] = {}
    for name, outcome in outcomes.items():
        if obstacle := lacking_source(name, request.source):
            groups.setdefault(f"Kept as they are by default, since each {obstacle}", []).append(name)
        if request.runs and outcome.data.location and outcome.source != "paper":
            origin = outcome.data.location if outcome.data.is_own else "teachkit's own runs"
            groups.setdefault(f"Drawn from {origin}", []).append(name)
    return [f"{heading}:\n  {', '.join(names)}" for heading, names in groups.items()]


def write_slides(targets: dict[Path, Target], request: Request) -> dict[str, Outcome]:
    slides = {target.name: SLIDES[target.name] for target in targets.values()}
    known = sorted({setting for slide in slides.values() for setting in slide.defaults})
    for setting in request.settings:
        checks.one_of(known or ["(these figures have none)"], setting=setting)
    if "frame" in request.settings:
        checks.at_least(1, frame=request.settings["frame"])
        checks.between(1, FRAME_COUNT, frame=request.settings["frame"])
    sources = {
        name: request.source if request.source and request.source in slide.sources else slide.sources[0]
        for name, slide in slides.items()
    }
    kinds = {name: slide.kind for name, slide in slides.items() if slide.kind and sources[name] != "paper"}
    runs = data.own_runs(request.runs, list(kinds.values()))
    for name, slide in slides.items():
        if slide.slot:
            slide.measure(name, request.style)
    request.check(list(targets))

    @cache
    def data_of(name: str) -> data.Data:
        if name not in kinds:
            return slides[name].our_data()
        return runs.get(kinds[name]) or slides[name].our_data(request.load)

    @cache
    def draw(name: str, frame: int | None = None) -> Drawing:
        settings = {setting: value for setting, value in request.settings.items() if setting in slides[name].defaults}
        settings |= {"frame": frame} if frame else {}
        given = data_of(name)
        try:
            return slides[name].draw(given, sources[name], request.style, name, **settings)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            if not (given.is_own and given.record):
                raise
            raise ValueError(f"{name} cannot be drawn from {given.location}: {error!r}") from None

    figures: dict[Path, export.Picture] = {}
    for path, (name, frames) in targets.items():
        figures[path] = [draw(name, each).figure for each in frames] if len(frames) > 1 else draw(name, *frames).figure
    outcomes = {name: Outcome(name, sources[name], data_of(name), draw(name)) for name in slides}
    export.write(figures, request.force)
    return outcomes
