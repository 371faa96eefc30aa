"""A panel that trains while the reader watches, and keeps the runs. It trains on a thread, so that Stop answers."""

import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

import ipywidgets as widgets
from torch import nn

from teachkit.experiments.loop import Training
from teachkit.explorers.controls import look, row
from teachkit.explorers.explorer import Controls, Explorer, Presets, Values
from teachkit.plots import Picture
from teachkit.plots.live import Curves, Line

MORE_SEEDS = 3
REDRAW_EVERY = 0.3  # seconds
FINISHED = "has finished"


@dataclass(eq=False)
class Run:
    """A run that the panel keeps."""

    number: int
    values: Values  # of the controls, when it was started
    phrases: dict[str, str]  # a few words for each setting that applies, but for the seed. The first names the method.
    steps: int = 0  # the most that it may take
    state: str = "is starting. The first run takes longest to start"  # it completes "Run 1 ..."
    curves: Curves = field(default_factory=dict)
    score: str = ""  # at the latest validation, in words
    model: nn.Module | None = None  # a copy, from the latest validation
    task: Any = None  # what it is trained on

    @property
    def seed(self) -> int:
        return self.values["seed"]

    @property
    def report(self) -> str:
        return f"Run {self.number} {self.state}{f': {self.score}' if self.score else ''}"


def label_of(run: Run, runs: list[Run]) -> str:
    """The settings in which this run differs from any other. Where only seeds differ, its method."""
    differing = [
        phrase
        for setting, phrase in run.phrases.items()
        if any(other.phrases.get(setting, phrase) != phrase for other in runs)
    ]
    return ", ".join(differing) or next(iter(run.phrases.values()))


class Trainer(Explorer):
    """A subclass says how a run is described, started, measured and drawn."""

    origin = "trained on this machine"  # for the picture's stamp

    def __init__(self, settings: Controls, seed: int, views: Controls | None = None) -> None:
        self.runs: list[Run] = []
        self.numbers = count(1)
        self.stopping = threading.Event()
        self.drawing = threading.RLock()
        self.thread = threading.Thread()
        self.is_training = False
        seed_box = widgets.BoundedIntText(seed, min=0, max=2**31, description="seed", **look(110))
        self.settings = settings | {"seed": seed_box}
        self.views = {"run": widgets.Dropdown(description="run", **look())} | (views or {})
        controls = self.settings | self.views
        super().__init__(lambda **values: self.draw(values), controls, unused=self.unused_controls)
        self.name = "training"

    def actions(self) -> dict[str, Callable[[], None]]:
        return {
            "Train": lambda: self.start([self.values["seed"]]),
            "Stop": self.stopping.set,
            "Three more seeds": self.start_more_seeds,
            "Remove run": lambda: self.keep([run for run in self.runs if run is not self.picked]),
            "Remove all": lambda: self.keep([]),
        } | {name: action for name, action in super().actions().items() if name != "Reset"}

    def rows(self) -> list[widgets.Widget]:
        settings = [self.controls[name] for name in self.offered if name in self.settings]
        views = [control for name, control in self.views.items() if name in ("run", *self.offered)]
        return [row(settings), row([*self.buttons.values(), *views, self.tools()])]

    def offer(self, names: list[str], presets: Presets) -> None:
        super().offer(names, presets)
        self.buttons["Train"].button_style = "primary"
        self.enable_buttons()

    def phrases(self, values: Values) -> dict[str, str]:
        """A few words for each setting that applies."""
        raise NotImplementedError

    def colour(self, values: Values) -> str:
        raise NotImplementedError

    def begin(self, run: Run) -> Training:
        raise NotImplementedError

    def take_in(self, run: Run, training: Training) -> None:
        """Brings the run up to date with the training's latest validation."""
        raise NotImplementedError

    def draw(self, values: Values) -> Picture:
        raise NotImplementedError

    def unused_controls(self, values: Values) -> Collection[str]:
        return [] if self.runs else ["run"]

    @property
    def picked(self) -> Run | None:
        return next((run for run in self.runs if run.number == self.controls["run"].value), None)

    def lines(self) -> list[Line]:
        return [
            Line(label_of(run, self.runs), self.colour(run.values), run.curves, run.number, run is self.picked)
            for run in self.runs
        ]

    def redraw(self, change: object = None) -> None:
        with self.drawing:
            super().redraw()
            self.enable_buttons()

    def enable_buttons(self) -> None:
        for name, control in self.buttons.items():
            lacks_a_run = name.startswith("Remove") and not self.runs
            control.disabled = lacks_a_run or self.is_training != (name == "Stop")

    def keep(self, runs: list[Run]) -> None:
        with self.drawing:
            self.runs = runs
            self.pick_last()
            self.redraw()

    def pick_last(self) -> None:
        """Lists the runs in their menu, without drawing."""
        self.paused = True
        menu = self.controls["run"]
        menu.options = [(f"{run.number}: seed {run.seed}, {label_of(run, self.runs)}", run.number) for run in self.runs]
        menu.value = self.runs[-1].number if self.runs else None
        self.paused = False

    def start_more_seeds(self) -> None:
        """Trains the present settings with seeds that they have not had."""
        phrases = self.phrases(self.values)
        taken = {run.seed for run in self.runs if run.phrases == phrases}
        fresh = (seed for seed in count(self.values["seed"]) if seed not in taken)
        self.start(list(islice(fresh, MORE_SEEDS)))

    def start(self, seeds: list[int]) -> None:
        if self.is_training:
            return
        self.is_training = True
        self.stopping.clear()
        self.thread = threading.Thread(target=self.train_seeds, args=(self.values, seeds), daemon=True)
        self.thread.start()

    def train_and_wait(self) -> Run:
        """Presses Train, and returns the run once it has ended."""
        self.buttons["Train"].click()
        self.thread.join()
        return self.runs[-1]

    def train_seeds(self, values: Values, seeds: list[int]) -> None:
        failure = None
        for seed in seeds:
            run = Run(next(self.numbers), values | {"seed": seed}, self.phrases(values))
            self.keep([*self.runs, run])
            try:
                self.train(run)
            except Exception as error:  # a thread's exception would show nowhere
                run.state = "failed"
                failure = error
            if run.state == FINISHED:  # it takes the place of the runs that it repeats
                self.keep([*(old for old in self.runs if (old.phrases, old.seed) != (run.phrases, seed)), run])
            if failure or self.stopping.is_set():
                break
        self.is_training = False
        self.redraw()
        if failure:
            self.fail(failure)

    def train(self, run: Run) -> None:
        training = self.begin(run)
        progress = training.progress
        run.steps = training.steps
        run.state = "is training now"
        self.take_in(run, training)
        next_redraw = 0.0
        with closing(iter(training)) as steps:
            while not self.stopping.is_set() and next(steps, None):
                if progress.history[-1]["step"] == progress.step and time.monotonic() > next_redraw:
                    self.take_in(run, training)
                    self.redraw()
                    next_redraw = time.monotonic() + REDRAW_EVERY
        if progress.history[-1]["step"] != progress.step:  # so that the curve ends where the run did
            progress.history.append({"step": progress.step, **training.validate()})
        run.state = FINISHED if training.finished else "was stopped"
        self.take_in(run, training)

    def retire(self) -> None:
        self.stopping.set()
        with self.drawing:
            super().retire()
