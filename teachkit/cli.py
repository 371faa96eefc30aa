"""The `teachkit` command. Each command imports what it needs, so that --help answers at once."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from teachkit import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
train_app, bench_app = typer.Typer(no_args_is_help=True), typer.Typer()
app.add_typer(train_app, name="train", help="Train a model.")
app.add_typer(bench_app, name="bench", help="Time this machine, and write records. With no command, run them all.")

Data = Annotated[str | None, Option(help="A local file or folder; for SAS, also a Hub data set.")]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N.")]
Changes = Annotated[list[str] | None, Option("--set", help="Change a setting: --set name=value. May be repeated.")]
RunFolder = Annotated[Path | None, Option(help="The run's folder.", show_default="runs/PRESET-SETTINGS")]
Results = Annotated[Path, Option(help="Records go under this folder, by hardware.")]


def print_version(wanted: bool) -> None:
    if wanted:
        print(f"teachkit {__version__}")
        raise typer.Exit


@app.callback()
def teachkit(version: Annotated[bool, Option("--version", callback=print_version, help="Its number.")] = False) -> None:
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
    settings: Changes = None,
    out: RunFolder = None,
    data: Data = None,
    device: Device = "cpu",
) -> None:
    """Train SAB or a baseline. The same command goes on with a run that was stopped."""
    from teachkit.experiments.sab import recipes, report
    from teachkit.experiments.sab.training import train
    from teachkit.experiments.settings import parse_settings

    recipe = recipes.preset(preset, **parse_settings(settings or []))
    out = out or default_folder(preset, settings or [])
    values = train(recipe, out, data, device)["values"]
    print(f"Test, with the weights of step {values['best_step']} of {values['step']}: {report.scores(values['test'])}")
    print(f"Saved in {out}")


@train_app.command("sas")
def train_sas(
    preset: Annotated[
        str | None,
        Argument(help="recall, small, distil, joint or qwen3-paper.", show_default="recall; small with --data"),
    ] = None,
    model: Annotated[str | None, Option(help="A Hub name or a folder.", show_default="the preset's")] = None,
    data: Data = None,
    settings: Changes = None,
    out: RunFolder = None,
    gates: Annotated[str | None, Option(help="Start from these gates.")] = None,
    micro_batch: Annotated[
        int | None, Option(help="Sequences in one forward pass.", show_default="4096 tokens")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Train SAS gates. The same command goes on with a run that was stopped, and runs under `accelerate launch`."""
    from teachkit.experiments.sas import recipes as recipes_sas
    from teachkit.experiments.sas.training import accelerator_for, train
    from teachkit.experiments.settings import parse_settings

    preset = preset or ("small" if data or model not in (None, recipes_sas.RECALL_MODEL) else "recall")
    recipe = recipes_sas.preset(preset, **parse_settings(settings or []) | ({"model": model} if model else {}))
    out = out or default_folder(f"sas-{preset}", [*(settings or []), *([Path(model).name] if model else [])])
    values = train(recipe, out, data, device, gates=gates, micro_batch=micro_batch)["values"]
    first, *_, last = (row["loss"] for row in values["history"])
    summary = f"Validation loss with hard Top-K: {first:.4f} at the start, {last:.4f} after {values['step']} steps"
    accelerator_for(device).print(f"{summary}\nSaved in {out}")


def default_folder(preset: str, settings: list[str]) -> Path:
    return Path("runs") / "-".join([preset, *sorted(settings)]).replace("/", "_")


