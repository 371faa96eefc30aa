"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option


def expand_home(path: Path | None) -> Path | None:
    """A shell leaves the ~ in --out=~/x as it is."""
    return path and Path(path).expanduser()


def path_option(description: str, **options: Any) -> Any:
    return Option(help=description, callback=expand_home, **options)


Data = Annotated[str | None, Option(help="A file, a folder, or a Hub data set (owner/name).")]
Column = Annotated[str | None, Option(help="The column of a table that holds the text.", show_default="text")]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N.")]
Changes = Annotated[list[str] | None, Option("--set", help="Change a setting: --set name=value. May be repeated.")]
RunFolder = Annotated[Path | None, path_option("The run's folder.", show_default="runs/PRESET-SETTINGS")]
Results = Annotated[Path, path_option("Records go under this folder, by hardware.")]
