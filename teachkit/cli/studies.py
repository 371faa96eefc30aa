"""The commands that make and compare records: `reproduce`, `bench` and `compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from teachkit.cli.options import Data, Device, Results, path_option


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


def bench(
    name: Annotated[str | None, Argument(help="decode, attention, sab or generate.", show_default="all four")] = None,
    longest: Annotated[int | None, Option(help="decode: the longest context. Each token takes 8 KB.")] = None,
    context: Annotated[list[int] | None, Option(help="attention, or generate, for which it may be repeated.")] = None,
    model: Annotated[str | None, Option(help="generate: a Hub name or folder.", show_default="random weights")] = None,
    results: Results = Path("results"),
    device: Device = "cpu",
) -> None:
    """Time this machine, dense against sparse and SAB's kernels against plain autograd, and write records."""
    from teachkit import checks
    from teachkit.experiments import records
    from teachkit.experiments.bench import attention, decode, generate, sab

    if longest is not None and name != "decode":
        raise ValueError("--longest is for teachkit bench decode")
    if context and name not in ("attention", "generate"):
        raise ValueError("--context is for teachkit bench attention or generate")
    if model and name != "generate":
        raise ValueError("--model is for teachkit bench generate")
    longest = decode.LONGEST if longest is None else longest
    measures = {  # `generate` is last, since on a GPU it spends minutes compiling
        "decode": lambda: decode.bench_decode(longest, device=device, results=results),
        "attention": lambda: attention.bench_attention(context[-1] if context else None, device, results=results),
        "sab": lambda: sab.bench_sab(device, results=results),
        "generate": lambda: generate.bench_generate(context, device, results, model),
    }
    for each in [name] if name else measures:
        checks.one_of(measures, name=each)
        show(records.file(measures[each](), results))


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


def show(path: Path) -> None:
    from teachkit.experiments import records, registry

    print(f"{registry.table(records.load(path))}\n\nSaved in {path}")
