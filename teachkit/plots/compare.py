"""A comparison of saved runs: a row for each group, with its seeds and their mean."""

from pathlib import Path
from typing import Any

import numpy as np

from teachkit import checks
from teachkit.experiments.compare import Comparison, Group
from teachkit.plots import Chart, Picture, export, theme
from teachkit.plots.arrange import arrange

ROW_HEIGHT = 44


def comparison_picture(comparison: Comparison) -> Picture:
    groups = comparison.groups
    names = telling_apart(groups)
    x = theme.axis(theme.plain(f"{comparison.split} {comparison.metric}"), tickformat=comparison.spec)
    rows = [[f"{name} {group.settings[name]}" for name in names if group.settings[name]] for group in groups]
    labels = ["<br>".join(map(theme.plain, row)) for row in rows]
    y = theme.ticks(range(len(groups)), labels) | {"range": [len(groups) - 0.5, -0.5], "zeroline": False}
    traces = [trace for row, group in enumerate(groups) for trace in marks(group, row)]
    chart = Chart("", traces, x=x, y=y, height=max(ROW_HEIGHT, 20 * len(names)) * len(groups))
    subtitle = "A dot is a seed, and a stroke is the mean. With three seeds or more, a band gives its 95% interval."
    if others := [name for name in groups[0].settings if name not in names]:
        subtitle += f" The rows also differ in {', '.join(others)}."
    runs = theme.count(sum(len(group.scores) for group in groups), "saved run", "saved runs")
    return Picture("Your runs, side by side", [chart], theme.measured(runs), subtitle)


def marks(group: Group, row: int) -> list[dict[str, Any]]:
    mean, interval = group.mean
    heights = np.linspace(row - 0.3, row + 0.3, len(group.scores) + 2)[1:-1]  # so that equal scores both show
    band = {"color": theme.tint(theme.METHOD, 0.2), "width": 20}
    stroke = {"symbol": "line-ns-open", "color": theme.INK, "size": 20}
    seeds = {"x": list(group.scores.values()), "y": list(heights), "text": [f"seed {seed}" for seed in group.scores]}
    return [
        {"x": interval or [], "y": [row, row], "mode": "lines", "line": band, "hoverinfo": "x"},
        {"x": [mean], "y": [row], "mode": "markers", "marker": stroke, "hoverinfo": "x"},
        {**seeds, "mode": "markers", "marker": {"color": theme.METHOD}, "hoverinfo": "x+text"},
    ]


def telling_apart(groups: list[Group]) -> list[str]:
    """The settings that label a row. One that separates no further rows is left out."""

    def distinct(names: list[str]) -> int:
        return len({tuple(group.settings[name] for name in names) for group in groups})

    names: list[str] = []
    for name in groups[0].settings:
        if distinct([*names, name]) > distinct(names):
            names.append(name)
    return names


def save(comparison: Comparison, path: str | Path) -> None:
    """Writes the picture in the format that the path's suffix names. It replaces only a file that teachkit wrote."""
    path = Path(path).expanduser()
    checks.one_of(export.FORMATS, suffix=path.suffix[1:])
    export.write({path: arrange(comparison_picture(comparison))})
