"""From a recipe to trained gates. Under `accelerate launch`, the processes share each batch."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from teachkit import checks, optional, sas, storage
from teachkit.data import drawing_from, generator
from teachkit.experiments import folders, records
from teachkit.experiments.loop import Training
from teachkit.experiments.sas import backbones, losses
from teachkit.experiments.sas.corpus import IGNORED, Batch, Corpus, Source
from teachkit.experiments.sas.recipes import GateRecipe
from teachkit.sas import ablations
from teachkit.sas.hf import files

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


def rows_at_once(recipe: GateRecipe, micro_batch: int | None) -> int:
    return micro_batch or max(1, TOKENS // recipe.length)


def require_room(recipe: GateRecipe, micro_batch: int | None, device: torch.device) -> None:
    """About the least that training needs: the weights, and what one forward pass keeps for the backward pass."""
    config, size = backbones.load_config(recipe.model), getattr(torch, recipe.precision).itemsize
    rows = min(recipe.batch_size, rows_at_once(recipe, micro_batch))
    token = size * (4 * config.hidden_size + 3 * config.intermediate_size)  # in one layer
    if recipe.distil < 1 and recipe.gate not in ablations.INNER:
        token += 12 * config.num_attention_heads * recipe.length
    elif recipe.distil < 1 and recipe.scope == "full":
        token += 24 * config.num_key_value_heads * recipe.length // recipe.block_size
    layers = 1 if recipe.length > TOKENS or recipe.distil == 1 else config.num_hidden_layers
    weights = backbones.count_parameters(config) * (16 if recipe.backbone_rate else size)
    request = f"training {recipe.model} on batches of {recipe.batch_size:,} at length {recipe.length:,}"
    checks.memory(weights + rows * recipe.length * layers * token, device, request)
    checks.memory(16 * recipe.batch_size * recipe.length, "cpu", request)


def prepare(recipe: GateRecipe, device: torch.device | str, gates: str | Path | None = None) -> "sas.Handle":
    """A backbone that is trained keeps float32 weights, and runs under autocast."""
    model = backbones.load_model(recipe.model, "float32" if recipe.backbone_rate else recipe.precision, device)
    model.requires_grad_(bool(recipe.backbone_rate))
    with drawing_from(generator(recipe.seed, "weights")):
        handle = sas.sparsify(
            model, recipe.block_size, recipe.top_k, gates=gates, method=recipe.method, pinned=recipe.pinned
        )
    for selector in handle.selectors.values():
        if gates is None and recipe.init == "attention" and isinstance(selector, sas.AttnGate):
            selector.start_from_attention()
    handle.mode, handle.gate, handle.scope = "sparse", recipe.gate, recipe.scope
    handle.joint = bool(recipe.backbone_rate)
    if recipe.length > TOKENS:
        (getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable)()
        model.train()
    return handle


def start(
    recipe: GateRecipe,
    handle: "sas.Handle",
    source: Source,
    accelerator: "Accelerator",
    folder: Path | None = None,
    settings: dict[str, Any] | None = None,
    micro_batch: int | None = None,
) -> Training:
    """A run that has not been iterated yet. It is validated with hard Top-K, whatever it is trained with."""
    model, device = handle.model, accelerator.device
    groups = [[p for p in handle.parameters() if (p.ndim == 1) == norms] for norms in (False, True)]
    trained = nn.ModuleDict({"selectors": handle.selectors})
    if handle.joint:
        backbone = [weight for name, weight in model.named_parameters() if ".selector." not in name]
        groups.append(backbone)
        trained["backbone"] = nn.ParameterList(backbone)  # which holds tied weights once
    optimizer = torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0, fused=True)
    size = rows_at_once(recipe, micro_batch)
    held_out = source.held_out("validation", recipe.validation_size)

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
        trained,
        optimizer,
        backward,
        validate,
        recipe.rates,
        recipe.steps,
        recipe.validate_every,
        recipe.clip,
        folder=folder,
        settings=settings or {},
        writes=accelerator.is_main_process,
        keeps_curve=True,
    )


def train(
    recipe: GateRecipe,
    out: str | Path,
    data: str | Path | None = None,
    device: str | None = None,
    progress: bool = True,
    *,
    gates: str | Path | None = None,
    micro_batch: int | None = None,
) -> records.Stored:
    """Train into the folder `out`, or go on with the run that it holds. `gates` are weights to start from.

    The last step's gates are saved. The best on validation might come from the other phase, and so the other method.
    """
    checks.at_least(1, micro_batch=micro_batch, or_none=True)
    out = Path(out).expanduser()
    recipe = folders.recipe_to_run(recipe, out)
    accelerator = accelerator_for(device)
    checks.at_least(accelerator.num_processes, batch_size=recipe.batch_size)
    require_room(recipe, micro_batch, accelerator.device)
    source = backbones.load_source(recipe.model, data, recipe.length, recipe.budget)
    settings = folders.settings_of(recipe, data=source.describe(), gates=gates and str(gates))
    if finished := folders.finished(out, recipe, settings, files.OURS):  # before the wait for the model
        return finished
    handle, writes = prepare(recipe, accelerator.device, gates), accelerator.is_main_process
    with folders.claim(out, recipe, settings, files.OURS, writes) as finished:
        if finished:
            return finished
        training = start(recipe, handle, source, accelerator, out, settings, micro_batch)
        training.run("loss", progress and writes)
        record = records.make("train-sas", settings, training.summary(), str(accelerator.device))
        if writes:
            if handle.joint and isinstance(source, Corpus):
                storage.write_folder(out / files.BACKBONE, source.tokenizer.save_pretrained)
            handle.save(out)
            records.save(record, out / folders.RESULT)
        accelerator.wait_for_everyone()
    return record
