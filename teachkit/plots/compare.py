"""A comparison of saved runs: a row for each group, with its seeds and their mean."""

from pathlib import Path

from teachkit import checks
from teachkit.experiments.compare import Comparison, Group
from teachkit.plots import Chart, Picture, export, theme
from teachkit.plots.arrange import arrange

ROW_HEIGHT = 44


def comparison_picture(comparison: Comparison) -> Picture:
    groups = comparison.groups
    names = telling_apart(groups)
    labels = [
        "<br>".join(theme.plain(f"{name} {group.settings[name]}") for name in names if group.settings[name])
        for group in groups
    ]
    x = theme.axis(theme.plain(f"{comparison.split} {comparison.metric}"), tickformat=comparison.spec)
    y = {"tickvals": list(range(len(groups))), "ticktext": labels, "range": [len(groups) - 0.5, -0.5]}
    chart = Chart("", x=x, y=y, height=max(ROW_HEIGHT, 20 * len(names)) * len(groups))
    for row, group in enumerate(groups):
        mean, interval = group.mean
        band = {"color": theme.tint(theme.METHOD, 0.25), "width": 12}
        chart.traces.append({"x": interval or [], "y": [row, row], "mode": "lines", "line": band, "hoverinfo": "x"})
        seeds = {"x": list(group.scores.values()), "y": [row] * len(group.scores), "marker": {"color": theme.METHOD}}
        chart.traces.append(
            seeds | {"mode": "markers", "text": [f"seed {seed}" for seed in group.scores], "hoverinfo": "x+text"}
        )
        tick = {"symbol": "line-ns-open", "color": theme.INK, "size": 18}
        chart.traces.append({"x": [mean], "y": [row], "mode": "markers", "marker": tick, "hoverinfo": "x"})
    others = [name for name in groups[0].settings if name not in names]
    subtitle = "A dot is a seed, and a stroke is the mean. With three seeds or more, a band gives its 95% interval."
    if others:
        subtitle += f" The rows also differ in {', '.join(others)}."
    runs = sum(len(group.scores) for group in groups)
    return Picture("Your runs, side by side", [chart], theme.measured(f"Runs: {runs}."), subtitle)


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
