"""Writes figures/: every slide figure, our measurement beside each that shows something else, and a gallery."""

from pathlib import Path

from teachkit.figures.build import write
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.deck import OURS
from teachkit.figures.figure import Target, figures_of
from teachkit.figures.request import FRAMES, Request

FOLDER = Path("figures")
INTRODUCTION = (
    "# Slide figures\n\n"
    "`make figures` writes these from the shipped records. None is an author's original. "
    "[Slide figures](../docs/figures.md) has the options, and says how to put them into a deck."
)

if __name__ == "__main__":
    request = Request()
    targets: dict[Path, Target] = {}
    parts = [INTRODUCTION]
    for name, figure in figures_of(list(SLIDES), request).items():
        default = Target(figure, figure.source())
        targets |= {FOLDER / f"{name}.{suffix}": default for suffix in ("pdf", "png")}
        parts += [f"## {name}", f"![{name}]({name}.png)"]
        if figure.has_frames:
            targets[FOLDER / f"{name}.gif"] = default._replace(frames=FRAMES)
            parts.append(f"Also as four frames, and as [an animation]({name}.gif).")
        if default.source != "ours" and "ours" in figure.slide.sources and figure.slide.slot:
            targets[FOLDER / f"{name}{OURS}.png"] = Target(figure, "ours", shares_a_slide=1)
            parts += [f"With `--source ours`: {figure.finding}.", f"![{name}, ours]({name}{OURS}.png)"]
    write(targets, request)
    (FOLDER / "README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
