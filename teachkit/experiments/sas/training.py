"""From a recipe to trained gates. Under `accelerate launch`, the processes share each batch."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from teachkit import checks, optional, sas, storage
from teachkit.data import drawing_from, generator
from teachkit.experiments import folders, records
from teachkit.experiments.loop import Training
from teachkit.experiments.sas import backbones, losses
from teachkit.experiments.sas.corpus import Batch, Corpus, Source
from teachkit.experiments.sas.recipes import GateRecipe
from teachkit.sas import ablations
from teachkit.sas.gates import GateFunction
from teachkit.sas.hf import files
from teachkit.sas.selector import Selector

if TYPE_CHECKING:
    from accelerate import Accelerator

TOKENS = 4096  # in one forward pass, unless a sequence is longer. Above this, layers are checkpointed.
GPU_TOKENS = 16384  # in one forward pass on a card,
GPU_SHARE = 1 / 8  # if what the pass keeps takes no more than this share of the card's memory


def train(
    recipe: GateRecipe,
    out: str | Path,
    data: str | Path | None = None,
    device: str | None = None,
    progress: bool = True,
    *,
    column: str | None = None,
    gates: str | Path | None = None,
    micro_batch: int | None = None,
    gate: GateFunction | None = None,
    method: type[Selector] | None = None,
    same_weights: bool = True,
    resume: bool | None = None,
) -> records.Stored:
    """Trains selectors into the folder `out`, or goes on with the run that it holds. Returns the run's record.

    `gates` are weights to start from. A `gate` function or a selector class, `method`, takes the recipe's place.
    Such code may have been edited, so the folder's old run is then moved aside, unless `resume` is true.
    The last step's weights are saved: the best on validation might come from distillation, which is another method.
    """
    checks.at_least(1, micro_batch=micro_batch, or_none=True)
    out = Path(out).expanduser()
    check_arguments(recipe, gate, method, gates, same_weights)
    own_code = [getattr(idea, "__name__", type(idea).__name__) for idea in (gate, method) if idea is not None]
    afresh = folders.starts_afresh(resume, bool(own_code))
    if not afresh:
        recipe = folders.recipe_to_run(recipe, out)
    accelerator = accelerator_for(device)
    writes = accelerator.is_main_process
    checks.at_least(accelerator.num_processes, batch_size=recipe.batch_size)
    require_room(recipe, micro_batch, accelerator.device)

    source = backbones.load_source(recipe.model, data, recipe.length, recipe.budget_tokens, column, recipe.loss_on)
    if not (isinstance(source, Corpus) and source.has_chats):
        recipe.require_effect(loss_on="the data holds no chats")
    settings = folders.settings_of(
        recipe, data=source.describe(), gates=gates and str(gates), own_code=own_code or None
    )
    if not afresh and (finished := folders.finished(out, settings, files.OURS)):  # before the model is loaded
        if writes and not (out / storage.TRAINED_ON_FILE).exists():
            note_text(out, trained_on(gates), recipe, source, column)
        return finished
    if progress and writes and isinstance(source, Corpus):
        print(source.summary, file=sys.stderr)

    handle = prepare(recipe, accelerator.device, gates, gate=gate, method=method, same_weights=same_weights)
    if all(weight.ndim != 1 for weight in handle.parameters()):
        recipe.require_effect(norm_rate="the selector has no norms")
    earlier_text = trained_on(gates)
    with folders.claim(out, settings, files.OURS, writes, afresh) as finished:
        accelerator.wait_for_everyone()  # until an old run has been moved aside
        if finished:
            return finished
        if progress and writes:
            print(f"Training on {accelerator.device.type}. Processes: {accelerator.num_processes}", file=sys.stderr)
        training = start(recipe, handle, source, accelerator, out, settings, micro_batch)
        training.run("loss", progress and writes)
        record = records.make("train-sas", settings, training.summary(), str(accelerator.device))
        if writes:
            if handle.joint and isinstance(source, Corpus):
                storage.write_folder(out / files.BACKBONE, source.tokenizer.save_pretrained)
            handle.save(out)
            note_text(out, earlier_text, recipe, source, column)
            records.save(record, out / storage.RESULT_FILE)
        accelerator.wait_for_everyone()
    return record


def note_text(out: Path, earlier_text: set[int], recipe: GateRecipe, source: Source, column: str | None) -> None:
    """Stores what a run was trained on, so that no evaluation tests it on that."""
    if isinstance(source, Corpus):
        sentences = earlier_text | source.trained_on(recipe.steps * recipe.batch_size, recipe.seed)
        note = records.make("trained-on", {"column": column}, {"sentences": sorted(sentences)})
        records.save(note, out / storage.TRAINED_ON_FILE)


def trained_on(gates: str | Path | None) -> set[int]:
    """The checksums of the sentences that these gates were trained on, as far as their folder says."""
    if gates is None or not (path := files.folder_of(gates) / storage.TRAINED_ON_FILE).exists():
        return set()
    return set(records.load(path)["values"]["sentences"])


def start_in_memory(
    recipe: GateRecipe, gate: GateFunction | None = None, method: type[Selector] | None = None
) -> Training:
    """A run on the model's own task and on the CPU, which saves nothing. Iterate over it to train."""
    check_own(recipe, gate, method)
    source = backbones.load_source(recipe.model, None, recipe.length)
    return start(recipe, prepare(recipe, "cpu", gate=gate, method=method), source, accelerator_for("cpu"))


