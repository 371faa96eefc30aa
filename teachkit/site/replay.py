"""A training panel for a page that cannot train: an explorer of recorded runs, with a slider through their training."""

from dataclasses import replace
from typing import Any

import plotly.graph_objects as go

from teachkit.experiments.sab import results
from teachkit.explorers.explorer import Controls, Explorer, Values, choice, slider
from teachkit.explorers.live import Run, Trainer
from teachkit.explorers.sab import live as sab_live
from teachkit.explorers.sas import live as sas_live
from teachkit.plots.sab.sweep import values_of
from teachkit.site.offers import BUDGETS, Offer

PROGRESS = "progress"
SHARES = [(f"{eighths / 8:.0%}", eighths / 8) for eighths in range(9)]
NOTE = "This page cannot train. It replays runs that were recorded."
RECORDED = "is a recording"


class Replay:
    """Draws the chosen run as it was part of the way through, beside the run that the panel opens with."""

    def __init__(self, panel: Trainer) -> None:
        self.panel = panel
        self.opening = panel.values
        self.stages: dict[str, list[Run]] = {}  # a run as it was at each validation, by its settings
        self.swept: dict[tuple[Any, ...], results.Result] = {}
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
        if not self.swept or values["view"] != sab_live.CURVES:
            return None
        if values["model"] != "sab" or not values["mental_updates"]:
            return None
        return self.swept[*(values[name] for name in BUDGETS), values["seed"]]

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

    def plot(self, progress: float, **changes: Any) -> go.Figure:
        values = self.opening | changes
        stages = self.stages_of(values)
        chosen = stages[round(progress * (len(stages) - 1))]
        first = self.stages_of(self.opening | {name: values[name] for name in ("seed", "view") if name in values})[-1]
        self.panel.keep([chosen] if chosen.phrases == first.phrases else [first, replace(chosen, number=2)])
        return self.panel.draw(values)

    def explorer(self, controls: Controls, repeatable: bool) -> Explorer:
        controls[PROGRESS] = slider("training done", SHARES, 1)
        explorer = Explorer(self.plot, controls, unused=self.unused, repeatable=repeatable)
        explorer.name = type(self.panel).__name__
        return explorer

    def unused(self, values: Values) -> list[str]:
        return list(self.panel.unused_controls(self.opening | values))


def from_record(run: Run, recorded: results.Result) -> list[Run]:
    stages = [replace(run, steps=recorded.recipe.steps) for _ in recorded.history]
    for count, stage in enumerate(stages, start=1):
        sab_live.take_in_history(stage, recorded.history[:count], "accuracy")
    return stages


def replay_of(panel: Trainer) -> tuple[Explorer, Offer]:
    replay = Replay(panel)
    if isinstance(panel, sab_live.LiveTraining) and panel.is_as_shipped:
        return budgets_replay(replay)
    if isinstance(panel, sas_live.LiveGates):
        return gates_replay(replay)
    return replay.explorer({}, repeatable=False), Offer(note=NOTE)


def budgets_replay(replay: Replay) -> tuple[Explorer, Offer]:
    """Every budget of the sweep, and for the opening budgets each of the models and each view."""
    sweep = results.load("sweep")
    replay.swept = {(*(getattr(run.recipe, name) for name in (*BUDGETS, "seed")),): run for run in sweep.values}
    seeds = sorted({run.recipe.seed for run in sweep.values})
    names = ("model", *BUDGETS, "mental_updates")
    controls = {name: replay.panel.controls[name] for name in names}
    controls["seed"] = choice("seed", seeds, seeds[0])
    controls["view"] = replay.panel.controls["view"]
    groups = [(*BUDGETS, "seed", PROGRESS), ("model", "mental_updates", "view", PROGRESS)]
    offer = Offer({name: values_of(sweep, name) for name in BUDGETS}, groups, note=NOTE, views_in_a_pack=45)
    return replay.explorer(controls, repeatable=True), offer


def gates_replay(replay: Replay) -> tuple[Explorer, Offer]:
    """Each of the course's variants, or else the reader's own with each scope."""
    controls = {name: control for name, control in replay.panel.controls.items() if name in ("variant", "scope")}
    values = {"variant": ()} if "scope" in controls else {}
    return replay.explorer(controls, repeatable=False), Offer(values, note=NOTE)
