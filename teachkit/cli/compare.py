"""`teachkit compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from teachkit.cli.options import path_option


def compare(
    runs: Annotated[list[Path], Argument(help="The folders of runs of one paper, such as runs/*.")],
    metric: Annotated[str | None, Option(help="Such as loss or accuracy.", show_default="the task's")] = None,
    plot: Annotated[Path, path_option("The plot's file: .html, .png, .pdf or .svg.")] = Path("comparison.html"),
) -> None:
    """Put saved runs in one table and one plot, grouped by the settings that differ."""
    from teachkit.experiments.compare import compare

    comparison = compare(runs, metric)
    print(comparison)

    from teachkit.plots.compare import save  # only now, so that a machine without plotly still gets the table

    save(comparison, plot)
    print(f"\nSaved the plot in {plot}")
