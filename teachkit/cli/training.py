"""`teachkit train`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from teachkit.cli.options import Changes, Column, Data, Device, RunFolder

train_app = typer.Typer(no_args_is_help=True)


@train_app.command("sab")
def train_sab(
    preset: Annotated[str, Argument(help="copying, adding, text, ptb, pmnist, copying-paper, ...")] = "copying",
    settings: Changes = None,
    out: RunFolder = None,
    data: Data = None,
    column: Column = None,
    device: Device = "cpu",
) -> None:
    """Train SAB or a baseline. The same command goes on with a run that was stopped."""
    from teachkit.experiments.sab import recipes, train
    from teachkit.experiments.sab.results import in_words
    from teachkit.experiments.settings import parse_settings

    recipe = recipes.preset(preset, **parse_settings(settings or []))
    out = out or default_folder(preset, settings or [])
    values = train(recipe, out, data, device, column=column)["values"]
    print(f"Test, with the weights of step {values['best_step']} of {values['step']}: {in_words(values['test'])}")
    print(f"Saved in {out}")


@train_app.command("sas")
def train_sas(
    preset: Annotated[
        str | None,
        Argument(
            help="recall, small, distil, sas, sas-4096, joint or qwen3-paper.", show_default="recall; small with --data"
        ),
    ] = None,
    model: Annotated[str | None, Option(help="A Hub name or a folder.", show_default="the preset's")] = None,
    data: Data = None,
    column: Column = None,
    settings: Changes = None,
    out: RunFolder = None,
    gates: Annotated[str | None, Option(help="Start from these gates.")] = None,
    same_weights: Annotated[bool, Option(help="Refuse --gates that were made for other weights.")] = True,
    micro_batch: Annotated[
        int | None, Option(help="Sequences in one forward pass.", show_default="4096 tokens")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Train SAS gates. The same command goes on with a run that was stopped, and runs under `accelerate launch`."""
    from teachkit.experiments.sas import recipes
    from teachkit.experiments.sas.training import accelerator_for, train
    from teachkit.experiments.settings import parse_settings

    changes = parse_settings(settings or [])
    name_parts = list(settings or [])
    if model:
        changes["model"] = model
        name_parts.append(Path(model).name)
    if preset is None:
        preset = "small" if data or model not in (None, recipes.RECALL_MODEL) else "recall"
    recipe = recipes.preset(preset, **changes)
    out = out or default_folder(f"sas-{preset}", name_parts)

    options: dict[str, Any] = {"gates": gates, "same_weights": same_weights, "micro_batch": micro_batch}
    values = train(recipe, out, data, device, column=column, **options)["values"]
    first = values["history"][0]["loss"]
    last = values["history"][-1]["loss"]
    say = accelerator_for(device).print  # which prints in one process only
    say(f"Validation loss with hard Top-K: {first:.4f} at the start, {last:.4f} after {values['step']} steps")
    say(f"Saved in {out}")


def default_folder(preset: str, settings: list[str]) -> Path:
    return Path("runs") / "-".join([preset, *sorted(settings)]).replace("/", "_")
