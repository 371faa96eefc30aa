"""The three ideas inside the kernels: an online softmax, lists in place of tiles, and ranks in place of a sort."""

import math

import plotly.graph_objects as go
import torch
from torch import Tensor

from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import BARE, OUTSIDE, Panel, axis
from teachkit.sas.ablations import as_mask
from teachkit.sas.gates import select

LOGITS = torch.tensor([[0.5, 1, 0], [0, 1.5, 0.5], [3, 1, 2], [1, 0, 1.5]])  # four tiles of three tokens
QUERIES = 2048
QUERIES_SHOWN = 128
BLOCK_SIZE = 32
RANKED = 10  # blocks


def online_figure(tiles: int, log_gate: float) -> go.Figure:
    """A softmax that has seen the first `tiles` tiles. The third tile has the gate."""
    logits = LOGITS + torch.tensor([0, 0, log_gate, 0])[:, None]
    peak = -math.inf
    total = 0.0
    peaks = {}
    totals = {}
    for number, tile in enumerate(logits[:tiles], 1):
        new_peak = max(peak, float(tile.max()))
        shrink = math.exp(peak - new_peak)
        total = total * shrink + float((tile - new_peak).exp().sum())
        peak = new_peak
        peaks[number] = peak
        totals[number] = total

    if tiles == 1:
        change = "starts the peak and the sum"
    elif shrink < 1:
        change = f"raises the peak, so the sum so far is multiplied by {shrink:.2f}"
    else:
        change = "does not raise the peak, so it simply adds to the sum"
    weights = {"so far": (logits[:tiles].flatten() - peak).exp() / total, "softmax of all": logits.flatten().softmax(0)}
    by_token = {name: dict(enumerate(each.tolist(), 1)) for name, each in weights.items()}
    running = {"peak": peaks, "sum of exp(logit − peak)": totals}
    charts = [
        Chart("Attention weights", by_token, x=axis("token, three to a tile"), digits=None, width=1.6),
        Chart("The running peak and sum", running, "line", axis("tile", dtick=1, range=[0.7, 4.3]), {"range": [0, 8]}),
    ]
    stamp = theme.schematic("made-up logits. The log of the third tile's gate is added to its logits.")
    return side_by_side(charts, f"Tile {tiles} {change}", stamp)


