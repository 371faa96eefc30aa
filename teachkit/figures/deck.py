"""A LaTeX deck: where its slide figures are written, and what its author should then change in it."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pylatexenc.latexencode import unicode_to_latex

from teachkit.figures.catalogue import SLIDES
from teachkit.figures.data import Data
from teachkit.figures.latex import Document, Frame, Picture
from teachkit.figures.request import FRAMES, STILL, Request, overlays
from teachkit.figures.slide import Drawing
from teachkit.plots import export
from teachkit.plots.charts import Source


class Target(NamedTuple):
    """What one file shows."""

    name: str
    frames: tuple[int, ...]  # none for the whole figure, and several for an animation


class Outcome(NamedTuple):
    """How one figure was drawn."""

    name: str
    source: Source
    data: Data
    drawing: Drawing

    @property
    def is_unsupported(self) -> bool:
        return bool(self.drawing.doubt) and self.source == "ours"

    @property
    def verdict(self) -> str:
        if self.is_unsupported:
            return f"The figure does not support the slide's words. {self.drawing.doubt}"
        return self.drawing.doubt and f"The measurement beside the paper's numbers differs. {self.drawing.doubt}"

    @property
    def credit(self) -> str:
        return SLIDES[self.name].credit(self.source, self.drawing)


class Deck:
    """Unless the request names formats, each of the `targets` is a file that the deck reads."""

    def __init__(self, path: Path, request: Request) -> None:
        self.document = Document(path)
        self.request = request
        self.targets: dict[Path, Target] = {}
        self.ours: list[tuple[Picture, Target]] = []
        for command in dict.fromkeys(self.document.unresolved):
            print(f"Could not follow, and left as it is: {command}")

        others = []
        for picture in self.document.pictures:
            target = target_of(home_of(picture))
            if target is None or (picture.reference.suffix or ".pdf")[1:] not in export.FORMATS:
                others.append(picture.reference)
            else:
                self.add(picture, target)
        for reference in dict.fromkeys(others):
            print(f"Not one of teachkit's figures, and left as it is: {reference}")
        if not self.targets:
            raise ValueError(f"{path} includes none of teachkit's figures: `teachkit figures` lists them")

    def add(self, picture: Picture, target: Target) -> None:
        home = home_of(picture)
        slide = SLIDES[target.name]
        own_format = home.suffix[1:] if home.suffix[1:] in export.FORMATS else slide.suffix
        paths = [home.with_suffix(f".{suffix}") for suffix in self.request.formats or [own_format]]
        files = dict.fromkeys(paths, target.frames)
        if slide.has_frames:
            stem = target.name.partition("/")[2]
            files |= self.request.framed_files([path.with_stem(stem) for path in paths])
        for path, frames in files.items():
            if not self.request.force:
                refuse_to_hide(replace(picture, reference=picture.reference.with_stem(path.stem)), path)
            self.targets[path] = Target(target.name, frames)
        self.ours.append((picture, target))

    def report(self, outcomes: dict[str, Outcome]) -> list[str]:
        """A paragraph for each slide that needs a change, and then those that name the slides with a doubt."""
        paragraphs = []
        unsupported: list[str] = []
        differing: list[str] = []
        for frame in self.document.frames:
            shown = [(picture, target) for picture, target in self.ours if picture.frame is frame]
            drawn = [outcomes[name] for name in dict.fromkeys(target.name for _, target in shown)]
            if shown:
                changes = [*self.overlay_changes(shown), *source_changes(frame, shown[0][0], drawn)]
            else:
                changes = [
                    f"{each.place}: “{each.words}” is not true of teachkit's figures." for each in frame.attributions
                ]
            if changes:
                paragraphs.append("\n".join([self.heading(frame), *changes]))
            for outcome in drawn:
                if outcome.drawing.doubt:
                    entry = f"  {self.heading(frame)} ({shown[0][0].command.place})\n    {outcome.drawing.doubt}"
                    (unsupported if outcome.is_unsupported else differing).append(entry)
        if differing:
            heading = "These slides show the paper's numbers, and the measurement beside them differs:"
            paragraphs.append("\n".join([heading, *differing]))
        if unsupported:
            paragraphs.append("\n".join(["The figure does not support the words of these slides:", *unsupported]))
        return paragraphs

    def heading(self, frame: Frame) -> str:
        if frame.number is None:
            return "Outside any slide"
        slide = "Slide" if self.document.has_automatic_frames else f"Slide {frame.number}"
        return f"{slide}, “{frame.title}”" if frame.title else slide

    def overlay_changes(self, shown: list[tuple[Picture, Target]]) -> list[str]:
        changes = []
        for picture, target in shown:
            if self.request.frames and SLIDES[target.name].has_frames and target.frames == STILL:
                formats = self.request.formats
                reference = picture.reference
                if formats and reference.suffix and reference.suffix[1:] not in formats:
                    reference = reference.with_suffix(f".{formats[0]}")
                latex = picture.command.lines_with(overlays(reference, picture.options))
                changes.append(f"{picture.command.place}: to show the frames in turn, replace this line with\n{latex}")
        return changes


def source_changes(frame: Frame, picture: Picture, drawn: list[Outcome]) -> list[str]:
    """The slide's source lines, rewritten. With a line for each figure, they are taken in order."""
    credits = [as_latex(outcome.credit) for outcome in drawn]
    together = " ".join(dict.fromkeys(credits))
    lines = frame.source_lines
    if not lines:
        return [f"{picture.command.place}: the figure has no source line. Add\n{{\\par\\scriptsize {together}\\par}}"]
    pairs = zip(lines, credits if len(lines) == len(credits) else [together] * len(lines), strict=True)
    changes = []
    for line, credit in pairs:
        if line.words.split() != credit.split():
            count = line.words.count("\n") + 1
            which = "this line" if count == 1 else f"these {count} lines"
            changes.append(f"{line.place}: replace {which} with\n{line.lines_with(credit)}")
    return changes


def as_latex(text: str) -> str:
    return unicode_to_latex(text, unknown_char_policy="replace", unknown_char_warning=False)


def home_of(picture: Picture) -> Path:
    """The file that the deck shows now. A new file with a bare name goes to the first folder of `\\graphicspath`."""
    deck_folder, *graphics_folders = picture.folders
    is_bare = picture.reference.parent == Path()
    folder = graphics_folders[0] if graphics_folders and is_bare else deck_folder
    return picture.shown() or folder / picture.reference


def slide_name(path: Path) -> str | None:
    """The slide figure that a file is named after. Its folder decides between the two papers' figures of one name."""
    alike = [name for name in SLIDES if name.endswith(f"/{path.stem}")]
    name = alike[0] if len(alike) == 1 else f"{path.parent.name}/{path.stem}"
    return name if name in SLIDES else None


def target_of(path: Path) -> Target | None:
    """The slide figure, or the one frame of it, that a file is named after."""
    if name := slide_name(path):
        return Target(name, STILL)
    stem, _, number = path.stem.rpartition("-")
    name = slide_name(path.parent / stem) if number in map(str, FRAMES) else None
    return Target(name, (int(number),)) if name and SLIDES[name].has_frames else None


def refuse_to_hide(picture: Picture, path: Path) -> None:
    """Refuses a new file that LaTeX would prefer to the user's own."""
    shown = picture.shown()
    candidates = picture.candidates()
    if shown and export.is_foreign(shown) and path in candidates[: candidates.index(shown)]:
        raise ValueError(f"{path} would hide {shown}, which teachkit did not write: move that file, or pass --force")
