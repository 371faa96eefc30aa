"""The commands that make records: `reproduce` and `bench`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from teachkit.cli.options import Data, Device, Results

bench_app = typer.Typer()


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
        width = max(map(len, registry.STUDIES))
        for each, study in registry.STUDIES.items():
            print(f"{each:{width}}  {study.title}")
    elif shipped:
        print(registry.table(records.load(name)))
    else:
        show(registry.reproduce(name, results, data, device, jobs))


@bench_app.callback(invoke_without_command=True)
def bench(context: typer.Context, results: Results = Path("results"), device: Device = "cpu") -> None:
    if context.invoked_subcommand is None:
        bench_decode(results=results, device=device)
        bench_attention(results=results, device=device)
        bench_sab(results, device)
        bench_generate(results=results, device=device)  # last, since on a GPU it spends minutes compiling
    elif (results, device) != (Path("results"), "cpu"):
        raise ValueError(
            f"give the options after the command: teachkit bench {context.invoked_subcommand} --device ..."
        )


@bench_app.command("sab")
def bench_sab(results: Results = Path("results"), device: Device = "cpu") -> None:
    """SAB's fused path against plain autograd and nn.LSTM, forward and backward."""
    from teachkit.experiments import records
    from teachkit.experiments.bench.sab import bench_sab

    show(records.file(bench_sab(device, results=results), results))


@bench_app.command("decode")
def bench_decode(
    longest: Annotated[int, Option(help="The longest context. Each token takes 8 KB.")] = 512 * 1024,
    results: Results = Path("results"),
    device: Device = "cpu",
) -> None:
    """One layer's decode step: dense, a plain PyTorch gather, and SAS's kernels."""
    from teachkit.experiments import records
    from teachkit.experiments.bench.decode import in_full

    show(records.file(in_full(longest, device, results), results))


@bench_app.command("attention")
def bench_attention(
    context: Annotated[int | None, Option(show_default="8192, or 32768 on a GPU")] = None,
    results: Results = Path("results"),
    device: Device = "cpu",
) -> None:
    """One layer's attention in training, forward and backward: dense against SAS's kernels."""
    from teachkit.experiments import records
    from teachkit.experiments.bench.attention import bench_attention

    show(records.file(bench_attention(context, device, results=results), results))


@bench_app.command("generate")
def bench_generate(
    context: Annotated[list[int] | None, Option(help="May be repeated.")] = None,
    model: Annotated[str | None, Option(help="A Hub name or a folder.", show_default="random weights")] = None,
    results: Results = Path("results"),
    device: Device = "cpu",
) -> None:
    """A whole model's time for each token, dense against sparse."""
    from teachkit.experiments import records
    from teachkit.experiments.bench.generate import bench_generate

    show(records.file(bench_generate(context, device, results, model), results))


def show(path: Path) -> None:
    from teachkit.experiments import records, registry

    print(f"{registry.table(records.load(path))}\n\nSaved in {path}")
