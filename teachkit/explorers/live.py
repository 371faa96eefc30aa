"""Trains a fresh SAB while the reader watches."""

import copy
import threading
from contextlib import closing

import ipywidgets as widgets

from teachkit import sab
from teachkit.experiments import records, train_sab
from teachkit.experiments.recipes import Recipe, preset
from teachkit.explorers.copying import MODEL, show_attention
from teachkit.explorers.explorer import button, row
from teachkit.explorers.picture import Picture
from teachkit.plots.copying import History

PATIENCE = 8  # validations in a row


def locked_on(history: History) -> bool:
    """Whether attention has settled on the newest memories, away from the symbols."""
    last = history[-PATIENCE:]
    return len(last) == PATIENCE and all(r["recent_share"] > 0.8 and r["accuracy"] < 0.5 for r in last)


class LiveTraining(widgets.VBox):
    """Training runs on a thread, so that Stop and the other explorers still answer."""

    def __init__(self, recipe: Recipe | None = None) -> None:
        self.recipe = recipe or preset("copying-live")
        self.stopping, self.thread = threading.Event(), threading.Thread()
        look = {"style": {"description_width": "initial"}, "layout": {"width": "auto"}}
        self.seed = widgets.BoundedIntText(self.recipe.seed, min=0, max=9999, description="seed", **look)
        starts = [("favour novelty (ours)", "novelty"), ("the sign reversed", "reversed"), ("random scorer", "wide")]
        self.init = widgets.Dropdown(options=starts, value=self.recipe.init, description="starting weights", **look)
        self.curriculum = widgets.Checkbox(True, description="curriculum", indent=False, **look)
        self.settings = [self.seed, self.init, self.curriculum]
        actions = {
            "Train": self.start,
            "Stop": self.stop,
            "Another seed": self.reseed,
            "Recorded run": self.show_recorded,
        }
        self.buttons = {name: button(name, action) for name, action in actions.items()}
        self.buttons["Train"].button_style = "primary"
        self.status, self.picture = widgets.Label(), Picture()
        super().__init__([row([*self.buttons.values(), *self.settings]), self.status, self.picture])
        self.show_recorded()
        self.enable(running=False)

    def start(self) -> None:
        if not self.thread.is_alive():
            self.stopping.clear()
            self.enable(running=True)
            self.status.value = "Starting. If the kernels have never run here, they compile first."
            self.thread = threading.Thread(target=self.run, daemon=True)
            self.thread.start()

    def stop(self) -> None:
        self.stopping.set()

    def reseed(self) -> None:
        self.seed.value += 1
        self.start()

    def show_recorded(self) -> None:
        (run,) = records.load(MODEL)["values"]
        self.show(sab.pretrained(MODEL), run["history"], run["best_step"], f"the recorded training of {MODEL}.")
        self.status.value = "This is the recorded run. Press Train to make your own."

    def show(self, model: sab.SAB, history: History, step: int, how: str) -> None:
        model.backend = "reference"
        self.picture.draw(lambda: show_attention(model, sab.Copying(50).example(), history, step, how))

    def enable(self, running: bool) -> None:
        for control in (*self.buttons.values(), *self.settings):
            control.disabled = running != (control is self.buttons["Stop"])

    def run(self) -> None:
        try:
            recipe = self.recipe.but(seed=self.seed.value, init=self.init.value)
            self.status.value = self.train(recipe if self.curriculum.value else recipe.but(curriculum=0))
        except Exception as error:  # a thread's exception would show nowhere
            self.picture.fail(error)
            self.status.value = "Training failed."
        finally:
            self.enable(running=False)

    def train(self, recipe: Recipe) -> str:
        """Returns how it ended."""
        training = train_sab.start(recipe, sab.Copying(recipe.length))
        history, onward = training.progress.history, "Try another seed, or see the recorded run."
        how = f"training now, {recipe.hidden_size} units, seed {recipe.seed}. Validated at delay {recipe.length}."
        with closing(iter(training)) as steps:
            for now in steps:
                if self.stopping.is_set():
                    return f"Stopped after {now.step:,} steps."
                if history[-1]["step"] == now.step:
                    self.show(copy.deepcopy(training.model), history, now.step, how)  # type: ignore[arg-type]
                    self.status.value = f"Step {now.step:,}: {history[-1]['accuracy']:.1%} after {now.seconds:.0f} s."
                    if locked_on(history):
                        return f"This run has locked onto the newest memories, so the symbols get no credit. {onward}"
        solved = training.solved(history[-1])
        return f"{'Learned it.' if solved else 'Out of steps.'} {self.status.value} {'' if solved else onward}"

    def __repr__(self) -> str:
        return "A Train button: choose Run > Run All Cells in JupyterLab to use it."
