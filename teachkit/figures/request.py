"""What a presenter asks of `teachkit figures`, besides which figures, and the files that one figure then has."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from teachkit import checks
from teachkit.experiments.records import Load
from teachkit.figures.catalogue import SOURCES
from teachkit.figures.style import Style
from teachkit.plots import export

FRAMES = (1, 2, 3, 4)  # of a figure that has frames
STILL = ()


@dataclass(frozen=True)
class Request:
    settings: dict[str, Any] = field(default_factory=dict)
    formats: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # by a figure's name, or under "all"
    style: Style = field(default_factory=Style)
    runs: list[Path] = field(default_factory=list)
    frames: bool = False
    animation: bool = False
    remeasure: Load | None = None  # makes a record anew
    force: bool = False
    copy: Path | None = None  # where to write an edited copy of the deck
    our_slides: bool = True  # whether the copy gets a slide for each of our measurements

    def __post_init__(self) -> None:
        for each in self.formats:
            checks.one_of(export.FORMATS, format=each)
        for source in self.sources.values():
            checks.one_of(SOURCES, source=source)
        if self.runs and self.remeasure:
            raise ValueError("--run and --remeasure each choose the data: give one of them")

    @property
    def in_frames(self) -> bool:
        return self.frames or self.animation

    def files(self, stills: list[Path]) -> dict[Path, tuple[int, ...]]:
        """A figure's files, or its numbered files and its animation, with the frames that each one shows."""
        files: dict[Path, tuple[int, ...]] = {}
        if self.frames:
            files |= {numbered(path, frame): (frame,) for path in stills for frame in FRAMES}
        if self.animation:
            files[stills[0].with_suffix(".gif")] = FRAMES
        return files or dict.fromkeys(stills, STILL)

    def advice(self, stills: list[Path]) -> list[str]:
        """For the first of a figure's files that LaTeX can read."""
        readable = [path for path in stills if self.frames and path.suffix in (".pdf", ".png")]
        return [f"To show the frames of {path.stem} in a Beamer frame:\n{overlays(path)}" for path in readable[:1]]

    def check(self, paths: list[Path]) -> None:
        """Refuses what cannot be written, before any time goes into measuring or drawing."""
        export.check(paths, self.force, remedy="pass --force")
        if any(path.suffix in export.IMAGE_SUFFIXES for path in paths):
            self.style.require_font()


def numbered(still: Path, frame: int) -> Path:
    return still.with_stem(f"{still.stem}-{frame}")


def overlays(still: Path, options: str = r"[width=\linewidth,height=0.85\textheight,keepaspectratio]") -> str:
    """The LaTeX that shows a figure's frames in turn. The comment signs keep spaces from shifting them."""
    lines = []
    for frame in FRAMES:
        shown_on = f"{frame}-|handout:1" if frame == FRAMES[-1] else f"{frame}|handout:0"
        lines.append(rf"\includegraphics<{shown_on}>{options}{{{numbered(still, frame).as_posix()}}}")
    return "%\n".join(lines)
