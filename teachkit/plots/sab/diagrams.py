"""Two small diagrams: the copying task with the states that SAB stores, and the gradient's three routes back."""

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.drawing import row
from teachkit.plots.sab.answering import DIGITS, input_names

ROUTES = {"full BPTT": theme.DENSE, "truncated BPTT": theme.RIVAL, "SAB": theme.METHOD}
STEPS = 12
WINDOW = 3
REMEMBERED = 3  # the step that the last step reads


def copying_picture(delay: int, answer: int, k_att: int) -> Picture:
    """Every step of a short sequence, and the way from one digit through its memory to its answer."""
    inputs = input_names(DIGITS, delay)
    pitch = 850 / len(inputs)
    stored = -(-answer // k_att) * k_att
    asked = len(DIGITS) + delay + answer
    drawing = Drawing(924, 200, pointing=True)
    shown = row(len(inputs), left=74, y=150, width=pitch - 3, height=30, gap=3)
    for step, (name, box) in enumerate(zip(inputs, shown, strict=True), 1):
        border, width = (theme.METHOD, 2.6) if step == answer else (theme.LIGHT if name == "·" else theme.INK, 1.1)
        drawing.box(box, name, fill=None, border=border, width=width, bold=name.isdigit())
        drawing.text(str(step), (box.x, 180), theme.GREY, 12)
        if step <= len(DIGITS):
            drawing.target(box, answer=step)
        if step % k_att == 0:
            fill, ink = (theme.METHOD, theme.PAPER) if step == stored else (theme.tint(theme.METHOD, 0.15), theme.INK)
            memory = Box(box.x - (k_att - 1) * pitch / 2, 92, k_att * pitch - 8, 28)
            drawing.arrow(box.top(), (box.x, 107), colour=theme.LIGHT)
            drawing.box(memory, " ".join(inputs[step - k_att : step]), fill=fill, ink=ink, bold=True)
            if step == stored:
                drawing.arc(memory.top(), (shown[asked - 1].x - pitch / 2, 30), 26, colour=theme.METHOD, width=2.5)
    for number, (digit, box) in enumerate(zip(DIGITS, shown[-len(DIGITS) :], strict=True), 1):
        fill, ink = (theme.METHOD, theme.PAPER) if number == answer else (theme.PALE, theme.INK)
        drawing.box(Box(box.x, 44, box.width, 30), str(digit), fill=fill, ink=ink, bold=True)
    for name, y in {"answers": 44, "memories": 92, "input": 150, "step": 180}.items():
        drawing.text(name, (0, y), theme.GREY, 13, "left")
    digit = DIGITS[answer - 1]
    title = f"The {digit} arrives at step {answer}, is stored at step {stored}, and is needed at step {asked}"
    stamp = theme.schematic(f"copying at delay {delay}, with k_att {k_att}. A dot is a blank.")
    return Picture(title, [drawing], stamp)


def credits(route: str, w: float) -> dict[int, float]:
    """The credit of each step that gets any, if each step multiplies it by w, and a read has weight 1."""
    first = 1 if route == "full BPTT" else STEPS - WINDOW + 1
    walked = {step: w ** (STEPS - step) for step in range(first, STEPS + 1)}
    after_jump = {step: w ** (REMEMBERED - step) for step in range(1, REMEMBERED + 1)}
    return walked | after_jump if route == "SAB" else walked


def routes_picture(w: float) -> Picture:
    amounts = [f"{credits(route, w).get(1, 0):.2g} with {route}" for route in ROUTES]
    stamp = theme.schematic(f"a state of one number, which each step multiplies by w = {w}. The boxes show credit.")
    return Picture(f"Step 1's credit is {', '.join(amounts)}", [[route_row(route, w)] for route in ROUTES], stamp)


def route_row(route: str, w: float) -> Drawing:
    y = 78 if route == "SAB" else 42
    drawing = Drawing(924, y + 38)
    drawing.text(theme.coloured(route[0].upper() + route[1:], ROUTES[route]), (0, 9), anchor="left")
    credit = credits(route, w)
    boxes = row(STEPS, left=1, y=y, width=54, height=30, gap=19)
    for step, box in enumerate(boxes, 1):
        amount = credit.get(step, 0)
        fill = theme.tint(theme.GRADIENT, 0.1 + 0.5 * min(amount, 1)) if amount else theme.PALE
        drawing.box(box, f"{amount:.2g}", fill=fill, ink=theme.INK if amount else theme.GREY, size=12)
        drawing.text(f"step {step}" if step == 1 else str(step), (box.x, y + 26), theme.GREY, 12)
        gap = box.left()[0] - 9.5
        if step > 1 and route != "full BPTT" and (step - 1) % WINDOW == 0:
            drawing.line((gap, y - 17), (gap, y + 17), colour=theme.INK, width=2)
            drawing.text("cut", (gap, y + 26), theme.INK, 12)
        elif step > 1 and amount:
            drawing.arrow(box.left(), boxes[step - 2].right(), colour=theme.GRADIENT)
    loss = drawing.box(Box(901, y, 44, 30), "loss", fill=None, border=theme.INK)
    drawing.arrow(loss.left(), boxes[-1].right(), colour=theme.GRADIENT)
    if route == "SAB":
        x, top = drawing.arc(boxes[-1].top(), boxes[REMEMBERED - 1].top(), 48, colour=theme.GRADIENT, width=3)
        words = f"step {STEPS} read step {REMEMBERED}, so the gradient jumps"
        drawing.text(words, (x, top + 18), theme.GRADIENT, bold=True)
    return drawing
