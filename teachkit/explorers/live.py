"""Trains a fresh SAB, or fresh SAS gates, while the reader watches."""

import copy
from dataclasses import asdict

import ipywidgets as widgets

from teachkit import sab
from teachkit.experiments import records
from teachkit.experiments.sab import training as train_sab
from teachkit.experiments.sab.recipes import Recipe, preset
from teachkit.experiments.sas import backbones
from teachkit.experiments.sas import training as train_sas
from teachkit.experiments.sas.recipes import RECALL, GateRecipe
from teachkit.experiments.sas.studies import VARIANTS
from teachkit.explorers.explorer import choice
from teachkit.explorers.sab.copying import MODEL, show_attention
from teachkit.explorers.trainer import Trainer
from teachkit.plots.sab.copying import History
from teachkit.plots.sas.selectors import SOFTMAX, training_figure

PATIENCE = 10  # validations in a row


def locked_on(history: History) -> bool:
    """Whether attention has settled on later memories, away from the symbols."""
    last = history[-PATIENCE:]
    return len(last) == PATIENCE and all(
        r["accuracy"] < 0.5 and (r["recent_share"] > 0.5 or r["early_share"] < 0.05) for r in last
    )


class LiveTraining(Trainer):
    def __init__(self, recipe: Recipe | None = None) -> None:
        self.recipe = recipe or preset("copying-live")
        starts = [("favour novelty (ours)", "novelty"), ("the sign reversed", "reversed"), ("random scorer", "wide")]
        self.init = choice("starting weights", starts, self.recipe.init)
        self.curriculum = widgets.Checkbox(True, description="curriculum", indent=False, layout={"width": "auto"})
        super().__init__(self.recipe.seed, self.init, self.curriculum)

    def show_recorded(self) -> None:
        (run,) = records.load(MODEL)["values"]
        self.show(sab.pretrained(MODEL), run["history"], run["best_step"], f"the recorded training of {MODEL}.")

    def show(self, model: sab.SAB, history: History, step: int, how: str) -> None:
        model.backend = "reference"
        self.picture.draw(lambda: show_attention(model, sab.Copying(50).example(), history, step, how))

    def train(self) -> str:
        curriculum = self.recipe.curriculum * self.curriculum.value
        recipe = self.recipe.but(seed=self.seed.value, init=self.init.value, curriculum=curriculum)
        training = train_sab.start(recipe, sab.Copying(recipe.length))
        onward = "Try another seed, or see the recorded run."
        how = f"training now, {recipe.hidden_size} units, seed {recipe.seed}. Validated at delay {recipe.length}."
        for now in self.validations(training):
            self.show(copy.deepcopy(training.model), now.history, now.step, how)  # type: ignore[arg-type]
            if locked_on(now.history):
                return f"This run has locked onto recent memories, so the symbols get no credit. {onward}"
        if not training.finished:
            return f"Stopped after {training.progress.step:,} steps."
        solved = training.solved(training.progress.history[-1])
        return f"{'Learned it.' if solved else 'Out of steps.'} {self.status.value} {'' if solved else onward}"


class LiveGates(Trainer):
    """Any variant on the tiny recall model, beside the recorded run of softmax gates with full scope."""

    def __init__(self, recipe: GateRecipe = RECALL) -> None:
        self.recipe, self.variant = recipe, choice("variant", VARIANTS, "sparse scope (SAS)")
        self.recorded = {run["label"]: run for run in reversed(records.load("sas-recall")["values"])}
        super().__init__(recipe.seed, self.variant)

    def show_recorded(self) -> None:
        self.show(self.recorded[self.variant.value], "recorded")

    def show(self, run: records.Stored, when: str) -> None:
        runs = [self.recorded[SOFTMAX] | {"label": f"{SOFTMAX} (recorded)"}, run]
        how = f"the tiny recall model, {when}, reading {self.recipe.top_k} of 15 blocks."
        self.picture.draw(lambda: training_figure(runs, self.recipe.steps, how))

    def train(self) -> str:
        recipe = self.recipe.but(**VARIANTS[self.variant.value], seed=self.seed.value)
        accelerator = train_sas.accelerator_for("auto")
        source = backbones.load_source(recipe.model, None, recipe.length)
        training = train_sas.start(recipe, train_sas.prepare(recipe, accelerator.device), source, accelerator)
        for now in self.validations(training):
            self.show({"label": self.variant.value, **asdict(now)}, "training now")
        return f"Done. {self.status.value}" if training.finished else f"Stopped after {training.progress.step:,} steps."