@app.command("eval")
def evaluate(
    source: Annotated[str, Argument(help="A run's folder, copy-100, smollm2-135m, or a baseline such as quest.")],
    length: Annotated[list[int] | None, Option(help="Test at this delay or length; may be repeated.")] = None,
    size: Annotated[int | None, Option(help="How many examples.")] = None,
    data: Data = None,
    device: Device = "cpu",
    measure: Annotated[
        str | None, Option(help="SAS: loss, needles, coverage or generation.", show_default="loss")
    ] = None,
    top_k: Annotated[list[int] | None, Option(help="SAS: test at this budget; may be repeated.")] = None,
    model: Annotated[str | None, Option(help="SAS: the backbone.", show_default="the one that the gates name")] = None,
    block_size: Annotated[int | None, Option(help="SAS: a baseline's block size.")] = None,
    precision: Annotated[str | None, Option(help="SAS: float32 or bfloat16.", show_default="float32")] = None,
    cap: Annotated[int | None, Option(help="SAS: the most tokens to generate.", show_default="96")] = None,
) -> None:
    """Test a trained model on held-out data. SAS is tested with hard Top-K, beside the dense model."""
    from teachkit.experiments.sab import evaluation as evaluate_sab
    from teachkit.experiments.sab import report
    from teachkit.experiments.sas import evaluation as evaluate_sas
    from teachkit.experiments.sas import report as report_sas

    options = {
        "measure": measure,
        "top_k": top_k,
        "model": model,
        "block_size": block_size,
        "precision": precision,
        "cap": cap,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    is_sas = evaluate_sas.is_sas(source)
    if given and not is_sas:
        raise ValueError(f"--{next(iter(given)).replace('_', '-')} is for SAS, and {source} holds no gates")
    for each in length or [None]:  # type: ignore[list-item]
        if is_sas:
            results = evaluate_sas.evaluate(source, data, length=each, size=size, device=device, **given)
            table = report_sas.MEASURES[measure or "loss"](results)
            print(f"length {each}\n{table}" if length else table)
        else:
            scores = report.scores(evaluate_sab.evaluate(source, each, data, size, device))
            print(f"length {each}: {scores}" if length else scores)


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
    from teachkit.experiments import records, registry

    if name is None:
        print("\n".join(f"{name:16} {study.title}" for name, study in registry.STUDIES.items()))
    elif shipped:
        print(registry.table(records.load(name)))
    else:
        show(registry.reproduce(name, results, data, device, jobs))


@bench_app.callback(invoke_without_command=True)
def bench(context: typer.Context, results: Results = Path("results"), device: Device = "cpu") -> None:
    if context.invoked_subcommand is None:
        bench_decode(results=results, device=device)
        bench_attention(results=results, device=device)
        bench_generate(results=results, device=device)
        bench_sab(results, device)
    elif (results, device) != (Path("results"), "cpu"):
        raise ValueError(
            f"give the options after the command: teachkit bench {context.invoked_subcommand} --device ..."
        )


@bench_app.command("sab")
def bench_sab(results: Results = Path("results"), device: Device = "cpu") -> None:
    """SAB's fused path against plain autograd and nn.LSTM, forward and backward."""
    from teachkit.experiments import records
    from teachkit.experiments.bench.sab import bench_sab

    show(records.file(bench_sab(device), results))


@bench_app.command("decode")
def bench_decode(
    longest: Annotated[int, Option(help="The longest context. Each token takes 8 KB.")] = 512 * 1024,
    results: Results = Path("results"),
    device: Device = "cpu",
) -> None:
    """One layer's decode step: dense, a plain PyTorch gather, and SAS's kernels."""
    from teachkit.experiments import records
    from teachkit.experiments.bench.decode import in_full

    show(records.file(in_full(longest, device), results))


@bench_app.command("attention")
def bench_attention(
    context: Annotated[int | None, Option(show_default="8192, or 32768 on a GPU")] = None,
    results: Results = Path("results"),
    device: Device = "cpu",
) -> None:
    """One layer's attention in training, forward and backward: dense against SAS's kernels."""
    from teachkit.experiments import records
    from teachkit.experiments.bench.attention import bench_attention

    show(records.file(bench_attention(context, device), results))


@bench_app.command("generate")
def bench_generate(
    context: Annotated[list[int] | None, Option(help="May be repeated.")] = None,
    results: Results = Path("results"),
    device: Device = "cpu",
) -> None:
    """A whole model's time for each token, dense against sparse."""
    from teachkit.experiments import records
    from teachkit.experiments.bench.generate import bench_generate

    show(records.file(bench_generate(context, device), results))


@app.command()
def figures(
    names: Annotated[list[str] | None, Argument(help="Figures such as sas/fig5a-mass, or sab, sas or all.")] = None,
    deck: Annotated[Path | None, Option(help="Write the figures that this .tex file includes, beside it.")] = None,
    settings: Changes = None,
    formats: Annotated[list[str] | None, Option("--format", help="pdf, svg, png or html; may be repeated.")] = None,
    out: Annotated[Path | None, Option(show_default="figures")] = None,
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


@app.command()
def site(out: Annotated[Path, Option(help="A new folder, or one that holds an earlier site.")] = Path("site")) -> None:
    """Run the lessons, and write them as HTML that works offline."""
    from teachkit import site

    print(f"Open {site.write(out)}")


@app.command()
def doctor() -> None:
    """Check the installation, and compare each kernel with its reference on this machine."""
    from teachkit import doctor

    if not doctor.report():
        raise typer.Exit(1)


def show(path: Path) -> None:
    from teachkit.experiments import records, registry

    print(f"{registry.table(records.load(path))}\n\nSaved in {path}")


def main() -> None:
    try:
        app()
    except (ValueError, ArithmeticError, OSError, ModuleNotFoundError) as error:
        sys.exit(f"teachkit: {error}")
