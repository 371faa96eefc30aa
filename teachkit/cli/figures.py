"""The command that writes slide figures."""

import os
from functools import cache, partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from teachkit.cli.options import Changes, Data, Results, path_option


def figures(
    names: Annotated[list[str] | None, Argument(help="Figures such as sas/fig5a-mass, or sab, sas or all.")] = None,
    deck: Annotated[Path | None, path_option("Write the figures that this .tex file includes.")] = None,
    write: Annotated[Path | None, path_option("With --deck: write an edited copy that is ready to present.")] = None,
    our_slides: Annotated[bool, Option(help="Give each of our measurements a slide of its own in the copy.")] = True,
    sources: Annotated[
        list[str] | None,
        Option("--source", help="paper, ours, schematic or both; FIGURE=ours for one figure. May be repeated."),
    ] = None,
    stamp: Annotated[bool, Option(help="Say in the figure where its numbers come from.")] = True,
    runs: Annotated[
        list[Path] | None, Option("--run", help="Draw from this SAB run, saved model or record; may be repeated.")
    ] = None,
    settings: Changes = None,
    size: Annotated[str | None, Option(help="Width and height, such as 12x6cm or 1920x1080px.")] = None,
    background: Annotated[
        str, Option(help="light, dark, transparent (for a light slide) or transparent-dark (for a dark one).")
    ] = "light",
    font: Annotated[str | None, Option(help="An installed font family.", show_default="Helvetica")] = None,
    font_size: Annotated[float | None, Option(help="Of the labels, in points.", show_default="8")] = None,
    frames: Annotated[bool, Option("--frames", help="Write numbered frames for Beamer overlays.")] = False,
    animation: Annotated[bool, Option("--animation", help="Write the frames as a GIF.")] = False,
    formats: Annotated[list[str] | None, Option("--format", help="pdf, svg, png or html; may be repeated.")] = None,
    out: Annotated[Path | None, path_option("Where to write them.", show_default="figures")] = None,
    remeasure: Annotated[bool, Option("--remeasure", help="Make the records again on this machine first.")] = False,
    force: Annotated[bool, Option("--force", help="Replace files that this command did not write.")] = False,
    results: Results = Path("results"),
    data: Data = None,
) -> None:
    """Write slide figures. With no names and no deck, list them."""
    from teachkit.experiments.settings import parse_settings
    from teachkit.figures import build, catalogue
    from teachkit.figures.data import remeasure as measure_again
    from teachkit.figures.request import Request
    from teachkit.figures.style import Style

    if not names and not deck and not write:
        print(catalogue.listing())
        return
    request = Request(
        settings=parse_settings(settings or []),
        formats=formats or [],
        sources={name or "all": source for name, _, source in (each.rpartition("=") for each in sources or [])},
        style=Style(size, background, font, font_size, stamp),
        runs=runs or [],
        frames=frames,
        animation=animation,
        remeasure=cache(partial(measure_again, results=results, data=data)) if remeasure else None,
        force=force,
        copy=write,
        our_slides=our_slides,
    )
    files, report = build.build(names or [], deck, out, request)
    folder = os.path.commonpath([path.absolute().parent if deck else path.parent for path in files])
    wrote = f"Wrote {files[0]}" if len(files) == 1 else f"Wrote {len(files)} files under {folder or '.'}"
    print(f"{wrote}, and {write}" if write else wrote, *report, sep="\n\n")
