"""A LaTeX deck: where its slide figures are written, and the edits that make its words true of them."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from teachkit.figures import credits
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.figure import Target, figures_of
from teachkit.figures.latex import Document, Frame, Graphic
from teachkit.figures.request import FRAMES, STILL, Request, overlays
from teachkit.figures.tex import Edit, File, Passage
from teachkit.plots import export

OURS = "-ours"  # ends the file name of our measurement, on a slide of its own
SHOWN = {"paper": "the paper's numbers", "ours": "our measurement", "schematic": "a schematic", "both": "both sources"}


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
        self.copy = request.copy and self.checked_copy(request.copy.expanduser())
        self.targets: dict[Path, Target] = {}
        self.edits: list[Edit] = []
        self.report: list[str] = []  # a paragraph for each slide
        for command in dict.fromkeys(self.document.unresolved):
            print(f"Could not follow, and left as it is: {command}")

        uses = [(graphic, self.use_of(graphic)) for graphic in self.document.graphics]
        self.uses = [use for _, use in uses if use]
        self.others = list(dict.fromkeys(graphic.reference for graphic, use in uses if not use))
        for reference in self.others:
            print(f"Not one of teachkit's figures, and left as it is: {reference}")
        if not self.uses:
            raise ValueError(f"{path} includes none of teachkit's figures: `teachkit figures` lists them")
        if request.in_frames and not any(SLIDES[use.name].has_frames for use in self.uses):
            raise ValueError(f"{path} includes no figure that has frames: `teachkit figures` lists those that have")
        self.figures = figures_of([use.name for use in self.uses], request)
        if request.remeasures:
            request.check([path for use in self.uses for path in self.paths_of(use)])
        for frame in self.document.frames:
            self.edit(frame)

    def checked_copy(self, copy: Path) -> Path:
        folder = self.document.folder
        if copy.suffix != ".tex" or copy.parent.resolve() != folder.resolve() or set(copy.stem) & set("%#\\{}"):
            example = folder / f"{self.document.path.stem}-ready.tex"
            raise ValueError(f"--write must be a .tex file beside the deck, such as {example}, got {copy}")
        return folder / copy.name

    def use_of(self, graphic: Graphic) -> Use | None:
        """A figure is known by its file's name. A number at the end is that of a frame."""
        home = home_of(graphic)
        if not self.copy and (graphic.reference.suffix or ".pdf")[1:] not in export.FORMATS:
            return None
        if name := slide_name(home.parent, home.stem):
            return Use(graphic, name)
        stem, _, ending = home.stem.rpartition("-")
        name = slide_name(home.parent, stem)
        if name and f"-{ending}" == OURS and "ours" in SLIDES[name].sources:
            return Use(graphic, name, is_ours=True)
        has_frame = name and SLIDES[name].has_frames and ending in map(str, FRAMES)
        return Use(graphic, name, (int(ending),)) if name and has_frame else None

    def paths_of(self, use: Use) -> list[Path]:
        """The files to write. A copy includes the first."""
        home = home_of(use.graphic)
        if self.copy:
            home = self.copy.with_name(f"{self.copy.stem}-figures") / use.name.partition("/")[0] / home.name
            return [home.with_suffix(f".{suffix}") for suffix in dict.fromkeys(["pdf", *self.request.formats])]
        own_format = home.suffix[1:] if home.suffix[1:] in export.FORMATS else SLIDES[use.name].suffix
        return [home.with_suffix(f".{suffix}") for suffix in self.request.formats or [own_format]]

    def edit(self, frame: Frame) -> None:
        uses = [use for use in self.uses if use.graphic.frame is frame]
        figures = list(dict.fromkeys(self.figures[use.name] for use in uses))
        with_a_slide = {use.name for use in self.uses if use.is_ours}
        adds_slide = bool(self.copy and frame.number and self.request.our_slides)
        sources = {each: each.source(adds_slide or each.name in with_a_slide) for each in figures}
        is_our_slide = bool(uses) and all(use.is_ours for use in uses)
        if is_our_slide:
            sources = dict.fromkeys(figures, "ours")
        corrections, says_the_source = credits.corrections(frame, sources, has_others=bool(self.others))
        stamped = not says_the_source or (bool(corrections) and not self.copy)

        notes = []
        for figure, source in sources.items():
            notes.append(f"{figure.name} shows {SHOWN[source]}.")
            if source != "paper" and figure.doubt and not is_our_slide:
                notes.append(f"Our measurement does not bear out the slide's words. {figure.doubt}")
        for use in uses:
            figure = self.figures[use.name]
            source = "ours" if use.is_ours else sources[figure]
            notes += self.add(use, Target(figure, source, use.frames, stamped, len(uses) * is_our_slide))
        self.edits += corrections
        if not self.copy:
            notes += [
                f"{each.place}: change “{each.words.strip()}” to “{words.strip()}”" for each, words in corrections
            ]
        for passage, reason in credits.warnings(frame, sources, has_others=bool(self.others)):
            words = " ".join(passage.words.split())
            comment = f'% teachkit: check "{words}", which {reason}.'
            self.edits += [] if comment in passage.file.text else [(passage.line_start, f"{comment}\n")]
            notes.append(f"{passage.place}: check “{words}”, which {reason}.")
        left_out = {
            each for each in figures if sources[each] in ("paper", "schematic") and "ours" in each.slide.sources
        }
        following = {
            use.name: use for use in uses if self.figures[use.name] in left_out and use.name not in with_a_slide
        }
        if adds_slide and following:
            notes.append(f"Added after it: “{self.add_slide(frame, list(following.values()))}”")
        if notes:
            self.report.append("\n  ".join([self.heading(frame), *notes]))

    def add(self, use: Use, target: Target) -> list[str]:
        """Plans a figure's files, and makes the copy include them. Returns any advice on its frames."""
        graphic = use.graphic
        paths = self.paths_of(use)
        files = dict.fromkeys(paths, use.frames)
        if target.figure.slide.has_frames:
            files |= self.request.framed_files([path.with_stem(use.name.partition("/")[2]) for path in paths])
        for path, frames in files.items():
            if not self.copy and not self.request.force:
                refuse_to_hide(replace(graphic, reference=graphic.reference.with_stem(path.stem)), path)
            self.targets[path] = target._replace(frames=frames)

        reference = paths[0].relative_to(self.document.folder) if self.copy else graphic.reference
        if not (self.request.frames and target.figure.slide.has_frames and use.frames == STILL):
            self.edits.append((graphic.argument, reference.as_posix()))
            return []
        options = "".join(each.words for each in graphic.command.find(r"\[.*\]"))
        latex = overlays(reference.with_suffix(paths[0].suffix) if reference.suffix else reference, options)
        self.edits.append((graphic.command, latex))
        return [] if self.copy else [f"{graphic.command.place}: to show the frames in turn, use\n{latex}"]

    def add_slide(self, frame: Frame, uses: list[Use]) -> str:
        """Our measurement of these figures, on a slide after the frame. Returns its title."""
        figures = [self.figures[use.name] for use in uses]
        references = []
        for use, figure in zip(uses, figures, strict=True):
            paths = [path.with_stem(use.name.partition("/")[2] + OURS) for path in self.paths_of(use)]
            self.targets |= dict.fromkeys(paths, Target(figure, "ours", stamped=False, shares_a_slide=len(uses)))
            references.append(paths[0].relative_to(self.document.folder))
        whole = frame.passages[0]
        self.edits.append((whole._replace(start=whole.end), credits.our_slide(frame, figures, references)))
        return figures[0].measured()[0]

    def heading(self, frame: Frame) -> str:
        if frame.number is None:
            return "Outside any slide"
        slide = "Slide" if self.document.has_automatic_frames else f"Slide {frame.number}"
        return f"{slide}, “{frame.title}”" if frame.title else slide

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


def home_of(graphic: Graphic) -> Path:
    """The file that the deck shows now. A new file with a bare name goes to the first folder of `\\graphicspath`."""
    deck_folder, *other_folders = graphic.folders
    is_bare = graphic.reference.parent == Path()
    folder = other_folders[0] if other_folders and is_bare else deck_folder
    return graphic.shown() or folder / graphic.reference


def slide_name(folder: Path, stem: str) -> str | None:
    """The slide figure that a file is named after. Its folder decides between the two papers' figures of one name."""
    alike = [name for name in SLIDES if name.endswith(f"/{stem}")]
    name = alike[0] if len(alike) == 1 else f"{folder.name}/{stem}"
    return name if name in SLIDES else None


def refuse_to_hide(graphic: Graphic, path: Path) -> None:
    """Refuses a new file that LaTeX would prefer to the user's own."""
    shown = graphic.shown()
    candidates = graphic.candidates()
    if shown and export.is_foreign(shown) and path in candidates[: candidates.index(shown)]:
        raise ValueError(f"{path} would hide {shown}, which teachkit did not write: use --write, or pass --force")
