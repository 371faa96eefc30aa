"""What each of SAB's budgets does to learning."""

from itertools import product

from teachkit.experiments.sab.results import Result, Results, mean_accuracy
from teachkit.plots import Box, Drawing, Picture, theme

Budgets = dict[str, int]
CELL = 34  # pixels
LEARNED = 0.95  # a mean accuracy below this is drawn as a failure


def runs_at(record: Results, budgets: Budgets) -> list[Result]:
    return [run for run in record.values if all(getattr(run.recipe, name) == k for name, k in budgets.items())]


def values_of(record: Results, budget: str) -> list[int]:
    return sorted({getattr(run.recipe, budget) for run in record.values})


def shown_k_atts(record: Results, budgets: Budgets) -> list[int]:
    return sorted({budgets["k_att"], values_of(record, "k_att")[-1]})


def sweep_picture(record: Results, budgets: Budgets) -> Picture:
    """A grid of k_top against k_trunc for the chosen k_att, and for the largest."""
    grids = [grid(record, k_att, budgets) for k_att in shown_k_atts(record, budgets)]
    subtitle = (
        f"A cell is the accuracy (%) that training reaches. Red is under {LEARNED:.0%}. Point at one for its seeds."
    )
    return Picture(finding(record, budgets), grids, stamp_of(record), subtitle)


def grid(record: Results, k_att: int, chosen: Budgets) -> Drawing:
    drawing = Drawing(400, 200, f"k_att {k_att}")
    xs = {k_trunc: 100 + 64 * place for place, k_trunc in enumerate(values_of(record, "k_trunc"))}
    ys = {k_top: 156 - CELL * place for place, k_top in enumerate(values_of(record, "k_top"))}
    for k_trunc, x in xs.items():
        drawing.text(f"k_trunc {k_trunc}" if k_trunc == 1 else str(k_trunc), (x, 186), theme.GREY, 13)
    for k_top, y in ys.items():
        drawing.text(f"k_top {k_top}", (0, y), theme.GREY, 13, "left")
    for k_trunc, k_top in product(xs, ys):
        budgets = {"k_top": k_top, "k_att": k_att, "k_trunc": k_trunc}
        runs = runs_at(record, budgets)
        accuracy = round(mean_accuracy(runs), 2)
        fill = (
            theme.tint(theme.METHOD, 0.2) if accuracy >= LEARNED else theme.tint(theme.WRONG, 0.85 * (1.05 - accuracy))
        )
        cell = Box(xs[k_trunc], ys[k_top], 62, CELL - 2)
        border = theme.INK if budgets == chosen else None
        drawing.box(cell, f"{100 * accuracy:.0f}", fill=fill, border=border, size=13, radius=2, width=2)
        drawing.target(cell, "seeds: " + ", ".join(f"{run.accuracy:.1%}" for run in runs), **budgets)
    return drawing


def finding(record: Results, budgets: Budgets) -> str:
    """The shortest windows that learn, with the chosen k_top, in each grid."""
    needs = []
    for k_att in shown_k_atts(record, budgets):
        settings = [budgets | {"k_att": k_att, "k_trunc": k_trunc} for k_trunc in values_of(record, "k_trunc")]
        enough = [each["k_trunc"] for each in settings if mean_accuracy(runs_at(record, each)) >= LEARNED]
        needs.append(f"k_att {k_att} " + (f"needs a k_trunc of {min(enough)}" if enough else "fails at every k_trunc"))
    return f"With k_top {budgets['k_top']}, {', and '.join(needs)}"


def stamp_of(record: Results) -> str:
    recipe = record.values[0].recipe
    seeds = len({run.recipe.seed for run in record.values})
    return theme.measured(f"copying at delay {recipe.length}, {seeds} seeds, at most {recipe.steps:,} updates each.")
