"""What each of SAB's budgets does to learning."""

from statistics import mean

import plotly.graph_objects as go

from teachkit.experiments.sab.results import Result, Results, mean_accuracy, mean_steps_to_learn
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import PERCENT, Panel, Part, axis, stroke

Budgets = dict[str, int]
MEANINGS = {"k_top": "memories read", "k_att": "steps between memories", "k_trunc": "steps between cuts"}
NEVER = 1.2  # the height of a run that did not learn, as a share of the steps allowed
SEED_SPREAD = 0.09  # the gap between the dots of neighbouring seeds


def runs_at(record: Results, budgets: Budgets) -> list[Result]:
    return [run for run in record.values if all(getattr(run.recipe, name) == k for name, k in budgets.items())]


def values_of(record: Results, budget: str) -> list[int]:
    return sorted({getattr(run.recipe, budget) for run in record.values})


def sweep_figure(record: Results, budgets: Budgets) -> go.Figure:
    """A column for each budget, which varies while the other two stay as chosen. Each dot is a seed."""
    allowed = record.values[0].recipe.steps
    step_ticks = [0, allowed // 3, 2 * allowed // 3, allowed]
    accuracy_axis = PERCENT | {"dtick": 0.25}
    steps_axis = theme.ticks([*step_ticks, NEVER * allowed], [*(f"{step:,}" for step in step_ticks), "never"])
    steps_axis |= {"range": [0, (NEVER + 0.12) * allowed]}

    traces = []
    shapes = []
    layout: dict[str, Part] = {}
    for column, budget in enumerate(MEANINGS):
        across = (0.345 * column, 0.345 * column + 0.31)
        upper = Panel(1 + column, across, (0.53, 1))
        lower = Panel(4 + column, across, (0, 0.47))
        values = values_of(record, budget)
        groups = [runs_at(record, budgets | {budget: value}) for value in values]
        accuracies = [[run.accuracy for run in runs] for runs in groups]
        steps = [
            [NEVER * allowed if run.steps_to_learn is None else run.steps_to_learn for run in runs] for runs in groups
        ]
        traces.append(mean_line(upper, f"mean accuracy by {budget}", accuracies))
        traces.append(seed_dots(upper, f"accuracy by {budget}", accuracies, groups))
        traces.append(seed_dots(lower, f"steps by {budget}", steps, groups))

        chosen = values.index(budgets[budget])
        shapes += [panel.band(chosen - 0.5, chosen + 0.5) for panel in (upper, lower)]
        places = theme.BARE | theme.ticks(range(len(values)), values) | {"range": [-0.5, len(values) - 0.5]}
        first = column == 0
        layout |= upper.axes(
            places | {"showticklabels": False},
            axis("test accuracy" if first else "", showticklabels=first, **accuracy_axis),
        )
        layout |= lower.axes(
            axis(f"<b>{budget}</b>: {MEANINGS[budget]}", **places),
            axis("updates to 99%" if first else "", showticklabels=first, **steps_axis),
        )
    guide = "A dot is a seed, and the line is their mean. Each column varies one budget; the chosen setting is shaded."
    stamp = f"{stamp_of(record)}<br>{guide}"
    title = finding(record, budgets)
    return theme.figure(traces, title, stamp, 430, shapes=shapes, margin={"t": 48, "l": 76}, showlegend=False, **layout)


def mean_line(panel: Panel, name: str, groups: list[list[float]]) -> Part:
    means = [mean(group) for group in groups]
    hover = "mean %{y:.1%}<extra></extra>"
    return panel.trace("scatter", name=name, y=means, mode="lines", line=stroke(theme.LIGHT, 2), hovertemplate=hover)


def seed_dots(panel: Panel, name: str, heights: list[list[float]], groups: list[list[Result]]) -> Part:
    runs = [run for group in groups for run in group]
    x = [
        place + SEED_SPREAD * (number - (len(group) - 1) / 2)
        for place, group in enumerate(groups)
        for number in range(len(group))
    ]
    y = [height for group in heights for height in group]
    marker = {"size": 6, "color": theme.BLUE, "opacity": 0.8}
    text = [hover_text(run) for run in runs]
    return panel.trace("scatter", name=name, x=x, y=y, mode="markers", marker=marker, text=text, hoverinfo="text")


def hover_text(run: Result) -> str:
    reached = "never reached 99%" if run.steps_to_learn is None else f"reached 99% at update {run.steps_to_learn:,}"
    return f"seed {run.recipe.seed}: test accuracy {run.accuracy:.1%}<br>validation {reached}"


def curves_figure(record: Results, budgets: Budgets) -> go.Figure:
    """Every seed's learning curve at one setting."""
    runs = runs_at(record, budgets)
    recipe = runs[0].recipe
    series = {f"seed {run.recipe.seed}": run.curve("accuracy") for run in runs if not run.diverged}
    x = axis("training update", range=[0, recipe.steps])
    y = axis(f"validation accuracy at delay {recipe.length}", **PERCENT)
    stamp = f"{stamp_of(record)}<br>A curve ends when it passes {recipe.stop_at:.1%}."
    return side_by_side([Chart("", series, "curve", x, y)], finding(record, budgets), stamp, 430, margin={"t": 75})


def finding(record: Results, budgets: Budgets) -> str:
    runs = runs_at(record, budgets)
    setting = ", ".join(f"{name} {value}" for name, value in budgets.items())
    reached = sum(run.steps_to_learn is not None for run in runs)
    steps = mean_steps_to_learn(runs)
    when = "" if steps is None else f" (mean: update {steps:,.0f})"
    return f"{setting}: mean accuracy {mean_accuracy(runs):.1%}; {reached} of {len(runs)} seeds reach 99%{when}"


def stamp_of(record: Results) -> str:
    recipe = record.values[0].recipe
    curriculum = " with a curriculum" if recipe.curriculum else ""
    return theme.measured(
        f"copying at delay {recipe.length}{curriculum}, {recipe.hidden_size} units, at most {recipe.steps:,} updates, "
        f"gradient floor {recipe.gradient_floor:g}, {record.hardware}."
    )
