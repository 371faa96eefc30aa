"""SAS's method as a diagram."""

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.theme import HIDDEN, Part, stroke

GREEN = "#1b8a3a"
BOXES = {  # the centre, and half the width
    "query and<br>block summaries": (0.95, 2, 0.92),
    "selector<br>scores <b>s</b>": (3.1, 2, 0.7),
    "hard Top-K<br>no gradient": (5.3, 3.1, 0.85),
    "gates<br>log softmax(<b>s</b>)": (5.3, 0.9, 0.85),
    "attention<br>q K<sup>T</sup> + log <b>g</b>": (7.6, 2, 0.85),
    "LM<br>loss": (9.5, 2, 0.42),
}
TO_THE_CHOICE = [(1.87, 2, 2.4, 2), (3.5, 2.58, 4.45, 3.15), (3.8, 1.75, 4.45, 1.2)]  # from x, y to x, y
TO_THE_LOSS = [(6.15, 3.15, 7.2, 2.58), (6.15, 1.2, 6.75, 1.75), (8.45, 2.2, 9.08, 2.2)]
BACKWARD = [(9.08, 1.8, 8.45, 1.8), (7.4, 1.42, 6.15, 0.65), (4.45, 0.65, 3.3, 1.42)]
CAPTIONS = {
    "blocks S": (7.1, 3.2, theme.BLUE),
    "backward": (7.35, 0.75, GREEN),
    "trained": (2.75, 1.15, GREEN),
    "frozen": (7.95, 2.85, theme.GREY),
}


def box(text: str, x: float, y: float, half: float) -> Part:
    fill = "#dcefee" if text.startswith(("selector", "gates")) else theme.PALE
    return theme.shape("rect", (x - half, x + half), (y - 0.55, y + 0.55), stroke(theme.BLUE, 1), fill)


def arrow(ends: tuple[float, ...], colour: str, width: float) -> Part:
    look = {"arrowhead": 2, "arrowwidth": width, "arrowcolor": colour, "text": ""}
    axes = {"xref": "x", "yref": "y", "axref": "x", "ayref": "y"}
    return dict(zip(("ax", "ay", "x", "y"), ends, strict=True)) | look | axes


def method_figure() -> go.Figure:
    notes = [theme.ONLY.label(text, x, y) for text, (x, y, _) in BOXES.items()]
    notes += [arrow(ends, theme.BLUE, 1.6) for ends in TO_THE_CHOICE + TO_THE_LOSS]
    notes += [arrow(ends, GREEN, 2.6) for ends in BACKWARD]
    notes += [theme.ONLY.label(text, x, y, colour=colour) for text, (x, y, colour) in CAPTIONS.items()]
    shapes = [box(text, *place) for text, place in BOXES.items()]
    axes = {"xaxis": HIDDEN | {"range": [0, 10]}, "yaxis": HIDDEN | {"range": [0.2, 3.8]}}
    title, stamp = "The loss reaches the selector through the gates", theme.schematic("after Eq. 9 of the SAS paper.")
    return theme.figure([], title, stamp, 400, annotations=notes, shapes=shapes, **axes)
