"""Where a selector's training signal comes from, as a diagram."""

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.diagram import ACTIVE, FADED, GREEN, PLAIN, TRAINED, Box, Diagram, Point

VIEWS = {
    "hard Top-K alone": "With hard Top-K alone, the gradient stops before it reaches the selector",
    "distillation": "Distillation trains the selector with a separate loss: imitate dense attention",
    "SAS in training": "In SAS, the language model's loss reaches the selector through the gates",
    "SAS at inference": "At inference the gates are removed, and only the choice of blocks is used",
}
SOURCE = Box(9, 20, 17, 11)
SELECTOR = Box(30, 20, 14, 11)
TOP_K = Box(53, 33, 18, 10)
LOWER = Box(53, 7, 18, 10)  # the gates, or distillation's loss
ATTENTION = Box(76, 20, 17, 11)
END = Box(94.5, 20, 10, 11)


def method_figure(view: str = "SAS in training", gradient: bool = True) -> go.Figure:
    """Without `gradient`, only the forward pass is drawn."""
    gated = view == "SAS in training"
    is_trained = gradient and (gated or view == "distillation")
    diagram = Diagram()

    def backward(*points: Point) -> None:
        if gradient:
            diagram.arrow(*points, colour=GREEN, width=2.6)

    diagram.box("query and<br>blocks of keys", SOURCE)
    diagram.box("selector:<br>scores <b>s</b>", SELECTOR, TRAINED if is_trained else PLAIN)
    diagram.arrow(SOURCE.right(), SELECTOR.left())
    path_look = FADED if view == "distillation" else PLAIN
    diagram.box("hard Top-K:<br>which blocks", TOP_K, path_look)
    diagram.box("attention<br>q·k + log <b>g</b>" if gated else "attention<br>q·k", ATTENTION, path_look)
    diagram.box("next<br>token" if view == "SAS at inference" else "model's<br>loss", END, path_look)
    path_colour = theme.LIGHT if view == "distillation" else theme.BLUE
    diagram.arrow(SELECTOR.top(), (SELECTOR.x, TOP_K.y), TOP_K.left(), colour=path_colour)
    diagram.arrow(TOP_K.right(2), (ATTENTION.x + 2, TOP_K.y + 2), ATTENTION.top(2), colour=path_colour)
    diagram.arrow(ATTENTION.right(2), END.left(2), colour=path_colour)

    if view == "hard Top-K alone" and gradient:
        backward(END.left(-2), ATTENTION.right(-2))
        backward(ATTENTION.top(-2), (ATTENTION.x - 2, TOP_K.y - 2), (TOP_K.right()[0] + 3, TOP_K.y - 2))
        diagram.text("<b>✕</b>", (TOP_K.right()[0] + 1.5, TOP_K.y - 2), theme.RED, size=18)
    if gated or view == "distillation":
        diagram.box(
            "gates<br><b>g</b> = softmax(<b>s</b>)" if gated else "loss: how unlike<br>are the two?", LOWER, ACTIVE
        )
        diagram.arrow(SELECTOR.bottom(2), (SELECTOR.x + 2, LOWER.y + 2), LOWER.left(2))
        backward(LOWER.left(-2), (SELECTOR.x - 2, LOWER.y - 2), SELECTOR.bottom(-2))
    if gated:
        diagram.arrow(LOWER.right(2), (ATTENTION.x - 2, LOWER.y + 2), ATTENTION.bottom(-2))
        backward(END.left(-2), ATTENTION.right(-2))
        backward(ATTENTION.bottom(2), (ATTENTION.x + 2, LOWER.y - 2), LOWER.right(-2))
    if view == "distillation":
        teacher = diagram.box("dense attention's<br>weight on each block", Box(80, LOWER.y, 21, 10))
        diagram.arrow(teacher.left(), LOWER.right())
    if view != "SAS at inference" and gradient:
        diagram.text("green: gradient", (0.5, 5), GREEN, "left")
    return diagram.figure(VIEWS[view], "one layer, after Fig. 1 and Eq. 9 of the SAS paper.", 380)
