"""What a dense model and a sparse one write after the same text."""

from collections.abc import Sequence
from itertools import zip_longest

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.sas.tokens import columns, visible
from teachkit.plots.theme import Panel, stroke

PROMPT_SHOWN = 150  # characters
LINE = 40  # columns
LEFT = (0, 0.48)
RIGHT = (0.52, 1)


def coloured_lines(runs: Sequence[tuple[str, str]]) -> str:
    """Runs of text, each with its colour, on lines of a fixed width."""
    lines = [""]
    used = 0
    for text, colour in runs:
        for word in visible(text).replace(" ", "\n ").split("\n"):
            for start in range(0, len(word), LINE // 2):  # a text without spaces is broken too
                part = word[start : start + LINE // 2]
                if used + columns(part) > LINE:
                    part = part.lstrip()
                    lines.append("")
                    used = 0
                lines[-1] += f'<span style="color: {colour}">{theme.plain(part)}</span>'
                used += columns(part)
    return "<br>".join(lines)


def continuations_figure(prompt: str, dense: list[str], sparse: list[str], method: str, stamp: str) -> go.Figure:
    """`dense` and `sparse` hold the text of each token that was written."""
    pairs = enumerate(zip_longest(dense, sparse))
    same = next((index for index, (one, other) in pairs if one != other), len(dense))
    ending = prompt if len(prompt) <= PROMPT_SHOWN else f"… {prompt[-PROMPT_SHOWN:].split(' ', 1)[-1]}"
    notes = []
    shapes = []
    for heading, pieces, across in (("Dense", dense, LEFT), (f"Sparse: {method}", sparse, RIGHT)):
        runs = [(ending, "#8b969f"), ("".join(pieces[:same]), theme.TEAL), ("".join(pieces[same:]), theme.ORANGE)]
        corner: theme.Part = {"xanchor": "left", "yanchor": "top", "align": "left", "xshift": 8, "yshift": -8}
        notes.append(Panel(1, across).heading(f"<b>{heading}</b>"))
        notes.append(theme.label(coloured_lines(runs), across[0], 1, 16, name=heading, **corner))
        shapes.append(theme.shape("rect", across, (0, 1), stroke(theme.LIGHT, 1), xref="paper", yref="paper"))
    if dense == sparse:
        title = f"Dense attention and {method} write the same {theme.count(same, 'token', 'tokens')}"
    else:
        title = f"Dense attention and {method} first differ at new token {same + 1}"
    key = "Grey: the end of the text. Green: both wrote it. Orange: from the first difference on."
    return theme.figure(
        [],
        title,
        f"{stamp}<br>{key}",
        height=360,
        margin={"t": 66, "l": 14, "r": 14, "b": 44},
        annotations=notes,
        shapes=shapes,
        xaxis=theme.HIDDEN,
        yaxis=theme.HIDDEN,
        meta=theme.on_a_phone(theme.Strip(LEFT), theme.Strip(RIGHT)),
    )
