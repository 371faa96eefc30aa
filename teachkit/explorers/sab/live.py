"""The panel that trains SAB and its baselines with the reader's budgets."""

import copy
from collections.abc import Collection
from dataclasses import replace

from teachkit import sab
from teachkit.experiments.loop import Training
from teachkit.experiments.sab import inputs, results, training
from teachkit.experiments.sab.inputs import TaskLike
from teachkit.experiments.sab.recipes import Recipe, preset
from teachkit.explorers.explorer import Values, by_label, choice, slider, toggle
from teachkit.explorers.live import FINISHED, Run, Trainer
from teachkit.explorers.sab.attention import attention_of
from teachkit.explorers.sab.paths import paths_of
from teachkit.explorers.sab.subject import budget_slider, has_own_rule, subject_of
from teachkit.plots import Picture, theme
from teachkit.plots.live import Line, live_picture
from teachkit.plots.sab.sweep import runs_at

YOURS = "yours"
COPYING = preset("copying-live", length=30, steps=3000)
ADDING = preset("adding", length=30, steps=1500, warmup=100, validate_every=50)
DELAYS = (5, 10, 20, 30, 50, 100, 200)
MORE_THAN_ANY = 10_000  # stands for k_top "all" where a reader's rule may need a number
MODELS = {
    "sab": "SAB",
    "lstm": "LSTM, full BPTT",
    "lstm-truncated": "LSTM, truncated BPTT",
    "attention": "LSTM with full attention",
}
COLOURS = {"sab": theme.METHOD, YOURS: theme.METHOD, "lstm": theme.DENSE, "lstm-truncated": theme.RIVAL}
WITHOUT_MENTAL_UPDATES = "sab-no-mental-updates"
IGNORED_BY = {  # the settings that do nothing for a model
    "lstm": ["k_top", "k_att", "k_trunc", "mental_updates", "init"],
    "lstm-truncated": ["k_top", "k_att", "mental_updates", "init"],
    "attention": ["k_top", "k_trunc", "mental_updates"],
    "attention-truncated": ["k_top", "mental_updates"],
    "released": ["mental_updates"],
}
STARTS = {"novelty": "novelty", "reversed": "novelty, sign reversed", "wide": "random scorer"}
METRICS = {"accuracy": "accuracy", "mse": "mean squared error"}
CURVES = "learning curves"
ATTENTION = "attention"
PATHS = "gradient paths"


def heading(task: str, metric: str) -> str:
    return f"{'Your task' if task == YOURS else task.capitalize()}: validation {METRICS.get(metric, metric)}"


def y_axis(heading: str) -> theme.Part:
    return theme.PERCENT if heading.endswith("accuracy") else {"type": "log", "hoverformat": ".3g"}


def looks_away(validation: dict[str, float]) -> bool:
    """Whether a model that fails to copy gives the symbols' memories almost no weight."""
    return validation.get("accuracy", 1) < 0.5 and validation.get("early_share", 1) < 0.05


def take_in_history(run: Run, history: list[dict[str, float]], metric: str) -> None:
    """Gives the run the curve and the score of these validations."""
    latest = history[-1]
    run.curves = {heading(run.values["task"], metric): {int(row["step"]): row[metric] for row in history}}
    value = f"{latest[metric]:.1%}" if metric == "accuracy" else f"{latest[metric]:.2g}"
    run.score = f"{METRICS.get(metric, metric)} {value} after {latest['step']:,} steps"
    if run.state == FINISHED and looks_away(latest):
        run.score += ". Its answers hardly read the symbols' memories"