def prepare(
    recipe: GateRecipe,
    device: torch.device | str,
    gates: str | Path | None = None,
    *,
    gate: GateFunction | None = None,
    method: type[Selector] | None = None,
    same_weights: bool = True,
) -> "sas.Handle":
    """The recipe's model, sparsified. A backbone that is trained keeps float32 weights, and runs under autocast."""
    joint = bool(recipe.backbone_rate)
    model = backbones.load_model(recipe.model, "float32" if joint else recipe.precision, device)
    model.requires_grad_(joint)
    with drawing_from(generator(recipe.seed, "weights")):
        handle = sas.sparsify(
            model,
            recipe.block_size,
            recipe.top_k,
            gates=gates,
            method=method or recipe.method,
            pinned=recipe.pinned,
            dense_layers=() if gates in files.SHIPPED else None,  # theirs are for inference: every selector trains
            same_weights=same_weights,
        )
    if method is not None and not list(handle.parameters()):
        raise ValueError(f"{method.__name__} has no parameters to train: test it with evaluate({method.__name__})")
    if gates is None and recipe.init == "attention":
        for selector in handle.selectors.values():
            if isinstance(selector, sas.AttnGate):
                selector.start_from_attention()
    handle.mode = "sparse"
    handle.gate = gate or recipe.gate
    handle.scope = recipe.scope
    has_avx512 = model.device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    if has_avx512 and recipe.precision == "float32":
        backbones.speed_up(model)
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
    device = accelerator.device
    joint = bool(recipe.backbone_rate)
    trained, optimizer = weights_and_optimizer(handle, joint)
    rows = rows_at_once(recipe, micro_batch, device)
    held_out = source.held_out("validation", recipe.validation_size)
    mixed_precision = joint and recipe.precision == "bfloat16"

    def over_processes(values: Tensor) -> Tensor:
        return accelerator.reduce(values.to(device), "sum") if accelerator.num_processes > 1 else values

    def backward(step: int) -> Tensor:
        if step == recipe.distil_steps:
            optimizer.state.clear()  # the two losses have gradients of different sizes
        signal = losses.distil if step < recipe.distil_steps else losses.predict
        whole_batch = range(step * recipe.batch_size, (step + 1) * recipe.batch_size)
        indices = whole_batch[accelerator.process_index :: accelerator.num_processes]
        examples = [source.example("train", index, recipe.seed) for index in indices]
        label_count = int(over_processes(torch.tensor(sum(each.label_count for each in examples))))

        loss = torch.zeros((), device=device)
        for first in range(0, len(examples), rows):
            batch = Batch.of(examples[first : first + rows], device)
            with (
                torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
                torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision),
            ):
                torch.manual_seed(generator(recipe.seed, "train", indices[first]).initial_seed() + 1)  # for noise scope
                loss += signal(handle, batch, 1 / max(label_count, 1))
        for parameter in trained.parameters():
            if parameter.grad is not None:
                parameter.grad = over_processes(parameter.grad)
        return over_processes(loss)

    def validate() -> dict[str, float]:
        """The first process's scores, so that all processes keep the same weights."""
        scores = losses.validate(handle.model, held_out)
        values = torch.tensor(list(scores.values()), dtype=torch.float64) * accelerator.is_main_process
        return dict(zip(scores, over_processes(values).tolist(), strict=True))

    return Training(
        model=trained,
        optimizer=optimizer,
        backward=backward,
        validate=validate,
        rates=recipe.rates,
        steps=recipe.steps,
        validate_every=recipe.validate_every,
        clip=recipe.clip,
        folder=folder,
        settings=settings or {},
        writes=accelerator.is_main_process,
        keeps_curve=True,
    )


