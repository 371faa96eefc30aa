"""The commands for the course itself: its lessons and site, and a check of the installation."""

from pathlib import Path
from typing import Annotated

import typer

from teachkit.cli.options import path_option


def lab(
    context: typer.Context,
    folder: Annotated[
        Path | None, path_option("Copy the lessons here; a clone uses its own.", show_default="teachkit-lessons")
    ] = None,
) -> None:
    """Open the lessons in JupyterLab. Other options, such as --port, go to JupyterLab."""
    from teachkit import lab

    lab.launch(lab.prepare(folder), context.args)


def site(out: Annotated[Path, path_option("A new folder, or one that holds an earlier site.")] = Path("site")) -> None:
    """Run the lessons, and write them as a static site whose controls work offline."""
    from teachkit import site

    print(f"Open {site.write(out)}")


def doctor() -> None:
    """Check the installation, and compare each kernel with its reference on this machine."""
    from teachkit import doctor

    if not doctor.report():
        raise typer.Exit(1)
