"""One head's attention, query by key: dense, and with only the chosen blocks."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from teachkit.experiments.sas.example import BLOCK_SIZE
from teachkit.plots import theme
from teachkit.plots.sas.tokens import token_name
from teachkit.plots.theme import FRAME, Panel, Part, axis, stroke

# Most weights are tiny, so each tenfold step gets its own shade.
SHADES = [[0, "#ffffff"], [0.001, "#dcefee"], [0.01, "#7cc4bf"], [0.1, theme.TEAL], [1, "#0d2235"]]
UNREAD = "#d3d6da"
COPIES = 5  # of key 0's column


def heatmaps(panel: Panel, name: str, weights: np.ndarray, names: list[str]) -> list[Part]:
    """The map, and copies of its first column, which often holds most of the weight and is too thin to see."""
    common = {
        "y": names,
        "colorscale": SHADES,
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "hoverongaps": False,
        "hovertemplate": "query %{y}<br>key %{x}<br>weight %{z:.2~r}<extra></extra>",
    }
    weights = weights.astype(np.float32)
    first = weights[:, :1].repeat(COPIES, 1)
    return [
        panel.trace("heatmap", name=name, x=names, z=weights, **common),
        panel.trace("heatmap", name=f"{name}, key 0", x=copies_of(names[0]), z=first, **common),
    ]


def copies_of(name: str) -> list[str]:
    """Names that read the same, and that plotly takes for different columns."""
    return [name + " " * (copy + 1) for copy in range(COPIES)]


def backdrop(panel: Panel, time: int) -> Part:
    """A triangle under the keys that each query can see. It shows wherever one of them is not read."""
    path = f"M {COPIES},0 L {COPIES},{time - 1} L {COPIES + time - 1},{time - 1} Z"
    look = {"fillcolor": UNREAD, "line": stroke(UNREAD, 2), "layer": "below"}
    return {"type": "path", "path": path, "xref": panel.x, "yref": panel.y, **look}


def outlines(panel: Panel, blocks: Sequence[int], token: int) -> list[Part]:
    """A line along the query's row, and a box down to it around each block that it reads."""
    refs = {"xref": panel.x, "yref": panel.y}
    row = theme.shape("line", (0, COPIES + token), (token, token), stroke(theme.ORANGE, 1, dash="dot"), **refs)
    shapes = [row]
    for block in blocks:
        first = block * BLOCK_SIZE
        last = min(first + BLOCK_SIZE - 1, token)
        across = (COPIES + first - 0.5 if block else -0.5, COPIES + last + 0.5)
        shapes.append(theme.shape("rect", across, (first - 0.5, token + 0.5), stroke(theme.ORANGE, 1), **refs))
    return shapes


def attention_figure(
    pieces: Sequence[str], dense: np.ndarray, read: np.ndarray, token: int, method: str, stamp: str
) -> go.Figure:
    """`dense` holds the weights, and `read` is true where the method reads the key. Both are [queries, keys]."""
    time = len(pieces)
    kept = (dense * read).sum(1)  # [queries]
    sparse = dense * read / np.maximum(kept, 1e-30)[:, None]
    causal = np.tri(time, dtype=bool)
    names = [f"{index} ({token_name(pieces, index)})" for index in range(time)]
    left = Panel(1, (0, 0.38))
    middle = Panel(2, (0.41, 0.79))
    right = Panel(3, (0.83, 1))
    share = right.trace(
        "scatter",
        name="kept",
        mode="lines",
        x=kept,
        y=np.arange(time),
        line=stroke(theme.BLUE, 1),
        hovertemplate="query %{y} keeps %{x:.0%}<extra></extra>",
        showlegend=False,
    )
    dot = {"mode": "markers", "marker": {"color": theme.ORANGE, "size": 9}, "hoverinfo": "skip", "showlegend": False}
    traces = [
        *heatmaps(left, "dense", np.where(causal, dense, np.nan), names),
        *heatmaps(middle, "sparse", np.where(causal & read, sparse, np.nan), names),
        share,
        right.trace("scatter", name="query", x=[kept[token]], y=[token], **dot),
    ]

    marked = range(0, time, BLOCK_SIZE * (1 + time // 100))
    keys = axis("key token (key 0 is drawn wider)", tickangle=0, range=[-1.5, COPIES + time - 0.5], **FRAME)
    keys |= {"type": "category", "categoryarray": copies_of(names[0]) + names}
    keys |= theme.ticks([COPIES + key for key in marked], marked)
    queries = FRAME | theme.ticks(marked) | {"type": "category", "range": [time - 0.5, -0.5]}
    blocks = sorted({key // BLOCK_SIZE for key in range(token + 1) if read[token, key]})
    keys_read = int(read[token, : token + 1].sum())
    return theme.figure(
        traces,
        f"For token {token}, {token_name(pieces, token)}, {method} reads {keys_read} of {token + 1} keys. "
        f"They hold {kept[token]:.1%} of the attention mass",
        stamp,
        height=430,
        margin={"t": 66, "b": 70},
        shapes=[
            *(backdrop(panel, time) for panel in (left, middle)),
            *outlines(left, blocks, token),
            *outlines(middle, blocks, token),
        ],
        annotations=[
            left.heading("Dense: more colour is more weight"),
            middle.heading("Sparse: keys that are not read are grey"),
            right.heading("Attention mass kept"),
        ],
        **left.axes(keys, axis("query token", **queries)),
        **middle.axes(keys, queries | {"showticklabels": False}),
        **right.axes(
            axis("share of dense", range=[0, 1.04], tickangle=0, **theme.ticks([0, 0.5, 1], ["0", "50%", "100%"])),
            FRAME | {"range": [time - 0.5, -0.5], "showticklabels": False},
        ),
    )