def weights_and_optimizer(handle: "sas.Handle", joint: bool) -> tuple[nn.Module, torch.optim.Optimizer]:
    """All that is trained, and AdamW with one group for each of `GateRecipe.rates`."""
    trained = nn.ModuleDict({"selectors": handle.selectors})
    projections = [weight for weight in handle.parameters() if weight.ndim != 1]
    norms = [weight for weight in handle.parameters() if weight.ndim == 1]
    groups = [projections, norms]
    if joint:
        backbone = list(handle.backbone_parameters())
        groups.append(backbone)
        trained["backbone"] = nn.ParameterList(backbone)  # which holds tied weights once
    return trained, torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0, fused=True)


def accelerator_for(device: str | None) -> "Accelerator":
    optional.require("transformers", "accelerate")
    from accelerate import Accelerator

    checks.one_of(("auto", "cpu", "cuda"), device=device or "auto")
    if device == "cuda":
        checks.device(device)
    return Accelerator(cpu=device == "cpu" or not torch.cuda.is_available())


def check_own(recipe: GateRecipe, gate: GateFunction | None, method: type[Selector] | None) -> None:
    if gate is not None and not callable(gate):
        raise ValueError(f"gate must be a function of (scores, top_k), got {gate!r}: a name goes in the recipe")
    if gate is not None and recipe.distil_steps == recipe.steps:
        raise ValueError(f"distillation uses no gate, so distil must be below 1 to train one, got {recipe.distil}")
    if method is not None and not (isinstance(method, type) and issubclass(method, Selector)):
        raise ValueError(f"method must be a subclass of sas.Selector, got {method!r}: a name goes in the recipe")


def check_arguments(
    recipe: GateRecipe,
    gate: GateFunction | None,
    method: type[Selector] | None,
    gates: str | Path | None,
    same_weights: bool,
) -> None:
    """Refuses what `train` was given and would not use."""
    check_own(recipe, gate, method)
    recipe.require_effect()
    if gate is not None:
        recipe.require_effect(gate="the gate function takes its place")
    if method is not None:
        recipe.require_effect(method="the selector class takes its place")
    if method is not None and not issubclass(method, sas.AttnGate):
        recipe.require_effect(init="the selector class sets its own weights")
    if gates is not None:
        recipe.require_effect(init="the run starts from the given gates")
    elif not same_weights:
        raise ValueError("same_weights=False would have no effect, since the run starts from no gates")


def rows_at_once(recipe: GateRecipe, micro_batch: int | None, device: torch.device) -> int:
    """The sequences in one forward pass. A card gets more if it has room: with few, it waits for the host."""
    rows = max(1, TOKENS // recipe.length)
    if device.type == "cuda" and recipe.length <= TOKENS:
        room = GPU_SHARE * torch.cuda.get_device_properties(device).total_memory
        rows = max(rows, min(GPU_TOKENS // recipe.length, int(room // kept_bytes(recipe))))
    return micro_batch or rows


def kept_bytes(recipe: GateRecipe) -> int:
    """About the least that one sequence's forward pass keeps for the backward pass."""
    config = backbones.load_config(recipe.model)
    itemsize = getattr(torch, recipe.precision).itemsize
    token_bytes = itemsize * (4 * config.hidden_size + 3 * config.intermediate_size)  # in one layer
    if recipe.distil < 1 and recipe.gate not in ablations.INNER:
        token_bytes += 12 * config.num_attention_heads * recipe.length
    elif recipe.distil < 1 and recipe.scope == "full":
        token_bytes += 24 * config.num_key_value_heads * recipe.length // recipe.block_size
    layers_kept = 1 if recipe.length > TOKENS or recipe.distil == 1 else config.num_hidden_layers
    return recipe.length * layers_kept * token_bytes


def require_room(recipe: GateRecipe, micro_batch: int | None, device: torch.device) -> None:
    """Refuses a run if its weights, and what one forward pass keeps for the backward pass, cannot fit in memory."""
    parameters = backbones.count_parameters(backbones.load_config(recipe.model))
    weight_bytes = parameters * (16 if recipe.backbone_rate else getattr(torch, recipe.precision).itemsize)
    rows = min(recipe.batch_size, rows_at_once(recipe, micro_batch, device))
    request = f"training {recipe.model} on batches of {recipe.batch_size:,} at length {recipe.length:,}"
    checks.memory(weight_bytes + rows * kept_bytes(recipe), device, request)
    checks.memory(16 * recipe.batch_size * recipe.length, "cpu", request)
