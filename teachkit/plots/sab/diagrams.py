"""Diagrams of the copying task, of the routes that a gradient can take, and of one SAB step."""

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.diagram import ACTIVE, CHOSEN, FADED, GREEN, PLAIN, TRAINED, Box, Diagram, Look, row
from teachkit.sab import Copying


def copying_figure(delay: int, answer: int) -> go.Figure:
    """One sequence of the task, with an arrow from a symbol to the step that must repeat it."""
    x, target = Copying(delay).example()
    inputs = x[0].argmax(-1).tolist()
    steps = len(inputs)
    asked_at = steps - Copying.SYMBOLS + answer
    input_boxes = row(steps, 8, 100, y=13, height=5)
    target_boxes = row(steps, 8, 100, y=30, height=5)

    diagram = Diagram()
    diagram.text("input", (0, 13), anchor="left")
    diagram.text("target", (0, 30), anchor="left")
    for step, (symbol, box) in enumerate(zip(inputs, input_boxes, strict=True), 1):
        draw_symbol(diagram, symbol, box, marked=step == answer)
    for step, (symbol, box) in enumerate(zip(target[0].tolist(), target_boxes, strict=True), 1):
        draw_symbol(diagram, symbol, box, marked=step == asked_at)
    diagram.bracket("10 symbols", input_boxes[0], input_boxes[9])
    diagram.bracket(f"{delay - 1} blanks, then “go”", input_boxes[10], input_boxes[-11])
    diagram.bracket("10 more blanks", input_boxes[-10], input_boxes[-1])
    diagram.text("the 10 symbols again", ((target_boxes[-10].x + target_boxes[-1].x) / 2, 35), theme.GREY)
    start = input_boxes[answer - 1].top()
    end = target_boxes[asked_at - 1].bottom()
    diagram.arrow(start, (start[0], 21), (end[0], 21), end, colour=theme.ORANGE, width=2)
    title = f"The input of step {answer} is the right output of step {asked_at}, {asked_at - answer} steps later"
    return diagram.figure(title, "one sequence of the copying task. Time runs to the right, and a dot is a blank.", 330)


def draw_symbol(diagram: Diagram, symbol: int, box: Box, marked: bool) -> None:
    words = {0: "·", Copying.MARKER: "go"}.get(symbol, f"<b>{symbol}</b>")
    look = PLAIN if symbol else FADED
    diagram.box(words, box, ACTIVE if marked else look, size=13)


STEPS = 12
WINDOW = 3
REMEMBERED = 3  # the step whose state SAB reads at the end
ROUTES = {
    "full BPTT": "Full BPTT: the gradient reaches step 1, but only by crossing every step on the way",
    "truncated BPTT": "Truncated BPTT: the gradient stops at the first cut, and never reaches step 1",
    "SAB": f"SAB: the gradient jumps to step {REMEMBERED}, and goes on from there to step 1",
}


def routes_figure(method: str) -> go.Figure:
    """Twelve steps of a recurrent network, and the way back from the last step's loss."""
    cuts = [] if method == "full BPTT" else list(range(WINDOW + 1, STEPS, WINDOW))  # each lies before that step
    reached = set(range(max(cuts, default=1), STEPS + 1))
    if method == "SAB":
        reached |= set(range(1, REMEMBERED + 1))
    boxes = dict(enumerate(row(STEPS, 1, 89, y=17, height=7, gap=3.2), 1))

    diagram = Diagram()
    for step, box in boxes.items():
        diagram.box(f"h<sub>{step}</sub>", box, TRAINED if step in reached else FADED)
        diagram.arrow((box.x, 9), box.bottom(), colour=theme.GREY)
        diagram.text(f"x<sub>{step}</sub>", (box.x, 7), theme.GREY)
    for step in range(2, STEPS + 1):
        earlier = boxes[step - 1]
        later = boxes[step]
        diagram.arrow(earlier.right(1.7), later.left(1.7))
        if step in cuts:
            diagram.text("<b>✕</b>", ((earlier.x + later.x) / 2, 15.3), theme.RED, size=17)
        elif step in reached:
            diagram.arrow(later.left(-1.7), earlier.right(-1.7), colour=GREEN, width=2.2)
    loss = diagram.box("loss", Box(96.5, 17, 6, 7), ACTIVE)
    diagram.arrow(boxes[STEPS].right(1.7), loss.left(1.7))
    diagram.arrow(loss.left(-1.7), boxes[STEPS].right(-1.7), colour=GREEN, width=2.2)
    if method == "SAB":
        diagram.arc(boxes[REMEMBERED].top(-1), boxes[STEPS].top(1), rise=14)
        diagram.arc(boxes[STEPS].top(-1), boxes[REMEMBERED].top(1), rise=9, colour=GREEN, width=2.2)
        diagram.text(f"step {STEPS} reads the stored state of step {REMEMBERED}", (53, 37), theme.BLUE)
        diagram.text("the gradient returns the same way", (53, 26), GREEN)
    diagram.text("→ forward pass", (1, 2), theme.BLUE, "left")
    diagram.text("← gradient", (18, 2), GREEN, "left")
    if cuts:
        diagram.text("✕ the gradient is cut", (32, 2), theme.RED, "left")
    diagram.text("Green boxes are the steps that this loss trains.", (54, 2), theme.GREY, "left")
    return diagram.figure(ROUTES[method], f"{STEPS} steps of a recurrent network, with inputs x and hidden states h.")


