"""From a recipe to a trained SAB or baseline."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from teachkit import checks, storage
from teachkit.data import drawing_from, generator
from teachkit.experiments import folders, records
from teachkit.experiments.loop import Training, descend
from teachkit.experiments.sab.evaluation import TEST_SIZE, make_task, measure, require_room
from teachkit.experiments.sab.recipes import Recipe
from teachkit.sab import SAB, Copying, zoo
from teachkit.sab.initialise import initialise_chrono, initialise_for_novelty, initialise_lstm
from teachkit.sab.tasks import Task


def settings_of(recipe: Recipe, task: Task) -> dict[str, Any]:
    return folders.settings_of(recipe, input_size=task.input_size, output_size=task.output_size, data=task.describe())


def start(recipe: Recipe, task: Task, folder: Path | None = None, device: str = "cpu") -> Training:
    """A run that has not been iterated yet."""
    settings = settings_of(recipe, task)
    with drawing_from(generator(recipe.seed, "weights")):
        model = zoo.build(settings)
        initialise(model, recipe, task)
    model.to(device)

    def loss(step: int) -> Tensor:
        random = generator(recipe.seed, "train", step)
        source = Copying(curriculum_delay(recipe, step, random)) if recipe.curriculum else task
        x, target = source.batch(recipe.batch_size, random).to(device)
        if recipe.shift_grid and isinstance(model, SAB):
            # Starting the count at a multiple of k_att moves the cuts and nothing else.
            return task.loss(model(x, model.initial_state(len(x))._replace(steps=step * recipe.k_att)).outputs, target)
        return task.loss(model(x).outputs, target)

    scorer = [p for name, p in model.named_parameters() if name.startswith("score_")]
    others = [p for name, p in model.named_parameters() if not name.startswith("score_")]
    peaks = recipe.learning_rate, recipe.learning_rate * recipe.scorer_rate
    return Training(
        model,
        torch.optim.Adam([{"params": others}, {"params": scorer}], betas=(0.9, recipe.beta2), fused=True),
        descend(loss),
        validate=lambda: measure(model, task, "validation", recipe.validation_size),
        rates=lambda step: [peak * recipe.rate(step) for peak in peaks],
        steps=recipe.steps,
        validate_every=recipe.validate_every,
        clip=recipe.clip,
        solved=lambda row: recipe.stop_at is not None and row.get("accuracy", -1) >= recipe.stop_at,
        snapshot_at=recipe.snapshot_at,
        folder=folder,
        settings=settings,
    )


def initialise(model: nn.Module, recipe: Recipe, task: Task) -> None:
    """A model without a scorer takes "novelty" as "wide": a forgetful start would only handicap it."""
    if recipe.init in ("novelty", "reversed") and isinstance(model, SAB):
        initialise_for_novelty(model, task.batch(recipe.batch_size, torch.default_generator).x)
        if recipe.init == "reversed":  # the control: the average state raises the score, and all else is the same
            model.score_memory.weight.data.neg_()
    elif recipe.init == "chrono":
        initialise_chrono(model.lstm, recipe.length)
    elif recipe.init != "pytorch":
        initialise_lstm(model, input_range=1, forget_bias=0 if isinstance(model, SAB) else 1)


def curriculum_delay(recipe: Recipe, step: int, random: torch.Generator) -> int:
    """Uniform up to a limit that grows quadratically to `length` over the `curriculum` share of the steps."""
    grown = min(1, step / (recipe.curriculum * recipe.steps))
    return 1 + int(torch.randint(1 + int((recipe.length - 1) * grown**2), (), generator=random))


def train(
    recipe: Recipe, out: str | Path, data: str | Path | None = None, device: str = "cpu", progress: bool = True
) -> records.Stored:
    """Train into the folder `out`, or go on with the run that it holds. Returns its record."""
    checks.device(device)
    out = Path(out).expanduser()
    recipe = folders.recipe_to_run(recipe, out)
    task = make_task(recipe.task, recipe.length, data)
    settings = settings_of(recipe, task)
    require_room(settings, recipe.batch_size, recipe.length, device, training=True)
    with folders.claim(out, recipe, settings, zoo.MODEL_FILE) as finished:
        if finished:
            return finished
        training = start(recipe, task, out, device)
        training.run(task.metric, progress)
        storage.save_tensors(out / zoo.MODEL_FILE, "model", training.kept, {"settings": settings})
        test = measure(zoo.load(out).to(device), task, "test", TEST_SIZE.get(recipe.task), progress)
        record = records.make("train", settings, training.summary() | {"test": test}, device)
        records.save(record, out / folders.RESULT)
    return record