class LiveTraining(Trainer):
    """Trains in seconds, and keeps the runs on one chart.

    `recipe` gives the opening settings and all that has no control. `model` is the reader's subclass of sab.SAB, and
    `task` the reader's task; each is offered beside ours.
    """

    def __init__(
        self, recipe: Recipe | None = None, *, model: type[sab.SAB] | None = None, task: TaskLike | None = None
    ) -> None:
        recipe = COPYING if recipe is None else recipe
        if not isinstance(recipe, Recipe):
            raise ValueError(f'recipe must be a SAB recipe, such as preset("adding"), got {recipe!r}')
        if model is not None and not (isinstance(model, type) and issubclass(model, sab.SAB)):
            raise ValueError(f"model must be a subclass of sab.SAB (the class, not an instance), got {model!r}")
        self.is_as_shipped = recipe == COPYING and model is None and task is None
        self.own_model = model
        self.own_task = None if task is None else inputs.given_task(task)
        self.recipes = {"copying": COPYING, "adding": ADDING, recipe.task: recipe}
        if self.own_task is not None:
            self.recipes[YOURS] = inputs.recipe_for(recipe.unasked().but(curriculum=0.0), self.own_task)

        opening_model = "sab" if recipe.model == WITHOUT_MENTAL_UPDATES else recipe.model
        self.models = MODELS | {opening_model: MODELS.get(opening_model, opening_model)}
        if model is not None:
            self.models[YOURS] = f"your {model.__name__}"
        self.starts = STARTS | {recipe.init: STARTS.get(recipe.init, recipe.init)}
        settings = {
            "task": choice("task", self.recipes, recipe.task if task is None else YOURS),
            "delay": slider("delay", sorted({*DELAYS, recipe.length}), recipe.length),
            "model": choice("model", by_label(self.models), YOURS if model else opening_model),
            "init": choice("start", by_label(self.starts), recipe.init),
            "curriculum": toggle("curriculum", bool(self.recipes["copying"].curriculum)),
            "k_top": budget_slider("k_top", recipe.k_top, width=180),
            "k_att": budget_slider("k_att", recipe.k_att, width=180),
            "k_trunc": budget_slider("k_trunc", recipe.k_trunc, width=180),
            "mental_updates": toggle("mental updates", recipe.model != WITHOUT_MENTAL_UPDATES),
        }
        super().__init__(settings, recipe.seed, {"view": choice("view", [CURVES, ATTENTION, PATHS], CURVES)})

    def unused_controls(self, values: Values) -> Collection[str]:
        unused = [*super().unused_controls(values), *IGNORED_BY.get(values["model"], [])]
        if values["task"] != "copying":
            unused.append("curriculum")
        if values["task"] not in ("copying", "adding"):
            unused.append("delay")
        return unused

    def phrases(self, values: Values) -> dict[str, str]:
        phrases = {
            "model": self.models[values["model"]],
            "task": "your task" if values["task"] == YOURS else values["task"],
            "delay": f"delay {values['delay']}",
            "k_top": f"k_top {values['k_top'] or 'all'}",
            "k_att": f"k_att {values['k_att']}",
            "k_trunc": f"k_trunc {values['k_trunc'] or 'never'}",
            "mental_updates": "mental updates" if values["mental_updates"] else "no mental updates",
            "init": f"start: {self.starts[values['init']]}",
            "curriculum": "curriculum" if values["curriculum"] else "no curriculum",
        }
        unused = self.unused_controls(values)
        return {setting: phrase for setting, phrase in phrases.items() if setting not in unused}

    def colour(self, values: Values) -> str:
        return COLOURS.get(values["model"], theme.GREY)

    def recipe_of(self, values: Values) -> Recipe:
        recipe = self.recipes[values["task"]]
        unused = self.unused_controls(values)
        model = "sab" if values["model"] == YOURS else values["model"]
        if model == "sab" and not values["mental_updates"]:
            model = WITHOUT_MENTAL_UPDATES
        has_curriculum = values["curriculum"] and "curriculum" not in unused
        needs_a_number = values["model"] == YOURS and has_own_rule(self.own_model)
        return recipe.but(
            model=model,
            length=recipe.length if "delay" in unused else values["delay"],
            k_top=values["k_top"] or (MORE_THAN_ANY if needs_a_number else None),
            k_att=values["k_att"],
            k_trunc=values["k_trunc"] or None,
            init=recipe.init if "init" in unused else values["init"],
            curriculum=(recipe.curriculum or COPYING.curriculum) if has_curriculum else 0.0,
            seed=values["seed"],
        )

    def task_of(self, values: Values) -> sab.Task:
        if self.own_task is not None and values["task"] == YOURS:
            return self.own_task
        return inputs.make_task(values["task"], self.recipe_of(values).length)

    def begin(self, run: Run) -> Training:
        run.task = self.task_of(run.values)
        model = self.own_model if run.values["model"] == YOURS else None
        return training.start(self.recipe_of(run.values), run.task, model=model)

    def take_in(self, run: Run, training: Training) -> None:
        take_in_history(run, training.progress.history, run.task.metric)
        run.model = copy.deepcopy(training.model)

    def draw(self, values: Values) -> Picture:
        view = values["view"]
        run = self.picked
        if view == CURVES:
            return self.recorded_picture() if run is None else self.runs_picture(run)
        if run is None:
            subject = subject_of(None, None)
        elif isinstance(run.model, sab.SAB):
            subject = subject_of(run.model, run.task.example()[0])._replace(name=f"run {run.number}")
        else:
            reason = "has no model yet" if run.model is None else "is a model without memories"
            title = f"Run {run.number} {reason}, so this is its learning curve"
            return replace(self.runs_picture(run), title=title)
        return attention_of(subject, len(subject.x)) if view == ATTENTION else paths_of(subject)

    def runs_picture(self, picked: Run) -> Picture:
        axes = {heading: y_axis(heading) for run in self.runs for heading in run.curves} or {"": theme.PERCENT}
        steps = max(run.steps for run in self.runs) or self.recipe_of(picked.values).steps
        settings = ", ".join(picked.phrases.values())
        stamp = theme.measured(f"{self.origin}. The thick line is run {picked.number}: {settings}.")
        return live_picture(self.lines(), axes, steps, picked.report, stamp)

    def recorded_picture(self) -> Picture:
        """What is shown until the reader has trained a run: our runs with the usual budgets, and with one read."""
        name = heading("copying", "accuracy")
        lines = []
        reached = []
        for k_top, colour in {5: theme.METHOD, 1: theme.GREY}.items():
            runs = runs_at(results.load("sweep"), {"k_top": k_top, "k_att": 2, "k_trunc": 5})
            lines += [Line(f"k_top {k_top}", colour, {name: run.curve("accuracy")}) for run in runs]
            reached.append(f"{results.mean_accuracy(runs):.0%} with k_top {k_top}")
        title = f"On average, our recorded runs of SAB reach {', and '.join(reached)}"
        how = f"a line for each seed, at delay {COPYING.length}, k_att 2 and k_trunc 5."
        return live_picture(lines, {name: y_axis(name)}, COPYING.steps, title, theme.measured(how))