STAGES = {
    "LSTM": "Stage 1: an ordinary LSTM cell makes the provisional state ĥ",
    "score": "Stage 2: the scorer compares ĥ with every memory, and gives each a score",
    "weigh": "Stage 3: the best few scores become weights, and all other weights are 0",
    "read": "Stage 4: the weighted sum s of the memories is added to ĥ",
    "output": "Stage 5: the readout makes this step's output from h and s",
    "store": "Stage 6: on every k_att-th step, h is stored as a new memory",
}
EXAMPLE = {2: (4, 0.6), 4: (3, 0.4), 6: (1, 0), 8: (0, 0)}  # a stored step: its score and its weight


def step_figure(stage: str) -> go.Figure:
    """Step 10 of a SAB with k_att 2 and k_top 2, built up a stage at a time."""
    diagram = Diagram()
    shown = list(STAGES)[: list(STAGES).index(stage) + 1]

    def look(part: str, usual: Look = PLAIN) -> Look:
        return ACTIVE if part == stage else usual

    memories = row(5, 38, 86, y=36, height=5, gap=2)
    diagram.text("<b>memories</b>: the states<br>stored at earlier steps", (36, 36), anchor="right")
    for step, box in zip(EXAMPLE, memories, strict=False):
        diagram.box(f"h<sub>{step}</sub>", box)

    cell = diagram.box("LSTM<br>cell", Box(20, 6, 10, 8), look("LSTM"))
    diagram.text("h<sub>9</sub>, c<sub>9</sub>", (9, 8), anchor="right")
    diagram.text("input x<sub>10</sub>", (9, 4), anchor="right")
    diagram.arrow((9.5, 8), cell.left(2))
    diagram.arrow((9.5, 4), cell.left(-2))
    provisional = diagram.box("ĥ", Box(32, 6, 5, 5), look("LSTM"))
    diagram.arrow(cell.right(), provisional.left())

    scores = row(4, 38, 76, y=28, height=4.4, gap=2)
    weights = row(4, 38, 76, y=20.5, height=4.4, gap=2)
    if "score" in shown:
        scorer = diagram.box("", Box(57, 28, 41, 6), FADED._replace(border=theme.BLUE))
        diagram.arrow(provisional.top(), (32, 28), scorer.left())
        diagram.text("scorer", (78.3, 28), anchor="left")
        diagram.text("<b>scores</b> a", (31, 28), anchor="right")
        for (score, _), memory, box in zip(EXAMPLE.values(), memories, scores, strict=False):
            diagram.box(str(score), box, look("score"))
            diagram.arrow(memory.bottom(), box.top())
    if "weigh" in shown:
        diagram.text("<b>weights</b> α", (31, 20.5), anchor="right")
        for (_, weight), score_box, box in zip(EXAMPLE.values(), scores, weights, strict=True):
            diagram.box(str(weight), box, look("weigh", CHOSEN) if weight else FADED)
            diagram.arrow(score_box.bottom(), box.top())

    summary = Box(47, 13.3, 20, 4.4)
    state = Box(60, 5, 14, 5)
    if "read" in shown:
        diagram.box("s = 0.6 h<sub>2</sub> + 0.4 h<sub>4</sub>", summary, look("read"))
        diagram.arrow(weights[0].bottom(), summary.top(-5))
        diagram.arrow(weights[1].bottom(), summary.top(5))
        diagram.box("h<sub>10</sub> = ĥ + s", state, look("read"))
        diagram.arrow(provisional.right(-1), state.left())
        diagram.arrow(summary.bottom(8), state.top(-5))
    if "output" in shown:
        readout = diagram.box("readout", Box(71, 13.3, 9, 4.4), look("output"))
        diagram.arrow(summary.right(), readout.left())
        diagram.arrow(state.top(5), readout.bottom(-1))
        diagram.arrow(readout.right(), (79, 13.3))
        diagram.text("output y<sub>10</sub>", (79.3, 13.3), anchor="left")
    if "store" in shown:
        diagram.box("h<sub>10</sub>", memories[-1], look("store"))
        diagram.arrow(state.right(1), (93, 6), (93, 36), memories[-1].right(), colour=theme.ORANGE, width=2)
        diagram.text("store", (93.5, 22), theme.ORANGE, "left")
        diagram.arrow(state.right(-1.5), (82, 3.5))
        diagram.text("to step 11, with c<sub>10</sub>", (82.3, 3.5), anchor="left")
    return diagram.figure(STAGES[stage], "step 10 of a SAB with k_att 2 and k_top 2. The scores are made up.", 430)
