"""Does SAB reproduce? Length transfer, failed seeds, the released code, and the cost of a growing memory."""

from collections import defaultdict
from statistics import mean
from typing import Any

import plotly.graph_objects as go
import torch

from teachkit import sab
from teachkit.data import drawing_from
from teachkit.experiments.records import Stored
from teachkit.papers import sab as paper
from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import PERCENT, axis, log_axis


def transfer_figure(record: Stored, seed: int | None = None) -> go.Figure:
    """One seed, or all of them."""
    series: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for run in (run for run in record["values"] if seed in (None, run["recipe"]["seed"])):
        for delay, accuracy in run["transfer"].items():
            series[run["label"]][int(delay)].append(accuracy)
    if not series:
        raise ValueError(
            f"seed must be one of {sorted({run['recipe']['seed'] for run in record['values']})}, got {seed}"
        )
    ((far, stated),), delays = paper.TRANSFER.rows["SAB"].items(), list(series["fixed delay"])
    chart = Chart("", series, "line", log_axis("test delay", delays), axis("accuracy", **PERCENT))
    ours = [mean(series[label][far]) for label in ("fixed delay", "curriculum")]
    seeds = "mean and range over all seeds" if seed is None else f"seed {seed}"
    title = "At 50 times the training delay: {:.0%} after a fixed delay, {:.0%} after a curriculum".format(*ours)
    stamp = theme.measured(f"64 units, no training delay above 100, {seeds}.")
    figure = side_by_side([chart], title, f"{stamp}<br>{theme.reported(paper.TRANSFER.source)}", margin={"r": 45})
    point = {"x": [far], "y": [stated / 100], "marker": {"symbol": "diamond", "size": 13, "color": theme.ORANGE}}
    label = {"text": [f"<b>{stated:.0f}%</b>"], "textposition": "middle right", "cliponaxis": False}
    return figure.add_scatter(name="reported SAB", mode="markers+text", showlegend=True, **point, **label)


def seed_figure(run: Stored) -> go.Figure:
    names = {
        "accuracy": "accuracy",
        "early_share": "attention on steps 1-12",
        "recent_share": "attention on the last 20 steps",
    }
    series = {name: {row["step"]: row[key] for row in run["history"]} for key, name in names.items()}
    last, recipe = run["history"][-1], run["recipe"]
    axes = axis("training step", range=[0, recipe["steps"]]), axis("on validation", **PERCENT)
    title = "Seed {seed} ends at {accuracy:.0%}, with {early_share:.0%} of its attention on the symbols"
    how = f"SAB (5, 5) at a fixed delay of {recipe['length']}, {recipe['hidden_size']} units, {run['label']}."
    return side_by_side([Chart("", series, "curve", *axes)], title.format(**recipe | last), theme.measured(how))


@torch.no_grad()
def query_figure(angle: int, k_top: int) -> go.Figure:
    """Eight random memories and two random scorers. The query turns in a plane."""
    with drawing_from(torch.Generator().manual_seed(0)):
        models = {"Algorithm 1": sab.SAB(1, 6, 1, k_top=k_top), "released code": sab.ReleasedSAB(1, 6, 1, k_top=k_top)}
        memories, plane = torch.randn(1, 8, 6), 4 * torch.randn(2, 6)

    def read(model: sab.SAB, degrees: int) -> tuple[torch.Tensor, torch.Tensor]:
        turn = torch.tensor(float(degrees)).deg2rad()
        scores = model.score((turn.cos() * plane[0] + turn.sin() * plane[1])[None], model.key(memories))
        return scores[0], model.weigh(scores)[0]

    now = {name: read(model, angle) for name, model in models.items()}
    scores, weights = ({name: dict(enumerate(each[i].tolist(), 1)) for name, each in now.items()} for i in (0, 1))
    moved = [float((now[name][1] - read(model, 0)[1]).abs().sum() / 2) for name, model in models.items()]
    return side_by_side(
        [
            Chart("Scores", scores, "line", axis("memory", dtick=1), axis("score", range=[-2, 2])),
            Chart("Weights", weights, "bar", axis("memory"), axis("weight", range=[0, 1.1]), None),
        ],
        f"Turning the query by {angle}° moves {moved[0]:.0%} of Algorithm 1's weight, "
        f"and {moved[1]:.0%} of the released code's",
        theme.schematic("random memories and weights, through sab.SAB and sab.ReleasedSAB."),
    )


def cost_figure(k_top: int, k_att: int) -> go.Figure:
    lengths = [100, 300, 1000, 3000, 10_000]
    stored = {length: torch.arange(length) // k_att for length in lengths}  # on entering each step
    series = {
        "memories scored": {length: int(counts.sum()) for length, counts in stored.items()},
        "memories read": {length: int((counts - 1).clamp(0, k_top).sum()) for length, counts in stored.items()},
        "states stored": {length: length // k_att for length in lengths},
    }
    scored, read, _ = (each[lengths[-1]] for each in series.values())
    axes = log_axis("sequence length", lengths), axis("over the whole sequence", type="log", range=[0, 8], dtick=2)
    title = f"Over 10,000 steps, {scored / read:,.0f} memories are scored for each one that is read"
    stamp = theme.schematic("counts that follow from Algorithm 1, with no ties.")
    return side_by_side([Chart("", series, "line", *axes)], title, stamp)
