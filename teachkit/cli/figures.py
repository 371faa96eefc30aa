"""The command that writes slide figures."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from teachkit.cli.options import Changes, Data, Results, path_option


def figures(
    names: Annotated[list[str] | None, Argument(help="Figures such as sas/fig5a-mass, or sab, sas or all.")] = None,
    deck: Annotated[Path | None, path_option("Write the figures that this .tex file includes.")] = None,
    settings: Changes = None,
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

    if not names and not deck:
        print(catalogue.listing())
        return
    source = build.remeasured(results, data) if remeasure else build.SHIPPED
    written = build.build(names or [], deck, parse_settings(settings or []), formats, out, source, force)
    folder = os.path.commonpath([path.parent for path in written])
    print(f"Wrote {written[0]}" if len(written) == 1 else f"Wrote {len(written)} files under {folder}")
