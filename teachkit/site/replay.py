"""A training panel for a page that cannot train: an explorer of recorded runs, with a slider through their training."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

from teachkit.experiments.sab import results
from teachkit.explorers.explorer import Explorer, Stored, slider
from teachkit.explorers.live import Run, Trainer
from teachkit.explorers.sab.live import LiveTraining, take_in_history
from teachkit.plots import Picture

BUDGETS = ("k_top", "k_att", "k_trunc")
PROGRESS = "progress"
SHARES = [(f"{eighths / 8:.0%}", eighths / 8) for eighths in range(9)]
NOTE = "This page cannot train. It replays runs that were recorded."


def replay_of(panel: Trainer) -> Explorer:
    """It offers SAB's budgets, or SAS's variants, or the scopes of the reader's own variant."""
    sweep = sweep_for(panel)
    opening = panel.home | ({"seed": sweep[0].recipe.seed} if sweep else {})
    swept = {tuple(getattr(run.recipe, name) for name in (*BUDGETS, "seed")): run for run in sweep}
    panel.origin = "a recorded run"

    @cache
    def stages_with(**changes: Any) -> list[Run]:
        """The run as it was at each validation."""
        values = opening | changes
        run = Run(1, values, panel.phrases(values), state="is a recording")
        recorded = swept.get(tuple(values.get(name) for name in (*BUDGETS, "seed")))
        return [replace(stage) for stage in (replayed(run, recorded) if recorded else trained(run, panel))]

    def plot(progress: float, **changes: Any) -> Picture:
        """The chosen run part of the way through, beside the run that the panel opens with."""
        stages = stages_with(**changes)
        chosen = stages[round(progress * (len(stages) - 1))]
        first = stages_with(**{name: opening[name] for name in changes})[-1]
        panel.runs = [chosen] if chosen.phrases == first.phrases else [first, replace(chosen, number=2)]
        panel.pick_last()
        return panel.draw(opening | changes)

    names = BUDGETS if sweep else ["scope" if "scope" in panel.controls else "variant"]
    controls = {name: panel.controls[name] for name in names if name in panel.offered}
    presets = {name: changes for name, changes in panel.changes.items() if set(changes) <= set(controls)}
    stored = Stored({name: [getattr(run.recipe, name) for run in sweep] for name in BUDGETS})
    return Explorer(plot, controls | {PROGRESS: slider("training done", SHARES, 1)}, presets, NOTE, stored=stored)


def sweep_for(panel: Trainer) -> list[results.Result]:
    """The runs of the sweep of SAB's budgets, if they are what this panel would train."""
    changed = {name for name, value in panel.home.items() if value != panel.opening[name]}
    is_swept = isinstance(panel, LiveTraining) and panel.is_as_shipped and changed <= set(BUDGETS)
    return results.load("sweep").values if is_swept else []


def replayed(run: Run, recorded: results.Result) -> Iterator[Run]:
    run.steps = recorded.recipe.steps
    for count in range(1, len(recorded.history) + 1):
        take_in_history(run, recorded.history[:count], "accuracy")
        yield run


def trained(run: Run, panel: Trainer) -> Iterator[Run]:
    training = panel.begin(run)
    run.steps = training.steps
    for progress in chain([training.progress], training):
        if progress.history[-1]["step"] == progress.step:
            panel.take_in(run, training)
            yield run
