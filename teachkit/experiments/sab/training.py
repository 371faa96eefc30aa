"""From a recipe to a trained SAB or baseline."""

from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor, nn

from teachkit import checks, storage
from teachkit.data import drawing_from, generator
from teachkit.experiments import folders, records
from teachkit.experiments.loop import Training
from teachkit.experiments.sab.evaluation import absolute, measure, require_room
from teachkit.experiments.sab.inputs import TaskLike, given_task, make_task, recipe_for
from teachkit.experiments.sab.recipes import NOVELTY_INITS, OWN_TASK, Recipe
from teachkit.sab import LSTM, SAB, Copying, Task, zoo
from teachkit.sab.initialise import initialise_chrono, initialise_for_novelty, initialise_lstm

EXAMPLE_STEPS = 512


def train(
    recipe: Recipe,
    out: str | Path,
    data: str | Path | None = None,
    device: str = "cpu",
    progress: bool = True,
    *,
    column: str | None = None,
    task: TaskLike | None = None,
    model: type[nn.Module] | None = None,
    resume: bool | None = None,
) -> records.Stored:
    """Trains into the folder `out`, or goes on with the run that it holds. Returns the run's record.

    `task` takes the place of the recipe's task and length. `model` is a subclass to train, such as one of sab.SAB.
    With a task or a model of your own, an earlier run moves to `out`.1, unless `resume` is True.
    """
    checks.device(device)
    out = Path(out).expanduser()
    recipe.require_effect()
    given = None if task is None else given_task(task, data=data, column=column)
    own_task = given is not None and recipe_for(recipe, given).task == OWN_TASK
    afresh = folders.starts_afresh(resume, own_task or zoo.own_class(recipe.model, model) is not None)
    asked = recipe
    if not afresh:
        recipe = folders.recipe_to_run(recipe, out)
    if given is not None:
        recipe = recipe_for(recipe, given)
    task = given or make_task(recipe.task, recipe.length, data, column=column)
    settings = settings_of(recipe, task, model)
    require_room(settings, recipe.batch_size, recipe.length, device, training=True)
    require_effect(asked, recipe, task, model)
    with folders.claim(out, settings, zoo.MODEL_FILE, afresh=afresh) as finished:
        if finished:
            return finished
        training = start(recipe, task, out, device, model)
        training.run(task.metric, progress)
        description = {"settings": settings, "data_path": data and absolute(data), "column": column}
        storage.save_tensors(out / zoo.MODEL_FILE, "model", training.kept, description)
        if recipe.task not in ("copying", "adding"):  # so that figures can be drawn without the data
            x, _ = task.example()
            storage.save_tensors(out / storage.EXAMPLE_FILE, "example", {"x": x[0, :EXAMPLE_STEPS]}, {})
        if checksums := task.training_checksums():  # so that no later test scores what was trained on
            trained_on = records.make("trained-on", {}, {"checksums": sorted(checksums)})
            records.save(trained_on, out / storage.TRAINED_ON_FILE)
        best = zoo.load(out, model=model).to(device)
        test = measure(best, task, "test", task.test_size, progress)
        record = records.make("train", settings, training.summary() | {"test": test}, device)
        records.save(record, out / storage.RESULT_FILE)
    return record


def require_effect(asked: Recipe, recipe: Recipe, task: Task, model: type[nn.Module] | None) -> None:
    """Refuses the settings that this task and this subclass leave without effect."""
    replaced = [name for name in ("task", "length") if getattr(asked, name) != getattr(recipe, name)]
    recipe.require_effect(**dict.fromkeys(replaced, "the task that was given takes its place"))
    x, target = task.example()
    if "accuracy" not in task.metrics(x.new_zeros(1, x.shape[1], task.output_size), target):
        recipe.require_effect(stop_at="this task has no accuracy")
    if model is not None and issubclass(model, SAB) and model.weigh is not SAB.weigh:
        recipe.require_effect(gradient_floor=f"{model.__name__} replaces the threshold rule")


def settings_of(recipe: Recipe, task: Task, model: type[nn.Module] | None = None) -> dict[str, Any]:
    _, fixed = zoo.MODELS[recipe.model]
    return folders.settings_of(
        recipe,
        input_size=task.input_size,
        output_size=task.output_size,
        data=task.describe(),
        model_class=zoo.own_class(recipe.model, model),
        **{name: value for name, value in fixed.items() if name in recipe.field_names()},
    )


def start(
    recipe: Recipe, task: Task, folder: Path | None = None, device: str = "cpu", model: type[nn.Module] | None = None
) -> Training:
    """A run that has not been iterated yet. `model` is a subclass to train."""
    settings = settings_of(recipe, task, model)
    with drawing_from(generator(recipe.seed, "weights")):
        built = zoo.build(settings, model)
        initialise(built, recipe, task)
    built.to(device)

    def backward(step: int) -> Tensor:
        random = generator(recipe.seed, "train", step)
        source = Copying(curriculum_delay(recipe, step, random)) if recipe.curriculum else task
        x, target = (each.to(device) for each in source.batch(recipe.batch_size, random))
        if recipe.shift_grid and isinstance(built, SAB):
            # Starting the count at a multiple of k_att moves the cuts and nothing else.
            state = built.initial_state(len(x))._replace(steps=step * recipe.k_att)
            run = built(x, state)
        else:
            run = built(x)
        loss = task.loss(run.outputs, target)
        loss.backward()
        return loss

    scorer = [weight for name, weight in built.named_parameters() if name.startswith("score_")]
    others = [weight for name, weight in built.named_parameters() if not name.startswith("score_")]
    peak_rates = (recipe.learning_rate, recipe.learning_rate * recipe.scorer_rate)
    return Training(
        built,
        torch.optim.Adam([{"params": others}, {"params": scorer}], betas=(0.9, recipe.beta2), fused=True),
        backward,
        validate=lambda: measure(built, task, "validation", recipe.validation_size),
        rates=lambda step: [peak * recipe.rate(step) for peak in peak_rates],
        steps=recipe.steps,
        validate_every=recipe.validate_every,
        clip=recipe.clip,
        solved=lambda scores: recipe.stop_at is not None and scores.get("accuracy", -1) >= recipe.stop_at,
        snapshot_at=recipe.snapshot_at,
        folder=folder,
        settings=settings,
    )


def initialise(model: nn.Module, recipe: Recipe, task: Task) -> None:
    """A model without a scorer takes "novelty" as "wide": a forgetful start would only handicap it."""
    if recipe.init in NOVELTY_INITS and isinstance(model, SAB):
        x, _ = task.batch(recipe.batch_size, torch.default_generator)
        initialise_for_novelty(model, x, recipe.query_scale)
        if recipe.init == "reversed":  # the control: the average state raises the score, and all else is the same
            model.score_memory.weight.data.neg_()
    elif recipe.init == "chrono" and isinstance(model, LSTM):
        initialise_chrono(model, recipe.length)
    elif recipe.init != "pytorch":
        initialise_lstm(model, input_range=1, forget_bias=0 if isinstance(model, SAB) else 1)


def curriculum_delay(recipe: Recipe, step: int, random: Generator) -> int:
    """A delay drawn up to a limit, which grows quadratically to `length` over the `curriculum` share of the steps."""
    grown = min(1, step / (recipe.curriculum * recipe.steps))
    limit = 1 + int((recipe.length - 1) * grown**2)
    return 1 + int(torch.randint(limit, (), generator=random))
