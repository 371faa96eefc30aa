"""A text, a line for each block, with the blocks that each method reads for one token."""

from html import escape
from typing import Any

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.theme import BARE, Panel, axis

COLOURS = {"dense": theme.GREY, "SAS": theme.TEAL, "distilled": theme.GOLD, "Quest": theme.SKY, "oracle": theme.BLUE}
LINE = 84  # characters


def plain(text: str) -> str:
    """Plotly reads some HTML, and LaTeX between dollar signs."""
    return escape(text.replace("\n", "↵").replace("\t", "→"), quote=False).replace("$", "&#36;")


def reading_figure(example: dict[str, Any], token: int, layer: int, group: int) -> go.Figure:
    """`example` comes from `what_is_read`. The query is the token at index `token`, and predicts the next."""
    size, pieces, row = example["block_size"], example["pieces"], token - example["first"]
    if not 0 <= row < len(example["methods"]["dense"]["odds"]):
        raise ValueError(f"token must be from {example['first']} to {len(pieces) - 2}, got {token}")
    own, sparse = token // size, {name: each for name, each in example["methods"].items() if "blocks" in each}
    read = {name: [block for block in each["blocks"][layer][group][row] if block >= 0] for name, each in sparse.items()}
    lines = [plain("".join(pieces[block * size : (block + 1) * size])[:LINE]) for block in range(own)]
    lines.append(f"{plain(''.join(pieces[own * size : token])[-LINE:])}<b>{plain(pieces[token][:LINE])}</b> ▸")
    lit = {block for blocks in read.values() for block in blocks} | {own}

    text, odds = Panel(1, (0, 0.78), (0, 1)), Panel(2, (0.85, 1), (0, 1))
    traces = []
    for column, (name, blocks) in enumerate(read.items()):
        square = {"marker": {"symbol": "square", "size": 14, "color": COLOURS[name]}, "hovertemplate": "block %{y}"}
        x, y = [column] * (len(blocks) + 1), [*blocks, own]
        traces.append(text.trace("scatter", name=name, mode="markers", x=x, y=y, showlegend=False, **square))
    ink = {"color": [theme.INK if block in lit else "#8b969f" for block in range(own + 1)], "size": 13}
    words = {"text": lines, "textposition": "middle right", "textfont": ink, "showlegend": False, "hoverinfo": "skip"}
    traces.append(text.trace("scatter", name="text", mode="text", x=[3.7] * len(lines), y=[*range(own + 1)], **words))
    chances = {name: each["odds"][row] for name, each in example["methods"].items()}
    look = {"texttemplate": "%{y:.0%}", "textposition": "outside", "constraintext": "none", "showlegend": False}
    look["marker"] = {"color": [COLOURS[name] for name in chances]}
    look["hovertext"] = [f"its best guess: {plain(each['guess'][row])}" for each in example["methods"].values()]
    traces.append(odds.trace("bar", name="odds", x=list(chances), y=list(chances.values()), **look))

    bare, following = BARE | {"fixedrange": True}, plain(pieces[token + 1][:20].strip() or pieces[token + 1][:4])
    return theme.figure(
        traces,
        f"The next token is “{following}”: dense attention gives it {chances['dense']:.0%}, "
        f"and SAS {chances['SAS']:.0%}",
        theme.measured(
            f"SmolLM2-135M with hard Top-K in every layer, top_k {example['top_k']}. "
            f"Shown: layer {layer}, head group {group}."
        ),
        height=max(400, 190 + 22 * len(lines)),
        margin={"t": 110, "l": 45, "b": 85},
        annotations=[odds.heading("Its probability")],
        **text.axes(
            bare | {"range": [-0.6, 27], "side": "top", "tickangle": -60, **theme.ticks(range(len(read)), read)},
            axis("block", range=[max(own, 8) + 0.6, -0.6], dtick=1 + own // 25, **bare),
        ),
        **odds.axes({"tickangle": -60}, {"range": [0, 1.1], "tickformat": ".0%"}),
    )
