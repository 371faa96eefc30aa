"""The ideas of the SAS paper's figures, drawn with no data."""

from math import exp

from teachkit.plots import Box, Drawing, Picture, bars, lines, theme
from teachkit.plots.drawing import row

METHOD_CAPTIONS = (
    "Top-K chooses<br>the blocks",
    "No gradient passes<br>a hard choice",
    "Gates carry the<br>scores to attention",
    "The gradient returns<br>through the gates",
)
MASSES = (0.2, 1, 0.15, 0.25, 0.12, 0.18, 0.33, 0.22)
ORACLE = {0, 2, 3, 5, 6, 7}
CHOICES = {
    "Similar blocks (distillation)": [{0, 2}, {0, 2}, {0, 3}],
    "Different blocks (SAS)": [{0, 2}, {3, 5}, {6, 7}],
}


def method_picture(room: tuple[float, float], frame: int = len(METHOD_CAPTIONS)) -> Picture:
    """One layer in training: the hard path above, and the path through the gates below."""
    drawing = Drawing(*room)
    is_gated = frame >= 3
    gradient: theme.Part = {"colour": theme.GRADIENT, "width": 3}

    def box(words: str, x: float, y: float, width: float, border: str = theme.GREY, fill: str = theme.PALE) -> Box:
        place = Box(x * drawing.width, 25 + y * (drawing.height - 50), width * drawing.width, 46)
        return drawing.box(place, words, fill=fill, border=border)

    source = box("query and<br>key blocks", 0.075, 0.5, 0.15)
    selector = box("selector:<br>scores <b>s</b>", 0.28, 0.5, 0.14, border=theme.GRADIENT if frame == 4 else theme.GREY)
    top_k = box("hard Top-K:<br>which blocks", 0.47, 0, 0.19)
    attention = box("attention<br>q·k + log <b>g</b>" if is_gated else "attention<br>q·k", 0.735, 0.5, 0.18)
    loss = box("LM<br>loss", 0.95, 0.5, 0.1)
    drawing.arrow(source.right(), selector.left())
    drawing.arrow(selector.top(), (selector.x, top_k.y), top_k.left())
    drawing.arrow(top_k.right(-11), (attention.x + 12, top_k.y - 11), attention.top(12))
    drawing.arrow(attention.right(-9), loss.left(-9))

    if frame in (2, 4):
        stop = top_k.right()[0] + 12
        drawing.arrow(loss.left(9), attention.right(9), **gradient)
        drawing.arrow(attention.top(-12), (attention.x - 12, top_k.y + 11), (stop + 10, top_k.y + 11), **gradient)
        drawing.text("×", (stop, top_k.y + 8), theme.WRONG, 32, bold=True)
        drawing.text("gradient stops", (top_k.x + 8, top_k.y + 35), theme.WRONG, bold=True)
    if is_gated:
        gates = box("gates<br><b>g</b> = softmax(<b>s</b>)", 0.5, 1, 0.23, theme.METHOD, theme.tint(theme.METHOD, 0.15))
        drawing.arrow(selector.bottom(12), (selector.x + 12, gates.y - 11), gates.left(-11))
        drawing.arrow(gates.right(-11), (attention.x - 12, gates.y - 11), attention.bottom(-12))
    if frame == 4:
        drawing.arrow(attention.bottom(12), (attention.x + 12, gates.y + 11), gates.right(11), **gradient)
        drawing.arrow(gates.left(11), (selector.x - 12, gates.y + 11), selector.bottom(-12), **gradient)
        drawing.text("gradient<br>flows", (attention.x + 22, gates.y - 8), theme.GRADIENT, anchor="left", bold=True)
    drawing.text(METHOD_CAPTIONS[frame - 1], (0, 22), anchor="left", bold=True)
    return Picture("How the loss reaches the selector", [drawing], theme.schematic("after Fig. 1 of the SAS paper."))


def coverage_picture() -> Picture:
    """The block with the most attention need not be the one that helps most."""
    masses = {f"block {number}": mass for number, mass in enumerate(MASSES, 1)}
    colours = dict.fromkeys(masses, theme.LIGHT) | {"block 2": theme.RIVAL, "block 7": theme.METHOD}
    scale = theme.axis("dense attention's mass", range=[0, 1], showline=True, **theme.ticks([]))
    chart = bars("", masses, colours, scale, digits=None, upright=True)
    chart.label(
        "<b>Distillation reads this block:</b><br>the most mass, but little help", 1.45, 0.85, theme.RIVAL, "left"
    )
    chart.label("<b>SAS reads this block:</b><br>less mass, but more help", 6, MASSES[6], theme.METHOD, yshift=22)
    return Picture("More mass need not mean more help", [chart], theme.schematic("the idea of Fig. 5(a), not data."))


def gradient_picture() -> Picture:
    """One block beside another whose logit is 0. Its weight is g e^z / (1 + g e^z), and this is the slope by g."""
    gates = {"binary (STE): the gate is 0": 0, "softmax: the gate is 0.1": 0.1}
    slopes = {name: {z: exp(z) / (1 + g * exp(z)) ** 2 for z in range(9)} for name, g in gates.items()}
    axes = theme.axis("the block's attention logit"), theme.log_axis("gate's gradient", [0.1, 1, 10, 100, 1000])
    chart = lines("", slopes, dict(zip(gates, (theme.INK, theme.METHOD), strict=True)), *axes)
    return Picture("A closed gate's gradient has no limit", [chart], theme.schematic("a formula for two blocks."))


def union_picture(room: tuple[float, float]) -> Picture:
    """Two ways to spend one budget. The union is what some layer reads."""
    drawing = Drawing(*room)
    half = (drawing.width - 70) / 2
    pitch = (drawing.height - 20) / 5.5
    levels = [20 + pitch * line for line in (0.5, 1.5, 2.5, 3.75, 4.85)]
    for name, y in zip(("layer 1", "layer 2", "layer 3", "union", "oracle"), levels, strict=True):
        drawing.text(name, (56, y), size=13, anchor="right", bold=name == "union")
    for number, (name, layers) in enumerate(CHOICES.items()):
        left = 66 + number * (half + 12)
        union = set().union(*layers)
        colours = [(theme.RIVAL, theme.METHOD)[number]] * 4 + [theme.DENSE]
        for blocks, colour, y in zip([*layers, union, ORACLE], colours, levels, strict=True):
            for block, cell in enumerate(row(8, left, y, (half - 20) / 8 - 3, pitch - 5, 3)):
                drawing.box(cell, fill=colour if block in blocks else theme.tint(theme.GREY, 0.16), radius=2)
        recall = f"{len(union & ORACLE)}/{len(ORACLE)}"
        drawing.text(f"<b>{name}:</b> recall {recall}", (left, 8), size=13, anchor="left")
    return Picture("Union recall over layers", [drawing], theme.schematic("the idea of Fig. 5(b), not data."))
