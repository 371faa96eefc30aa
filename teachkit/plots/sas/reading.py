"""A text, a line for each block, with the blocks that each method reads for one token."""

import plotly.graph_objects as go

from teachkit.experiments.sas.example import BLOCK_SIZE, DENSE, LABELS, TOP_K, Example
from teachkit.plots import theme
from teachkit.plots.sas.tokens import METHOD_COLOURS, columns, shortened, token_name
from teachkit.plots.theme import BARE, OUTSIDE, Panel, Part, axis

LINE_HEIGHT = 18  # pixels
FEWEST_LINES = 14
FEWEST_COLUMNS = 90
QUERY_COLOUR = "#ffe94d"
READ_COLOUR = "#d5eae9"


def blocks_read(example: Example, token: int, layer: int, group: int) -> dict[str, list[int]]:
    """For each sparse method, the blocks that it chose and then the token's own."""
    return {
        method: [*(block for block in each.blocks[layer, group, token].tolist() if block >= 0), token // BLOCK_SIZE]
        for method, each in example.methods.items()
        if each.blocks is not None
    }


def words(panel: Panel, pieces: list[str], token: int, shaded: list[int]) -> Part:
    """Each token as a box that can be clicked. Those in the `shaded` blocks are tinted, up to the query token."""
    texts = [shortened(piece) for piece in pieces]
    widths = [columns(text) + 1.2 for text in texts]
    starts = [sum(widths[index - index % BLOCK_SIZE : index]) for index in range(len(pieces))]
    blocks = [index // BLOCK_SIZE for index in range(len(pieces))]
    fills = [READ_COLOUR if index < token and block in shaded else "white" for index, block in enumerate(blocks)]
    fills[token] = QUERY_COLOUR
    return panel.trace(
        "bar",
        name="text",
        orientation="h",
        base=starts,
        x=widths,
        y=blocks,
        width=0.94,
        customdata=list(range(len(pieces))),
        text=[theme.plain(text) for text in texts],
        textposition="inside",
        insidetextanchor="middle",
        textangle=0,
        constraintext="none",
        textfont={"size": 12, "color": [theme.INK if index <= token else "#9aa5ae" for index in range(len(pieces))]},
        marker={"color": fills, "line": {"color": theme.PALE, "width": 1}},
        hovertemplate="token %{customdata}, in block %{y}<extra></extra>",
        showlegend=False,
    )


def squares(panel: Panel, method: str, column: int, blocks: list[int]) -> Part:
    return panel.trace(
        "scatter",
        name=method,
        mode="markers",
        x=[column] * len(blocks),
        y=blocks,
        marker={"symbol": "square", "size": 13, "color": METHOD_COLOURS[method]},
        hovertemplate=f"{LABELS[method]} reads block %{{y}}<extra></extra>",
        showlegend=False,
    )


def odds_bars(panel: Panel, example: Example, token: int) -> Part:
    guesses = [token_name([each.guess[token]], 0) for each in example.methods.values()]
    return panel.trace(
        "bar",
        name="odds",
        orientation="h",
        x=[each.odds[token] for each in example.methods.values()],
        y=[-place for place in range(len(example.methods))],
        width=0.4,
        marker={"color": [METHOD_COLOURS[method] for method in example.methods]},
        texttemplate="%{x:.0%}",
        hovertext=guesses,
        hovertemplate="its own best guess is %{hovertext}<extra></extra>",
        showlegend=False,
        **OUTSIDE,
    )


def reading_figure(example: Example, token: int, layer: int, group: int) -> go.Figure:
    """The query is the token at index `token`, and the model predicts the next."""
    pieces = example.pieces
    if not 0 <= token < len(pieces) - 1:
        raise ValueError(f"token must be from 0 to {len(pieces) - 2}, got {token}")
    read = blocks_read(example, token, layer, group)
    text = Panel(1, (0.1, 0.87))
    marks = Panel(2, (0, 0.09))
    odds = Panel(3, (0.885, 1), (0, 0.97))
    boxes = words(text, pieces, token, read["SAS"])
    traces = [boxes, odds_bars(odds, example, token)]
    traces += [squares(marks, method, column, blocks) for column, (method, blocks) in enumerate(read.items())]

    lines = max(boxes["y"][-1] + 1, FEWEST_LINES)
    longest = max(start + width for start, width in zip(boxes["base"], boxes["x"], strict=True))
    boxes["textfont"]["size"] = min(12, 12 * 1.15 * FEWEST_COLUMNS / longest)
    rows = {"range": [lines - 0.5, -0.5], "fixedrange": True}
    names = theme.ticks(range(len(read)), [LABELS[method] for method in read])
    columns_axis = (
        BARE | names | {"range": [-0.5, len(read) - 0.5], "side": "top", "tickangle": -90, "fixedrange": True}
    )
    notes = [
        text.heading("The query token is highlighted. The tokens that SAS reads for it are green."),
        theme.label("Probability of<br>the next token", 0.885, 1, xanchor="left", yanchor="bottom", align="left"),
    ]
    for place, method in enumerate(example.methods):
        notes.append(odds.label(LABELS[method], 0, 0.2 - place, size=12, xanchor="left", yanchor="bottom"))
    dense_odds = example.methods[DENSE].odds[token]
    sas_odds = example.methods["SAS"].odds[token]
    how = (
        f"SmolLM2-135M. In every layer, each method reads the query's own block and {TOP_K} earlier blocks. "
        f"Shown: layer {layer}, head group {group}."
    )
    return theme.figure(
        traces,
        f"The next token is {token_name(pieces, token + 1)}. Dense attention gives it {dense_odds:.0%}, "
        f"and SAS gives it {sas_odds:.0%}",
        theme.measured(how),
        height=150 + LINE_HEIGHT * lines,
        margin={"t": 104, "l": 48, "r": 10, "b": 30},
        barmode="overlay",
        annotations=notes,
        meta=theme.on_a_phone(theme.Strip((0, 0.87), least_width=780), theme.Strip(odds.across)),
        **text.axes(theme.HIDDEN | {"range": [0, max(longest, FEWEST_COLUMNS)]}, theme.HIDDEN | rows),
        **marks.axes(columns_axis, axis("block", dtick=1, tickfont={"size": 11}, **BARE, **rows)),
        **odds.axes(theme.HIDDEN | {"range": [0, 1.6]}, theme.HIDDEN | {"range": [0.6 - len(example.methods), 0.7]}),
    )
