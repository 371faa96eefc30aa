"""What each of SAB's budgets does to learning."""

from statistics import mean

import plotly.graph_objects as go

from teachkit.experiments.records import Stored
from teachkit.plots import theme
from teachkit.plots.theme import BARE, PERCENT, Panel, axis, stroke

SHADED: theme.Part = {"colorscale": theme.SHADES, "zmin": 0, "zmax": 1, "showscale": False}


def curve(
    panel: theme.Panel, history: list[Stored], key: str, name: str, line: theme.Part, **options: object
) -> theme.Part:
    steps = [row["step"] for row in history]
    values = [row[key] for row in history]
    return panel.trace("scatter", mode="lines", name=name, x=steps, y=values, line=line, **options)


def sweep_figure(record: Stored, k_top: int, k_att: int, k_trunc: int) -> go.Figure:
    """Every seed's learning curve at one setting, beside the mean test accuracy of its neighbours."""
    runs = record["values"]

    def at(*budgets: int) -> list[Stored]:
        return [run for run in runs if tuple(run["recipe"][name] for name in ("k_top", "k_att", "k_trunc")) == budgets]

    tops, truncs = (sorted({run["recipe"][name] for run in runs}) for name in ("k_top", "k_trunc"))
    grid = [[mean(run["test"]["accuracy"] for run in at(top, k_att, trunc)) for top in tops] for trunc in truncs]
    left, right, chosen = Panel(1, (0, 0.52), (0, 1)), Panel(2, (0.63, 1), (0, 1)), at(k_top, k_att, k_trunc)
    traces = [
        curve(left, run["history"], "accuracy", f"seed {run['recipe']['seed']}", stroke(colour, 2.5))
        for run, colour in zip(chosen, (theme.BLUE, theme.GOLD, theme.SKY), strict=True)
    ]
    numbers = {"texttemplate": "%{z:.0%}", "hovertemplate": "%{z:.1%}<extra></extra>"}
    traces.append(right.trace("heatmap", name="mean", z=grid, xgap=2, ygap=2, **SHADED, **numbers))
    recipe, x, y = chosen[0]["recipe"], tops.index(k_top), truncs.index(k_trunc)
    cell = (x - 0.5, x + 0.5), (y - 0.5, y + 0.5)
    scores = ", ".join(f"{run['test']['accuracy']:.0%}" for run in chosen)
    how = f"copying at delay {recipe['length']}, {recipe['hidden_size']} units, {record['hardware']}."
    return theme.figure(
        traces,
        f"With k_top {k_top}, k_att {k_att} and k_trunc {k_trunc}, the seeds reach {scores}",
        theme.measured(f"{how} A curve ends when validation passes {recipe['stop_at']:.1%}."),
        height=420,
        shapes=[theme.shape("rect", *cell, stroke(theme.ORANGE, 4), xref=right.x, yref=right.y)],
        annotations=[left.heading("Validation accuracy"), right.heading(f"Mean test accuracy at k_att {k_att}")],
        **left.axes(axis("training step", range=[0, recipe["steps"]]), PERCENT),
        **right.axes(
            axis("k_top", **BARE, **theme.ticks(range(len(tops)), tops)),
            axis("k_trunc", **BARE, **theme.ticks(range(len(truncs)), truncs)),
        ),
    )
