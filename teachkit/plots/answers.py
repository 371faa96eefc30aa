"""Panels that show what an answer to an exercise did: its numbers, its gradient's path, or its addresses."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from teachkit.plots import Box, Chart, Drawing, bars, theme


def numbers(given: Tensor, expected: Tensor, axis: str, colour: str) -> list[Chart]:
    """Yours and the target, on one scale. A number that is not finite has no bar."""
    heights = [each.flatten().nan_to_num(0, 0, 0).tolist() for each in (given, expected)]
    low = min(0, *heights[0], *heights[1])
    high = max(0, *heights[0], *heights[1])
    room = 0.18 * (high - low) or 1
    scale = theme.HIDDEN | {"range": [low - room * (low < 0), high + room]}
    charts = []
    for heading, values, tall in zip(("Yours", "Target"), (given.flatten(), expected.flatten()), heights, strict=True):
        right = values.isclose(expected.flatten(), 1e-4, 1e-4).tolist()
        colours = {str(place): colour if is_right else theme.WRONG for place, is_right in enumerate(right, 1)}
        chart = bars(heading, dict(zip(colours, tall, strict=True)), colours, scale, None, upright=True, height=130)
        chart.x |= theme.axis(axis)
        for place, (value, ink) in enumerate(zip(values.tolist(), colours.values(), strict=True)):
            chart.label(f"{value:z.4g}", place, tall[place], ink, yshift=-10 if tall[place] < 0 else 10)
        charts.append(chart)
    return charts


def credit_path(heading: str, credit: Sequence[float], read: int, cuts: Sequence[int], width: int = 450) -> Drawing:
    """The credit that the last step's output gives each step. That step reads the memory of step `read`."""
    drawing = Drawing(width, 150, heading)
    pitch = (width - 20) / len(credit)
    steps = []
    for step, amount in enumerate((round(abs(each), 9) for each in credit), 1):
        x = pitch * (step - 0.5)
        fill = theme.tint(theme.GRADIENT, 0.15 + 0.55 * min(amount, 1)) if amount else theme.PALE
        steps.append(drawing.disc((x, 84), 13, str(step), fill=fill, ink=theme.INK if amount else theme.GREY))
        drawing.text(f"{amount:.2f}" if amount else "0", (x, 112), theme.GRADIENT if amount else theme.GREY, 12)
        if step + 1 in cuts:
            drawing.line((x + pitch / 2, 64), (x + pitch / 2, 126), colour=theme.INK, width=1, dash="dash")
            drawing.text("new window", (x + pitch / 2, 138), theme.GREY, 12)
    arrives = abs(credit[read - 1]) > 1e-9
    colour = theme.GRADIENT if arrives else theme.GREY
    x, y = drawing.arc(
        steps[-1].top(), steps[read - 1].top(), 44, arrives, colour=colour, dash="solid" if arrives else "dot"
    )
    drawing.text("credit jumps back" if arrives else "read, but no credit", (x, y - 12), colour, 13)
    return drawing


def addresses(
    heading: str,
    shapes: Mapping[str, tuple[int, int]],
    touched: Mapping[str, set[int]],
    masked: Mapping[str, set[int]] | None = None,
    cell: int = 26,
) -> Drawing:
    """Each tensor as a grid of offsets, two to a row. An offset that is touched beyond its tensor's end is wrong."""
    drawing = Drawing(450, 0, heading)
    for number, (name, (rows, columns)) in enumerate(shapes.items()):
        if number % 2 == 0:
            top = drawing.height
        left = 228 * (number % 2)
        drawing.text(name, (left, top + 10), anchor="left", bold=True)
        size = rows * columns
        beyond = {offset for offset in touched.get(name, set()) if size <= offset < size + 2 * columns}
        for offset in sorted({*range(size), *beyond, *(masked or {}).get(name, ())}):
            line, column = (0, offset) if rows == 1 and offset < 12 else divmod(offset, columns)
            box = Box(left + (column + 0.5) * (cell + 1), top + 22 + (line + 0.5) * (cell - 5), cell - 1, cell - 7)
            if offset in touched.get(name, ()):
                drawing.box(box, str(offset), theme.WRONG if offset in beyond else theme.METHOD, None, theme.PAPER, 12)
            elif offset < size:
                drawing.box(box, str(offset), ink=theme.GREY, size=12)
            else:
                drawing.box(box, str(offset), None, theme.GREY, theme.GREY, 12, dash="dot", width=1)
            drawing.height = max(drawing.height, box.y + cell)
        if masked and masked.get(name):
            drawing.text("masked", (box.right()[0], box.y + cell - 6), theme.GREY, 13, "right")
    return drawing
