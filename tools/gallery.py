"""Writes figures/README.md: each slide figure with its source and a caption to use."""

import re
from pathlib import Path

from teachkit.figures.build import SHIPPED
from teachkit.figures.catalogue import SLIDES
from teachkit.figures.slide import Slide

INTRODUCTION = (
    "# Slide figures\n\n"
    "`make figures` writes these from the shipped records. [Slide figures](../docs/figures.md) has the options. "
    "None is an author's original, so replace a slide's \"Original Fig.\" line with the caption here."
)


def entry(name: str, slide: Slide) -> str:
    (stamp,) = slide.draw(SHIPPED).select_annotations({"name": "stamp"})
    source = re.sub("</?b>", "", stamp.text.replace("<br>", " "))
    return f"## {name}\n\n![{name}]({name}.png)\n\n- Source: {source}\n- Caption: {slide.caption}"


if __name__ == "__main__":
    parts = [INTRODUCTION, *(entry(name, slide) for name, slide in SLIDES.items())]
    Path("figures/README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
