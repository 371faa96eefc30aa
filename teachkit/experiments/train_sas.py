"""From a recipe to trained gates. Under `accelerate launch`, the processes share each batch."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from teachkit import checks, optional, sas
from teachkit.data import generator
from teachkit.experiments import backbones, records
from teachkit.experiments.loop import Training, require_same
from teachkit.experiments.recipes_sas import GateRecipe
from teachkit.sas import files, losses
from teachkit.sas.corpus import IGNORED, Batch, Corpus, Source

if TYPE_CHECKING:
    from accelerate import Accelerator

TOKENS = 4096  # in one forward pass, unless a sequence is longer. Above this, layers are checkpointed.


def accelerator_for(device: str | None) -> "Accelerator":
    optional.require("transformers", "accelerate")
    from accelerate import Accelerator

    checks.one_of(("auto", "cpu", "cuda"), device=device or "auto")
    if device == "cuda":
        checks.device(device)
    return Accelerator(cpu=device == "cpu" or not torch.cuda.is_available())


def prepare(recipe: GateRecipe, device: torch.device | str, gates: str | Path | None = None) -> "sas.Handle":
    """A backbone that is trained keeps float32 weights, and runs under autocast."""
    model = backbones.load_model(recipe.model, "float32" if recipe.backbone_rate else recipe.precision, device)
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(generator(recipe.seed, "weights").get_state())
        handle = sas.sparsify(
            model, recipe.block_size, recipe.top_k, gates=gates, method=recipe.method, pinned=recipe.pinned
        )
    for selector in handle.selectors.values():
        if gates is None and recipe.init == "attention" and isinstance(selector, sas.AttnGate):
            selector.start_from_attention()
    handle.mode, handle.gate, handle.scope = "sparse", recipe.gate, recipe.scope
    handle.joint = bool(recipe.backbone_rate)
    model.requires_grad_(handle.joint)
    if recipe.length > TOKENS:
        (getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable)()
        model.train()
    return handle


def start(
    recipe: GateRecipe, handle: "sas.Handle", source: Source, accelerator: "Accelerator", folder: Path | None = None,
    settings: dict[str, Any] | None = None, micro_batch: int | None = None,
) -> Training:  # fmt: skip
    """A run that has not been iterated yet. It is validated with hard Top-K, whatever it is trained with."""
    model, device = handle.model, accelerator.device
    groups = [[p for p in handle.parameters() if (p.ndim == 1) == norms] for norms in (False, True)]
    trained = nn.ModuleDict({"selectors": handle.selectors})
    if handle.joint:
        groups.append(list(model.parameters()))
        trained["backbone"] = nn.ParameterList(model.parameters())  # which holds tied weights once
    optimizer = torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0, fused=True)
    size, held_out = (
        micro_batch or max(1, TOKENS // recipe.length),
        source.held_out("validation", recipe.validation_size),
    )

    def total(values: Tensor) -> Tensor:
        return accelerator.reduce(values.to(device), "sum") if accelerator.num_processes > 1 else values

    def backward(step: int) -> Tensor:
        if step == recipe.switch:
            optimizer.state.clear()  # the two losses have gradients of different sizes
        indices = range(step * recipe.batch_size, (step + 1) * recipe.batch_size)
        mine = indices[accelerator.process_index :: accelerator.num_processes]
        examples = [source.example("train", index, recipe.seed) for index in mine]
        weight = 1 / float(total(torch.stack([(each.labels != IGNORED).sum() for each in examples]).sum()))
        signal, loss = losses.distil if step < recipe.switch else losses.predict, torch.zeros((), device=device)
        for at in range(0, len(examples), size):
            mixed = torch.autocast(device.type, torch.bfloat16, handle.joint and recipe.precision == "bfloat16")
            with torch.random.fork_rng(devices=[device] * (device.type == "cuda")), mixed:
                torch.manual_seed(generator(recipe.seed, "train", mine[at]).initial_seed() + 1)  # for the noise scope
                loss += signal(handle, Batch.of(examples[at : at + size], device), weight)
        for parameter in trained.parameters():
            parameter.grad = None if parameter.grad is None else total(parameter.grad)
        return total(loss)

    def validate() -> dict[str, float]:
        scores = backbones.validate(model, held_out)
        first = total(torch.tensor([*scores.values()], dtype=torch.float64) * accelerator.is_main_process)
        return dict(zip(scores, first.tolist(), strict=True))  # so that all processes keep the same weights

    return Training(
        trained, optimizer, backward, validate, recipe.rates, recipe.steps, recipe.validate_every, recipe.clip,
        folder=folder, settings=settings or {}, writes=accelerator.is_main_process, keeps_curve=True,
    )  # fmt: skip


def train(
    recipe: GateRecipe, out: str | Path, data: str | Path | None = None, device: str | None = None,
    progress: bool = True, *, gates: str | Path | None = None, micro_batch: int | None = None,
) -> records.Record:  # fmt: skip
    """Train into the folder `out`, or go on with the run that it holds. `gates` are weights to start from.

    The last step's gates are saved. The best on validation might come from the other phase, and so the other method.
    """
    checks.at_least(1, micro_batch=micro_batch, or_none=True)
    out, accelerator = Path(out), accelerator_for(device)
    checks.at_least(accelerator.num_processes, batch_size=recipe.batch_size)
    source = backbones.load_source(recipe.model, data, recipe.length)
    settings = recipe.settings() | {"data": source.describe(), "gates": gates and str(gates)}
    if (out / "result.json").exists():
        require_same((record := records.load(out / "result.json"))["settings"], settings, out)
        return record
    if not (out / "checkpoint.safetensors").exists() and (files.holds_gates(out) or (out / "backbone").exists()):
        raise ValueError(f"{out} holds gates from another run: choose another output folder")
    handle = prepare(recipe, accelerator.device, gates)
    training = start(recipe, handle, source, accelerator, out, settings, micro_batch)
    training.run("loss", progress and accelerator.is_main_process)
    values = asdict(training.progress) | {"parameters": sum(p.numel() for p in training.model.parameters())}
    record = records.make("train-sas", settings, values, str(accelerator.device))
    if accelerator.is_main_process:
        handle.save(out)
        if handle.joint and isinstance(source, Corpus):
            source.tokenizer.save_pretrained(out / "backbone")
        records.save(record, out / "result.json")
    accelerator.wait_for_everyone()
    return record
