"""`teachkit eval`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from teachkit.cli.options import Column, Data, Device, path_option


def evaluate(
    source: Annotated[str, Argument(help="A run's folder, copy-100, smollm2-135m, or a baseline such as quest.")],
    length: Annotated[list[int] | None, Option(help="Test at this delay or length; may be repeated.")] = None,
    size: Annotated[int | None, Option(help="How many test sequences.")] = None,
    data: Data = None,
    column: Column = None,
    device: Device = "cpu",
    measure: Annotated[
        str | None,
        Option(
            help="SAS: tradeoff, loss, needles, lookups, coverage or generation.",
            show_default="tradeoff; loss without --data",
        ),
    ] = None,
    top_k: Annotated[list[int] | None, Option(help="SAS: read this many blocks; may be repeated.")] = None,
    beside: Annotated[list[str] | None, Option(help="SAS: other gates or a baseline; may be repeated.")] = None,
    model: Annotated[str | None, Option(help="SAS: the backbone.", show_default="the one that the gates name")] = None,
    block_size: Annotated[int | None, Option(help="SAS: a baseline's block size.")] = None,
    dense_layers: Annotated[
        str | None, Option(help="SAS: layers that read everything, such as 7,17 or none.", show_default="the source's")
    ] = None,
    same_weights: Annotated[bool, Option(help="SAS: refuse gates that were made for other weights.")] = True,
    figure: Annotated[
        Path | None, path_option("SAS: draw the tradeoff in this .html, .png, .svg or .pdf file.")
    ] = None,
    precision: Annotated[str | None, Option(help="SAS: float32 or bfloat16.", show_default="float32")] = None,
    cap: Annotated[int | None, Option(help="SAS: the most tokens to generate.", show_default="96")] = None,
) -> None:
    """Test a trained model on held-out data. SAS is tested with hard Top-K, beside the dense model."""
    from teachkit.experiments import sab, sas
    from teachkit.experiments.sab.results import in_words
    from teachkit.sas.hf import files, methods

    sas_options: dict[str, Any] = {
        "measure": measure,
        "top_k": top_k,
        "beside": beside,
        "model": model,
        "block_size": block_size,
        "dense_layers": None if dense_layers is None else parse_layers(dense_layers),
        "same_weights": None if same_weights else False,
        "precision": precision,
        "cap": cap,
    }
    given = {name: value for name, value in sas_options.items() if value is not None}
    lengths: list[int | None] = [*length] if length else [None]
    if source in methods.BASELINES or files.holds_gates(source):
        if figure:
            check_figure(figure, is_one_tradeoff=len(lengths) == 1 and bool(data) and measure in (None, "tradeoff"))
        for each in lengths:
            evaluation = sas.evaluate(source, data, length=each, size=size, column=column, device=device, **given)
            print(evaluation, end="\n\n")
        if figure:
            draw(evaluation, figure)
        return
    if given or figure:
        option = next(iter(given), "figure").replace("_", "-")
        raise ValueError(f"--{option} is for SAS, and {source} holds no gates")
    for each in lengths:
        result = in_words(sab.evaluate(source, each, data, size, device, column=column))
        print(result if each is None else f"length {each}: {result}")


def check_figure(path: Path, is_one_tradeoff: bool) -> None:
    """Refuses a figure that cannot be written, before any time goes into measuring."""
    from teachkit import checks, optional

    if not is_one_tradeoff:
        raise ValueError("--figure draws the measure tradeoff, which needs --data, at one --length")
    optional.require("plotly")
    from teachkit.plots import export

    checks.one_of(export.FORMATS, format=path.suffix.removeprefix("."))
    export.check([path])


def draw(evaluation: Any, path: Path) -> None:
    from teachkit.plots import export
    from teachkit.plots.arrange import arrange
    from teachkit.plots.sas.tradeoff import tradeoff

    export.write({path: arrange(tradeoff(evaluation))})
    print(f"Drawn in {path}")


def parse_layers(text: str) -> list[int]:
    numbers = [] if text == "none" else text.split(",")
    if not all(number.strip().isdecimal() for number in numbers):
        raise ValueError(f"--dense-layers must be numbers with commas between them, or none, got {text!r}")
    return [int(number) for number in numbers]