def choices(top_k: int, agreement: float) -> Tensor:
    """1 for each block that a query reads, [queries, blocks]. Its scores mix its own noise with shared scores."""
    noise = torch.randn(QUERIES + 1, QUERIES // BLOCK_SIZE, generator=torch.Generator().manual_seed(0))
    scores = (agreement * noise[0] + (1 - agreement) * noise[1:])[None, None]  # [1, 1, queries, blocks]
    history = torch.arange(QUERIES) // BLOCK_SIZE
    return as_mask(select(scores, history, top_k), history, scores)[0, 0]


def by_tile(read: Tensor, tile: int) -> Tensor:
    """What a kernel computes if a tile of queries visits every block that any of them reads. Both [queries, blocks]."""
    tiles = read.view(-1, tile, read.shape[1])  # [tiles, tile, blocks]
    return tiles.amax(1).repeat_interleave(tile, 0)


def tiles_figure(tile: int, top_k: int, agreement: float) -> go.Figure:
    """The work of three kernels, counted in pairs of a query and a block. The dense one has the same tiles."""
    chosen = choices(top_k, agreement)
    visited = by_tile(chosen, tile)
    causal = torch.arange(chosen.shape[1]) <= torch.arange(QUERIES)[:, None] // BLOCK_SIZE
    dense = float(by_tile(causal.float(), tile).sum())
    tiled = float(visited.sum()) / dense
    listed = float(chosen.sum()) / dense

    grid = Panel(1, (0, 0.58))
    bars = Panel(2, (0.68, 1))
    picture = grid.trace(
        "heatmap",
        name="tiles",
        z=(visited + chosen)[-QUERIES_SHOWN:].byte().numpy(),
        y0=QUERIES - QUERIES_SHOWN,
        dy=1,
        colorscale=[[0, "white"], [0.5, "#f8dcc3"], [1, theme.BLUE]],
        zmin=0,
        zmax=2,
        showscale=False,
        hovertemplate="query %{y}, block %{x}<extra></extra>",
    )
    work = bars.trace(
        "bar",
        name="work",
        x=["dense", "skip<br>empty tiles", "lists<br>of queries"],
        y=[1.0, tiled, listed],
        marker={"color": [theme.GREY, theme.ORANGE, theme.BLUE]},
        texttemplate="%{y:.0%}",
        hoverinfo="skip",
        showlegend=False,
        **OUTSIDE,
    )
    return theme.figure(
        [picture, work],
        f"Tiles of {theme.count(tile, 'query', 'queries')} do {tiled:.0%} of the dense work. "
        f"The chosen blocks alone are {listed:.0%} of the dense work",
        theme.schematic(
            f"{QUERIES:,} queries, and keys in blocks of {BLOCK_SIZE}. The scores are random: "
            f"{agreement:.0%} of each is shared by all queries, and {1 - agreement:.0%} is the query's own."
        ),
        height=440,
        margin={"t": 70, "b": 72},
        annotations=[
            grid.heading(f"The last {QUERIES_SHOWN} queries: chosen (dark), and computed in vain (orange)"),
            bars.heading("Work, as a share of dense"),
        ],
        **grid.axes(axis("block of keys", **BARE), axis("query", autorange="reversed", showgrid=False)),
        **bars.axes({}, {"range": [0, 1.12], "tickformat": ".0%"}),
    )


def ranks_figure(top_k: int, draw: int) -> go.Figure:
    """Top-K without a sort: each block counts the blocks that beat it. `draw` seeds the scores."""
    scores = torch.randint(10, [RANKED], generator=torch.Generator().manual_seed(draw))
    index = torch.arange(RANKED)
    higher = scores > scores[:, None]  # [block, rival]
    wins_the_tie = (scores == scores[:, None]) & (index < index[:, None])
    beaten = higher | wins_the_tie
    ranks = beaten.sum(1).tolist()
    names = [f"block {block}: {score}" for block, score in enumerate(scores.tolist())]

    grid = Panel(1, (0, 0.6))
    bars = Panel(2, (0.66, 1))
    comparisons = grid.trace(
        "heatmap",
        name="beaten",
        z=beaten.int().tolist(),
        y=names,
        text=[["beats it" if cell else "does not beat it" for cell in row] for row in beaten.tolist()],
        colorscale=[[0, theme.PALE], [1, theme.BLUE]],
        xgap=2,
        ygap=2,
        showscale=False,
        hovertemplate="%{y}<br>block %{x} %{text}<extra></extra>",
    )
    sums = bars.trace(
        "bar",
        name="rank",
        orientation="h",
        x=ranks,
        y=names,
        text=[f"{rank} <b>kept</b>" if rank < top_k else str(rank) for rank in ranks],
        marker={"color": [theme.TEAL if rank < top_k else theme.LIGHT for rank in ranks]},
        hoverinfo="skip",
        showlegend=False,
        **OUTSIDE,
    )
    kept = ", ".join(str(block) for block, rank in enumerate(ranks) if rank < top_k)
    return theme.figure(
        [comparisons, sums],
        f"A block is kept if its rank is below {top_k}. Kept: {kept}",
        theme.schematic("random scores. A tie goes to the lower index, so no two ranks are equal."),
        height=440,
        margin={"t": 70, "l": 110, "b": 72},
        annotations=[grid.heading("Dark where the rival beats the block"), bars.heading("The row's sum is its rank")],
        **grid.axes(axis("rival block", dtick=1, **BARE), axis("block and its score", autorange="reversed")),
        **bars.axes(axis("rank", range=[0, 12]), {"autorange": "reversed", "showticklabels": False}),
    )
