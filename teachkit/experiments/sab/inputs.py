"""What a run is given besides its recipe: one of our tasks with its data, or a user's task or subclass."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from torch import nn

from teachkit.experiments.sab.recipes import OWN_TASK, Recipe
from teachkit.sab import SAB, Adding, Copying, Task
from teachkit.sab.tasks import images, text
from teachkit.sab.tasks.own import OwnTask, TaskLike, as_task

GivenTask = Copying | Adding | OwnTask
NAMES = {Copying: "copying", Adding: "adding", OwnTask: OWN_TASK}


def make_task(
    name: str, length: int, data: str | Path | None = None, alphabet: str | None = None, column: str | None = None
) -> Task:
    """One of our tasks, by its name in a recipe."""
    path = None if data is None else Path(data).expanduser()
    if name == OWN_TASK:
        raise ValueError("this run is on a task of your own, whose code is not stored: in Python, pass it as task=")
    if column is not None and (path is None or name not in ("text", *text.HUB)):
        raise ValueError(f"column is for a text task's data, got column {column!r} with task {name!r} and data {data}")
    if name in ("copying", "adding"):
        if path:
            raise ValueError(f"the {name} task makes its own sequences, got data {str(path)!r}")
        return Copying(length) if name == "copying" else Adding(length)
    if path and not path.exists():
        raise ValueError(f"data must be a file or a folder, and {path} does not exist")
    if name in images.HUB:
        train = images.load_images(name, path, "train")
        test = images.load_images(name, path, "test")
        return images.Pixels(train, test, length, permute=name != "cifar10")
    return text.Characters(text.load_text(name, path, column), length, alphabet)


def given_task(task: TaskLike, vocabulary: int = 0, **unused: object) -> GivenTask:
    """The task that was passed as an object. `unused` are the arguments that it takes the place of."""
    for name, value in unused.items():
        if value is not None:
            raise ValueError(f"{name} must be None when a task is given, got {value!r}")
    task = as_task(task, vocabulary)
    return cast(GivenTask, task) if type(task) in NAMES else OwnTask(task)


def recipe_for(recipe: Recipe, task: GivenTask) -> Recipe:
    """The recipe with the name and the length of a task from `given_task`."""
    length = task.delay if isinstance(task, Copying) else task.length
    return replace(recipe, task=NAMES[type(task)], length=length)


def displaced(asked: Recipe, fitted: Recipe, task: Task, model: type[nn.Module] | None) -> dict[str, str]:
    """The fields that this task and this subclass leave without effect, each with the reason."""
    replaced = [name for name in ("task", "length") if getattr(asked, name) != getattr(fitted, name)]
    unused = dict.fromkeys(replaced, "the task that was given takes its place")
    x, target = task.example()
    if "accuracy" not in task.metrics(x.new_zeros(1, x.shape[1], task.output_size), target):
        unused["stop_at"] = "this task has no accuracy"
    if model is not None and issubclass(model, SAB) and model.weigh is not SAB.weigh:
        unused["gradient_floor"] = f"{model.__name__} replaces the threshold rule"
    return unused
