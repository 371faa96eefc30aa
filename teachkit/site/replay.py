"""A training panel for a page that cannot train: an explorer of recorded runs, with a slider through their training."""

from dataclasses import replace
from typing import Any

from teachkit.experiments.sab import results
from teachkit.explorers.explorer import Explorer, Stored, Values, choice, slider
from teachkit.explorers.live import Run, Trainer
from teachkit.explorers.sab import live as sab_live
from teachkit.plots import Picture

BUDGETS = ("k_top", "k_att", "k_trunc")
SWEPT = (*BUDGETS, "seed")
PROGRESS = "progress"
SHARES = [(f"{eighths / 8:.0%}", eighths / 8) for eighths in range(9)]
NOTE = "This page cannot train. It replays runs that were recorded."
RECORDED = "is a recording"


class Replay:
    """Draws the chosen run as it was part of the way through, beside the run that the panel opens with."""

    def __init__(self, panel: Trainer) -> None:
        self.panel = panel
        self.opening = panel.home
        self.stages: dict[str, list[Run]] = {}  # a run as it was at each validation, by its settings
        self.swept: dict[tuple[Any, ...], results.Result] = {}  # by the values of SWEPT
        panel.origin = "a recorded run"

    def stages_of(self, values: Values) -> list[Run]:
        run = Run(1, values, self.panel.phrases(values), state=RECORDED)
        recorded = self.in_the_sweep(values)
        key = repr((run.phrases, run.seed, recorded is None))
        if key not in self.stages:
            self.stages[key] = self.trained(run) if recorded is None else from_record(run, recorded)
        return self.stages[key]

    def in_the_sweep(self, values: Values) -> results.Result | None:
        """The sweep's record has SAB's learning curve for each of the budgets, but no model to look inside."""
        if any(value != self.panel.opening[name] for name, value in values.items() if name not in SWEPT):
            return None
        return self.swept.get(tuple(values.get(name) for name in SWEPT))

    def trained(self, run: Run) -> list[Run]:
        training = self.panel.begin(run)
        run.steps = training.steps
        self.panel.take_in(run, training)
        stages = [replace(run)]
        for progress in training:
            if progress.history[-1]["step"] == progress.step:
                self.panel.take_in(run, training)
                stages.append(replace(run))
        return stages

    def plot(self, progress: float, **changes: Any) -> Picture:
        values = self.opening | changes
        stages = self.stages_of(values)
        chosen = stages[round(progress * (len(stages) - 1))]
        first = self.stages_of(self.opening | {name: values[name] for name in ("seed", "view") if name in values})[-1]
        self.panel.keep([chosen] if chosen.phrases == first.phrases else [first, replace(chosen, number=2)])
        return self.panel.draw(values)

    def explorer(self, names: list[str], stored: Stored) -> Explorer:
        """It has those of the named controls that the panel offers."""
        controls = {name: self.panel.controls[name] for name in names if name in self.panel.offered}
        if "seed" in controls:
            controls["seed"] = choice("seed", stored.values["seed"], self.opening["seed"])
        controls[PROGRESS] = slider("training done", SHARES, 1)
        presets = {name: changes for name, changes in self.panel.changes.items() if set(changes) <= set(controls)}
        return Explorer(self.plot, controls, presets, NOTE, unused=self.unused, stored=stored)

    def unused(self, values: Values) -> list[str]:
        return list(self.panel.unused_controls(self.opening | values))


def from_record(run: Run, recorded: results.Result) -> list[Run]:
    stages = [replace(run, steps=recorded.recipe.steps) for _ in recorded.history]
    for count, stage in enumerate(stages, start=1):
        sab_live.take_in_history(stage, recorded.history[:count], "accuracy")
    return stages


def replay_of(panel: Trainer) -> Explorer:
    """For SAS, each of the course's variants, or else the reader's own with each scope."""
    replay = Replay(panel)
    if isinstance(panel, sab_live.LiveTraining) and panel.is_as_shipped:
        return budgets_replay(replay)
    return replay.explorer(["scope"] if "scope" in panel.controls else ["variant"], Stored())


def budgets_replay(replay: Replay) -> Explorer:
    """Every budget of the sweep; each model in each view; and each model at each k_trunc."""
    sweep = results.load("sweep").values
    replay.swept = {tuple(getattr(run.recipe, name) for name in SWEPT): run for run in sweep}
    replay.opening = replay.opening | {"seed": sweep[0].recipe.seed}
    values = {name: sorted({getattr(run.recipe, name) for run in sweep} | {replay.opening[name]}) for name in SWEPT}
    groups = [(*SWEPT, PROGRESS), ("model", "mental_updates", "view", PROGRESS), ("model", "k_trunc", PROGRESS)]
    return replay.explorer(["model", *BUDGETS, "mental_updates", "seed", "view"], Stored(values, groups))
