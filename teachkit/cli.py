"""The `teachkit` command. Each command imports what it needs, so that --help answers at once."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
train_app, bench_app = typer.Typer(no_args_is_help=True), typer.Typer(no_args_is_help=True)
app.add_typer(train_app, name="train", help="Train a model.")
app.add_typer(bench_app, name="bench", help="Time this machine, and write a record.")

Data = Annotated[Path | None, Option(help="A local file or folder, in place of the download.")]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N.")]
Results = Annotated[Path, Option(help="Records go under this folder, by hardware.")]


@app.callback()
def teachkit() -> None:
    """A course on two papers that learn what to look back at: SAB and SAS."""


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    folder: Annotated[
        Path | None, Option(help="Copy the lessons here; a clone uses its own.", show_default="teachkit-lessons")
    ] = None,
) -> None:
    """Open the lessons in JupyterLab. Other options, such as --port, go to JupyterLab."""
    from teachkit import lab

    lab.launch(lab.prepare(folder), context.args)


@train_app.command("sab")
def train_sab(
    preset: Annotated[str, Argument(help="copying, adding, text, ptb, pmnist, copying-paper, ...")] = "copying",
    settings: Annotated[
        list[str] | None, Option("--set", help="Change the recipe: --set k_top=3 --set model=lstm.")
    ] = None,
    out: Annotated[Path | None, Option(help="The run's folder.", show_default="runs/PRESET-SETTINGS")] = None,
    data: Data = None,
    device: Device = "cpu",
) -> None:
    """Train SAB or a baseline. The same command goes on with a run that was stopped."""
    from teachkit.experiments import recipes, report
    from teachkit.experiments.train_sab import train

    recipe = recipes.preset(preset, **recipes.parse_settings(settings or []))
    out = out or Path("runs") / "-".join([preset, *sorted(settings or [])])
    values = train(recipe, out, data, device)["values"]
    print(f"Test, with the weights of step {values['best_step']} of {values['step']}: {report.scores(values['test'])}")
    print(f"Saved in {out}")


@app.command("eval")
def evaluate(
    source: Annotated[str, Argument(help="A finished run's folder, or copy-100.")],
    length: Annotated[list[int] | None, Option(help="Test at this delay or length; may be repeated.")] = None,
    size: Annotated[int | None, Option(help="How many examples.", show_default="1024, or the whole test split")] = None,
    data: Data = None,
    device: Device = "cpu",
) -> None:
    """Test a trained model on held-out data."""
    from teachkit.experiments import report
    from teachkit.experiments.evaluate_sab import evaluate

    for each in length or [None]:  # type: ignore[list-item]
        print(f"length {each}: " * (each is not None) + report.scores(evaluate(source, each, data, size, device)))


@app.command()
def reproduce(
    name: Annotated[str | None, Argument(help="Leave out to list the studies.")] = None,
    shipped: Annotated[bool, Option("--shipped", help="Print the shipped record, and run nothing.")] = False,
    jobs: Annotated[int, Option(help="How many runs to train side by side.")] = 1,
    results: Results = Path("results"),
    data: Data = None,
    device: Device = "cpu",
) -> None:
    """Run a study again, and print it beside the paper's numbers. A stopped study goes on where it was."""
    from teachkit.experiments import records, report
    from teachkit.experiments.reproduce import reproduce
    from teachkit.experiments.studies import STUDIES

    if name is None:
        print("\n".join(f"{name:10} {study.title} ({len(study.runs)} runs)" for name, study in STUDIES.items()))
    elif shipped:
        print(report.table(records.load(name)))
    else:
        show(reproduce(name, results, data, device, jobs))


@bench_app.command("sab")
def bench_sab(results: Results = Path("results"), device: Device = "cpu") -> None:
    """SAB's fused path against plain autograd and nn.LSTM, forward and backward."""
    from teachkit.experiments import records
    from teachkit.experiments.bench_sab import bench_sab

    show(records.file(bench_sab(device), results))


@bench_app.command("decode")
def bench_decode(
    longest: Annotated[int, Option(help="The longest context. Each token takes 8 KB.")] = 128 * 1024,
    results: Results = Path("results"),
) -> None:
    """One layer's decode step on the CPU, dense against sparse."""
    from teachkit.experiments import records
    from teachkit.experiments.bench_decode import bench_decode

    show(records.file(bench_decode(longest, seconds=0.5), results))


def show(path: Path) -> None:
    from teachkit.experiments import records, report

    print(f"{report.table(records.load(path))}\n\nSaved in {path}")


def main() -> None:
    try:
        app()
    except (ValueError, ArithmeticError, OSError) as error:
        sys.exit(f"teachkit: {error}")
