"""`teachkit eval`."""

from typing import Annotated, Any

from typer import Argument, Option

from teachkit.cli.options import Column, Data, Device


def evaluate(
    source: Annotated[str, Argument(help="A run's folder, copy-100, smollm2-135m, or a baseline such as quest.")],
    length: Annotated[list[int] | None, Option(help="Test at this delay or length; may be repeated.")] = None,
    size: Annotated[int | None, Option(help="How many test sequences.")] = None,
    data: Data = None,
    column: Column = None,
    device: Device = "cpu",
    measure: Annotated[
        str | None, Option(help="SAS: loss, needles, coverage or generation.", show_default="loss")
    ] = None,
    top_k: Annotated[list[int] | None, Option(help="SAS: read this many blocks; may be repeated.")] = None,
    beside: Annotated[list[str] | None, Option(help="SAS: other gates or a baseline; may be repeated.")] = None,
    model: Annotated[str | None, Option(help="SAS: the backbone.", show_default="the one that the gates name")] = None,
    block_size: Annotated[int | None, Option(help="SAS: a baseline's block size.")] = None,
    precision: Annotated[str | None, Option(help="SAS: float32 or bfloat16.", show_default="float32")] = None,
    cap: Annotated[int | None, Option(help="SAS: the most tokens to generate.", show_default="96")] = None,
) -> None:
    """Test a trained model on held-out data. SAS is tested with hard Top-K, beside the dense model."""
    from teachkit.experiments import sab, sas
    from teachkit.experiments.sab.report import scores
    from teachkit.experiments.sas.evaluation import is_sas

    sas_options: dict[str, Any] = {
        "measure": measure,
        "top_k": top_k,
        "beside": beside,
        "model": model,
        "block_size": block_size,
        "precision": precision,
        "cap": cap,
    }
    given = {name: value for name, value in sas_options.items() if value is not None}
    lengths: list[int | None] = [*length] if length else [None]
    if is_sas(source):
        for each in lengths:
            print(sas.evaluate(source, data, length=each, size=size, column=column, device=device, **given), end="\n\n")
        return
    if given:
        option = next(iter(given)).replace("_", "-")
        raise ValueError(f"--{option} is for SAS, and {source} holds no gates")
    for each in lengths:
        result = scores(sab.evaluate(source, each, data, size, device, column=column))
        print(result if each is None else f"length {each}: {result}")
