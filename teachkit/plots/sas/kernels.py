"""The three ideas inside the kernels: an online softmax, lists in place of tiles, and ranks in place of a sort."""

import plotly.graph_objects as go
import torch
from torch import Tensor

from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import BARE, Panel, axis
from teachkit.sas.ablations import as_mask
from teachkit.sas.gates import select

LOGITS = torch.tensor([[0.5, 1, 0], [0, 1.5, 0.5], [3, 1, 2], [1, 0, 1.5]])  # four tiles of three tokens
QUERIES, BLOCK = 2048, 32


def online_figure(tiles: int, log_gate: float) -> go.Figure:
    """The third tile has the gate."""
    logits = LOGITS + torch.tensor([0, 0, log_gate, 0])[:, None]
    peak, total, peaks, totals = -torch.inf, 0.0, {}, {}
    for number, tile in enumerate(logits[:tiles], 1):
        higher = max(peak, float(tile.max()))
        shrink = float(torch.tensor(peak - higher).exp())
        peak, total = higher, total * shrink + float((tile - higher).exp().sum())
        peaks[number], totals[number] = peak, total
    weights = {"so far": (logits[:tiles].flatten() - peak).exp() / total, "softmax of all": logits.flatten().softmax(0)}
    change = "starts the sums" if tiles == 1 else "leaves the old sums as they are"
    if 0 < shrink < 1:
        change = f"raises the peak, so the old sums shrink by {shrink:.2f}"
    by_token = {name: dict(enumerate(each.tolist(), 1)) for name, each in weights.items()}
    kept, by_tile = {"peak m": peaks, "sum of e<sup>z-m</sup>": totals}, axis("tile", dtick=1, range=[0.7, 4.3])
    charts = [
        Chart("Attention", by_token, x=axis("token, three to a tile"), digits=None, width=1.6),
        Chart("All that is kept, with the output", kept, "line", by_tile, {"range": [0, 8]}),
    ]
    stamp = theme.schematic("made-up logits. The third tile's log-gate is added to its logits.")
    return side_by_side(charts, f"Tile {tiles} {change}", stamp)


def choices(top_k: int, agreement: float) -> Tensor:
    """[queries, blocks]. A query's scores are its own noise, mixed with scores that all queries share."""
    noise = torch.randn(QUERIES + 1, QUERIES // BLOCK, generator=torch.Generator().manual_seed(0))
    scores, history = (agreement * noise[0] + (1 - agreement) * noise[1:])[None, None], torch.arange(QUERIES) // BLOCK
    return as_mask(select(scores, history, top_k), history, scores)[0, 0]


def tiles_figure(tile: int, top_k: int, agreement: float) -> go.Figure:
    chosen = choices(top_k, agreement)
    visited = chosen.view(-1, tile, chosen.shape[1]).amax(1).repeat_interleave(tile, 0)
    dense = float((torch.arange(QUERIES) // BLOCK + 1).sum())
    work = {
        "dense": 1.0,
        "skip empty tiles": float(visited.sum()) / dense,
        "lists of queries": float(chosen.sum()) / dense,
    }
    grid, bars = Panel(1, (0, 0.58), (0, 1)), Panel(2, (0.68, 1), (0, 1))
    heat = {"colorscale": [[0, "white"], [0.5, "#f8dcc3"], [1, theme.BLUE]], "zmin": 0, "zmax": 2, "showscale": False}
    heat["hovertemplate"] = "query %{y}, block %{x}<extra></extra>"
    look = {"marker": {"color": [theme.GREY, theme.ORANGE, theme.BLUE]}, "texttemplate": "%{y:.0%}"}
    names = [name.replace(" ", "<br>", 1) for name in work]
    traces = [
        grid.trace("heatmap", name="tiles", z=(visited + chosen)[-128:].byte().numpy(), y0=QUERIES - 128, dy=1, **heat),
        bars.trace("bar", name="work", x=names, y=[*work.values()], showlegend=False, textposition="outside", **look),
    ]
    return theme.figure(
        traces,
        f"Queries choose {work['lists of queries']:.0%} of the blocks, "
        f"and tiles of {tile} visit {work['skip empty tiles']:.0%}",
        theme.schematic(f"random scores for {QUERIES:,} queries, in blocks of {BLOCK}."),
        height=460,
        margin={"t": 75},
        annotations=[
            grid.heading("The last 128 queries: chosen (dark), and computed in vain (orange)"),
            bars.heading("Work, as a share of dense"),
        ],
        **grid.axes(axis("block of keys", **BARE), axis("query", autorange="reversed", showgrid=False)),
        **bars.axes({}, {"range": [0, 1.12], "tickformat": ".0%"}),
    )


def ranks_figure(top_k: int, draw: int) -> go.Figure:
    scores, index = torch.randint(10, [10], generator=torch.Generator().manual_seed(draw)), torch.arange(10)
    beaten = (scores > scores[:, None]) | ((scores == scores[:, None]) & (index < index[:, None]))
    ranks, names = beaten.sum(1).tolist(), [f"block {i}: {score}" for i, score in enumerate(scores.tolist())]
    grid, bars = Panel(1, (0, 0.6), (0, 1)), Panel(2, (0.66, 1), (0, 1))
    heat = {"colorscale": [[0, theme.PALE], [1, theme.BLUE]], "xgap": 2, "ygap": 2, "showscale": False}
    heat["hovertemplate"] = "%{y}; beaten by block %{x}: %{z}<extra></extra>"
    look = {
        "text": [f"{rank} <b>kept</b>" if rank < top_k else str(rank) for rank in ranks],
        "marker": {"color": [theme.TEAL if rank < top_k else theme.LIGHT for rank in ranks]},
        "textposition": "outside",
    }
    traces = [
        grid.trace("heatmap", name="beaten", z=beaten.int().tolist(), y=names, **heat),
        bars.trace("bar", name="rank", orientation="h", x=ranks, y=names, showlegend=False, **look),
    ]
    kept = ", ".join(str(block) for block, rank in enumerate(ranks) if rank < top_k)
    return theme.figure(
        traces,
        f"Each row counts for itself, and those beaten by fewer than {top_k} are kept: {kept}",
        theme.schematic("random scores. A tie goes to the lower index, so no two ranks are equal."),
        height=440,
        margin={"t": 75, "l": 110},
        annotations=[grid.heading("Dark where the column beats the row"), bars.heading("The row's sum is its rank")],
        **grid.axes(axis("rival block", dtick=1, **BARE), axis("block and score", autorange="reversed")),
        **bars.axes(axis("rank", range=[0, 12]), {"autorange": "reversed", "showticklabels": False}),
    )
