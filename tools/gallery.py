"""Writes figures/README.md: each slide figure with the source line to put under it. Also writes its animations."""

from pathlib import Path

from teachkit.figures.build import build
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.deck import Outcome
from teachkit.figures.request import Request
from teachkit.figures.slide import Slide

INTRODUCTION = (
    "# Slide figures\n\n"
    "`make figures` writes these from the shipped records. [Slide figures](../docs/figures.md) has the options. "
    "None is an author's original, so replace a slide's \"Original Fig.\" line with the source line here."
)


def entry(name: str, slide: Slide) -> str:
    outcome = Outcome(name, slide.sources[0], slide.our_data(), slide.draw())
    facts = [f"Source line: {outcome.credit}", f"`--source`: {', '.join(slide.sources)}", outcome.verdict]
    if slide.has_frames:
        facts.append(f"Also as four frames, and as [an animation]({name}.gif).")
    return f"## {name}\n\n![{name}]({name}.png)\n\n" + "\n".join(f"- {fact}" for fact in facts if fact)


if __name__ == "__main__":
    build(["all"], request=Request(animation=True))
    parts = [INTRODUCTION, *(entry(name, slide) for name, slide in SLIDES.items())]
    Path("figures/README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
