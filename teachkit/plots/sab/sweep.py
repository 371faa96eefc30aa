"""What each of SAB's budgets does to learning."""

import math
from itertools import product

from teachkit.experiments.sab.results import Result, Results, mean_accuracy
from teachkit.plots import Box, Drawing, Picture, theme

Budgets = dict[str, int]
CELL = 38  # pixels
LEARNED = 0.95  # a mean accuracy below this is drawn as a failure


def runs_at(record: Results, budgets: Budgets) -> list[Result]:
    return [run for run in record.values if all(getattr(run.recipe, name) == k for name, k in budgets.items())]


def values_of(record: Results, budget: str) -> list[int]:
    return sorted({getattr(run.recipe, budget) for run in record.values})


def sweep_picture(record: Results, chosen: Budgets) -> Picture:
    """A grid of k_att against k_trunc, at the chosen k_top."""
    xs = {k_trunc: 190 + 64 * place for place, k_trunc in enumerate(values_of(record, "k_trunc"))}
    ys = {k_att: 62 + CELL * place for place, k_att in enumerate(values_of(record, "k_att"))}
    drawing = Drawing(480, 50 + CELL * len(ys))
    drawing.text("steps between cuts (k_trunc)", (318, 8), theme.GREY)
    drawing.text("stored (k_att)", (0, 32), theme.GREY, anchor="left")
    for k_trunc, x in xs.items():
        drawing.text(str(k_trunc), (x, 32), bold=True)
    for k_att, y in ys.items():
        drawing.text("every step" if k_att == 1 else f"1 step in {k_att}", (0, y), anchor="left", bold=True)
    for k_trunc, k_att in product(xs, ys):
        budgets = chosen | {"k_att": k_att, "k_trunc": k_trunc}
        runs = runs_at(record, budgets)
        accuracy = round(mean_accuracy(runs), 2)
        failure = theme.tint(theme.WRONG, 0.85 * (1.05 - accuracy))
        fill = theme.tint(theme.METHOD, 0.2) if is_learned(runs) else failure
        cell = Box(xs[k_trunc], ys[k_att], 62, CELL - 2)
        border = theme.INK if budgets == chosen else None
        drawing.box(cell, f"{accuracy:.0%}", fill=fill, border=border, radius=2, width=2)
        drawing.target(cell, "seeds: " + ", ".join(f"{run.accuracy:.1%}" for run in runs), **budgets)
    subtitle = f"The accuracy that training reaches with k_top {chosen['k_top']}. Red is under {LEARNED:.0%}."
    return Picture(finding(record, chosen), [drawing], stamp_of(record), subtitle)


def finding(record: Results, chosen: Budgets) -> str:
    """From the shortest window that learns, in each row."""
    needs = []
    for k_att in values_of(record, "k_att"):
        row = {k: runs_at(record, chosen | {"k_att": k_att, "k_trunc": k}) for k in values_of(record, "k_trunc")}
        needs.append(min((k for k, runs in row.items() if is_learned(runs)), default=math.inf))
    if needs == sorted(needs) and needs[0] < needs[-1]:
        return "The fewer states SAB stores, the longer its gradient must walk"
    if min(needs) == math.inf:
        return f"With k_top {chosen['k_top']}, no setting learns"
    return f"With k_top {chosen['k_top']}, the shortest window that learns has k_trunc {min(needs)}"


def is_learned(runs: list[Result]) -> bool:
    return round(mean_accuracy(runs), 2) >= LEARNED


def stamp_of(record: Results) -> str:
    recipe = record.values[0].recipe
    seeds = len({run.recipe.seed for run in record.values})
    return theme.measured(f"copying at delay {recipe.length}, {seeds} seeds, at most {recipe.steps:,} updates each.")
