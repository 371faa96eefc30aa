"""The three ideas inside the kernels: an online softmax, lists in place of tiles, and bisection in place of a sort."""

import math
from dataclasses import dataclass

import plotly.graph_objects as go
import torch
from torch import Tensor

from teachkit.plots import theme
from teachkit.plots.charts import Chart, side_by_side
from teachkit.plots.theme import BARE, OUTSIDE, Panel, Part, axis
from teachkit.sas.ablations import as_mask
from teachkit.sas.gates import select

LOGITS = torch.tensor([[0.5, 1, 0], [0, 1.5, 0.5], [3, 1, 2], [1, 0, 1.5]])  # four tiles of three tokens
QUERIES = 2048
QUERIES_SHOWN = 128
BLOCK_SIZE = 32
CANDIDATES = 16  # blocks
ROUNDS = 6
SCORE_LIMIT = 2**ROUNDS  # the scores are whole numbers below this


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
            grid.heading(f"The last {QUERIES_SHOWN} queries: chosen (blue), and computed in vain (orange)"),
            bars.heading("Work, as a share of dense"),
        ],
        **grid.axes(axis("block of keys", **BARE), axis("query", autorange="reversed", showgrid=False)),
        **bars.axes({}, {"range": [0, 1.12], "tickformat": ".0%"}),
    )


@dataclass
class Round:
    """One round of bisection. The cut-off is known to be at least `low`, and below `high`."""

    low: int
    high: int
    guess: int
    reached: int  # how many scores are at least the guess


def bisect(scores: list[int], top_k: int) -> tuple[list[Round], int]:
    """The rounds, and the cut-off that they find. More than top_k scores reach it only if some tie on it."""
    rounds = []
    low = 0
    high = SCORE_LIMIT
    while low + 1 < high:
        guess = (low + high) // 2
        reached = sum(score >= guess for score in scores)
        rounds.append(Round(low, high, guess, reached))
        if reached == top_k:
            return rounds, guess
        if reached > top_k:
            low = guess
        else:
            high = guess
    return rounds, low


def bisection_title(last: Round, number: int, top_k: int, tie: int | None) -> str:
    """`tie` is the cut-off, if this round ends the search on a tie."""
    found = f"Round {number}: {theme.count(last.reached, 'score reaches', 'scores reach')} the guess of {last.guess}"
    if tie is not None:
        return f"{found}. Only {tie} is left as the cut-off, and blocks tie on it: the lower index wins"
    if last.reached == top_k:
        return f"{found}. That is exactly top_k, so the search is over"
    if last.reached > top_k:
        return f"{found}. We want only {top_k}, so the next guess is higher"
    return f"{found}. We want {top_k}, so the next guess is lower"


def scores_panel(panel: Panel, scores: list[int], marked: list[bool], last: Round) -> tuple[Part, list[Part]]:
    """The bars, and the shapes that show the range and the guess."""
    bars = panel.trace(
        "bar",
        name="scores",
        y=scores,
        marker={"color": [theme.TEAL if is_marked else theme.LIGHT for is_marked in marked]},
        texttemplate="%{y}",
        hovertemplate="block %{x} scores %{y}<extra></extra>",
        showlegend=False,
        **OUTSIDE,
    )
    across = {"xref": f"{panel.x} domain", "yref": panel.y}
    band = theme.shape("rect", (0, 1), (last.low, last.high), {"width": 0}, theme.CREAM, **across)
    line = theme.shape("line", (0, 1), (last.guess, last.guess), theme.stroke(theme.ORANGE, 2, dash="dash"), **across)
    return bars, [band, line]


def rounds_panel(panel: Panel, rounds: list[Round]) -> list[Part]:
    """Each round's range, with its guess in the middle and its count on top."""
    numbers = list(range(1, len(rounds) + 1))
    ranges = panel.trace(
        "bar",
        name="range",
        x=numbers,
        base=[each.low for each in rounds],
        y=[each.high - each.low for each in rounds],
        width=0.6,
        text=[f"count<br>{each.reached}" for each in rounds],
        marker={"color": theme.CREAM, "line": theme.stroke(theme.GOLD, 1)},
        constraintext="none",
        hoverinfo="skip",
        showlegend=False,
        **OUTSIDE,
    )
    guesses = panel.trace(
        "scatter",
        name="guess",
        x=numbers,
        y=[each.guess for each in rounds],
        mode="markers",
        marker={"color": theme.ORANGE, "size": 8},
        hovertemplate="round %{x} guesses %{y}<extra></extra>",
        showlegend=False,
    )
    return [ranges, guesses]


def bisection_figure(round_number: int, top_k: int, draw: int) -> go.Figure:
    """Top-K without a sort: guess a cut-off, count the scores that reach it, halve the range. `draw` is a seed."""
    drawn = torch.randint(SCORE_LIMIT, [CANDIDATES], generator=torch.Generator().manual_seed(draw))
    scores = drawn.tolist()
    all_rounds, cutoff = bisect(scores, top_k)
    rounds = all_rounds[:round_number]
    last = rounds[-1]
    is_over = len(rounds) == len(all_rounds)
    has_tie = sum(score >= cutoff for score in scores) > top_k
    if is_over:
        tied = drawn == cutoff
        room_for_tied = top_k - (drawn > cutoff).sum()
        marked = (drawn > cutoff) | (tied & (tied.cumsum(0) <= room_for_tied))
    else:
        marked = drawn >= last.guess

    left = Panel(1, (0, 0.55))
    right = Panel(2, (0.61, 1))
    bars, shapes = scores_panel(left, scores, marked.tolist(), last)
    meaning = "Green blocks are selected" if is_over else "Green blocks reach the guess"
    score_axis = {"range": [0, SCORE_LIMIT + 10], "dtick": 16}
    return theme.figure(
        [bars, *rounds_panel(right, rounds)],
        bisection_title(last, len(rounds), top_k, cutoff if is_over and has_tie else None),
        theme.schematic("random whole-number scores. The kernel reads each float's bits as a whole number."),
        height=420,
        margin={"t": 70, "b": 72},
        shapes=shapes,
        annotations=[
            left.heading(f"{meaning}. The dashed line is the guess"),
            right.heading("Each round's range (shaded) and guess (dot)"),
        ],
        **left.axes(axis("block", dtick=1), axis("score", **score_axis)),
        **right.axes(axis("round", dtick=1, range=[0.4, ROUNDS + 0.6]), score_axis),
    )
