"""A LaTeX deck: where its slide figures are written, and the edits that make its words true of them."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from teachkit.figures import credits
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.figure import Figure, Target, figures_of
from teachkit.figures.latex import Document, Frame, Graphic
from teachkit.figures.request import FRAMES, STILL, Request, overlays
from teachkit.figures.tex import Edit, File, Passage
from teachkit.plots import export

OURS = "-ours"  # ends the file name of our measurement, on a slide of its own


class Use(NamedTuple):
    """One of our figures, where the deck includes it."""

    graphic: Graphic
    name: str
    frames: tuple[int, ...] = STILL
    is_ours: bool = False


class Deck:
    """With `request.copy`, the figures go to a folder of the copy's own. Without, they go where the deck looks."""

    def __init__(self, path: Path, request: Request) -> None:
        self.document = Document(path)
        self.request = request
        self.copy = request.copy and checked_copy(request.copy, path)
        self.targets: dict[Path, Target] = {}
        self.edits: list[Edit] = []

        uses = [(graphic, self.use_of(graphic)) for graphic in self.document.graphics]
        self.uses = [use for _, use in uses if use]
        self.others = list(dict.fromkeys(graphic.reference for graphic, use in uses if not use))
        for command in dict.fromkeys(self.document.unresolved):
            print(f"Could not follow, and left as it is: {command}")
        for reference in self.others:
            print(f"Not one of teachkit's figures, and left as it is: {reference}")
        if not self.uses:
            raise ValueError(f"{path} includes none of teachkit's figures: `teachkit figures` lists them")
        self.figures = figures_of([use.name for use in self.uses], request)
        if request.in_frames and not any(figure.has_frames for figure in self.figures.values()):
            raise ValueError(f"{path} includes no figure that has frames: `teachkit figures` lists those that have")
        if request.remeasure:
            request.check([path for use in self.uses for path in self.paths_of(use)])
        self.report = [paragraph for frame in self.document.frames if (paragraph := self.edit(frame))]

    def use_of(self, graphic: Graphic) -> Use | None:
        """A figure is known by its file's name. Its folder decides between the two papers' figures of one name."""
        if not self.copy and (graphic.reference.suffix or ".pdf")[1:] not in export.FORMATS:
            return None
        home = graphic.home()
        uses = []
        for name, slide in SLIDES.items():
            endings = {"": Use(graphic, name)} | (
                {OURS: Use(graphic, name, is_ours=True)} if "ours" in slide.views else {}
            )
            endings |= {f"-{frame}": Use(graphic, name, (frame,)) for frame in FRAMES if "frame" in slide.defaults}
            uses += [use for ending, use in endings.items() if home.stem == Path(name).name + ending]
        in_its_folder = [use for use in uses if use.name.startswith(f"{home.parent.name}/")]
        return uses[0] if len(uses) == 1 else next(iter(in_its_folder), None)

    def paths_of(self, use: Use) -> list[Path]:
        """The files to write. A copy includes the first."""
        home = use.graphic.home()
        if self.copy:
            home = self.copy.with_name(f"{self.copy.stem}-figures") / Path(use.name).with_name(home.name)
            return [home.with_suffix(f".{suffix}") for suffix in dict.fromkeys(["pdf", *self.request.formats])]
        own_format = home.suffix[1:] if home.suffix[1:] in export.FORMATS else SLIDES[use.name].suffix
        return [home.with_suffix(f".{suffix}") for suffix in self.request.formats or [own_format]]

    def edit(self, frame: Frame) -> str:
        """Plans a frame's figures and edits. Returns what the presenter has to know of them."""
        uses = [use for use in self.uses if use.graphic.frame is frame]
        with_a_slide = {use.name for use in self.uses if use.is_ours}
        adds_slide = bool(self.copy and frame.is_a_slide and self.request.our_slides)
        figures = [self.figures[use.name] for use in uses]
        shown = [
            "ours" if use.is_ours else figure.source(adds_slide or use.name in with_a_slide)
            for use, figure in zip(uses, figures, strict=True)
        ]
        sources = dict(zip(figures, shown, strict=True))
        notes = [figure.shows(source) for figure, source in sources.items()]

        corrections, says_the_source = credits.corrections(frame, sources, has_others=bool(self.others))
        stamped = not says_the_source or (bool(corrections) and not self.copy)
        following = {}
        for use, figure, source in zip(uses, figures, shown, strict=True):
            corrections += self.add(use, Target(figure, source, use.frames, stamped, len(uses) * use.is_ours))
            if source in ("paper", "schematic") and "ours" in figure.slide.views and use.name not in with_a_slide:
                following[figure] = use
        self.edits += corrections
        for passage, words in [] if self.copy else corrections:
            notes.append(f"{passage.place}: change “{passage.words.strip()}” to “{words.strip()}”")
        for passage, warning in credits.warnings(frame, sources, has_others=bool(self.others)):
            comment = f"% teachkit: {warning}"
            self.edits += [] if comment in passage.file.text else [(passage.line_start, f"{comment}\n")]
            notes.append(f"{passage.place}: {warning}")
        if adds_slide and following:
            self.add_slide(frame, following)
            notes.append(f"Added after it: “{next(iter(following)).finding}”")
        return "\n  ".join([f"{frame.passages[0].place}: {frame.title}", *notes]) if notes else ""

    def add(self, use: Use, target: Target) -> list[Edit]:
        """Plans a figure's files. Returns the edit that makes the deck include them, if it needs one."""
        graphic = use.graphic
        paths = self.paths_of(use)
        files = dict.fromkeys(paths, use.frames)
        if target.figure.has_frames and self.request.in_frames:
            files |= self.request.files([path.with_stem(Path(use.name).name) for path in paths])
        for path, frames in files.items():
            if not self.copy and not self.request.force:
                refuse_to_hide(replace(graphic, reference=graphic.reference.with_stem(path.stem)), path)
            self.targets[path] = target._replace(frames=frames)

        reference = paths[0].relative_to(self.document.folder) if self.copy else graphic.reference
        if not (self.request.frames and target.figure.has_frames and use.frames == STILL):
            return [(graphic.argument, reference.as_posix())] if self.copy else []
        options = "".join(each.words for each in graphic.command.find(r"\[.*\]"))
        latex = overlays(reference.with_suffix(paths[0].suffix) if reference.suffix else reference, options)
        return [(graphic.command, latex)]

    def add_slide(self, frame: Frame, uses: dict[Figure, Use]) -> None:
        """Our measurement of these figures, on a slide after the frame."""
        references = {}
        for figure, use in uses.items():
            paths = [path.with_stem(Path(use.name).name + OURS) for path in self.paths_of(use)]
            self.targets |= dict.fromkeys(paths, Target(figure, "ours", stamped=False, shares_a_slide=len(uses)))
            references[figure] = paths[0].relative_to(self.document.folder)
        whole = frame.passages[0]
        self.edits.append((whole._replace(start=whole.end), credits.our_slide(frame, references)))

    def copies(self) -> dict[Path, bytes]:
        """The edited deck. An included file that needs an edit gets a copy beside it, which the deck's copy reads."""
        if not self.copy:
            return {}
        main, *_ = self.document.files.values()
        ending = f"-{self.copy.stem}"
        paths: dict[File, Path] = {main: self.copy}
        edits = list(self.edits)
        for name, file in reversed(self.document.inclusions):  # a file comes after the one that includes it
            if any(passage.file is file for passage, _ in edits):
                paths[file] = file.path.with_stem(file.path.stem + ending)
                stem_end = name.start + len(name.code.rstrip().removesuffix(file.path.suffix))
                edits.append((Passage(name.file, stem_end, stem_end), ending))
        shown = [graphic.shown() for graphic in self.document.graphics]
        read = {*self.document.files, *(path.resolve() for path in shown if path)}
        for path in [*paths.values(), *self.targets]:
            if path.resolve() in read:
                raise ValueError(f"--write would replace {path}, which is part of the deck: choose another name")
        return {path: file.edited(edits) for file, path in paths.items()}


def checked_copy(copy: Path, deck: Path) -> Path:
    if copy.suffix != ".tex" or copy.parent.resolve() != deck.parent.resolve() or set(copy.stem) & set("%#\\{}"):
        example = deck.with_name(f"{deck.stem}-ready.tex")
        raise ValueError(f"--write must be a .tex file beside the deck, such as {example}, got {copy}")
    return deck.with_name(copy.name)


def refuse_to_hide(graphic: Graphic, path: Path) -> None:
    """Refuses a new file that LaTeX would prefer to the user's own."""
    shown = graphic.shown()
    candidates = graphic.candidates()
    if shown and export.is_foreign(shown) and path in candidates[: candidates.index(shown)]:
        raise ValueError(f"{path} would hide {shown}, which teachkit did not write: use --write, or pass --force")
