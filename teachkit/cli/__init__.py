"""The `teachkit` command. Each command imports what it needs, so that --help answers at once."""

import sys
from typing import Annotated

import typer

from teachkit import __version__
from teachkit.cli import course, evaluation, figures, studies, training

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(course.lab)
app.command("eval")(evaluation.evaluate)
app.command()(studies.compare)
app.command()(studies.reproduce)
app.command()(studies.bench)
app.command()(figures.figures)
app.command()(course.site)
app.command()(course.doctor)
app.add_typer(training.train_app, name="train", help="Train a model.")


def print_version(wanted: bool) -> None:
    if wanted:
        print(f"teachkit {__version__}")
        raise typer.Exit


@app.callback()
def teachkit(
    version: Annotated[bool, typer.Option("--version", callback=print_version, help="Print the release.")] = False,
) -> None:
    """A course on two papers that learn what to look back at: SAB and SAS."""


def main() -> None:
    try:
        app()
    except (ValueError, ArithmeticError, OSError, ModuleNotFoundError) as error:
        sys.exit(f"teachkit: {error}")
