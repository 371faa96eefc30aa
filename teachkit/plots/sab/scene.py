"""The track's opening scene, in which three networks repeat ten digits, and the scene that asks why reads are few."""

from collections.abc import Mapping, Sequence
from statistics import mean

from teachkit.plots import Box, Drawing, Picture, theme
from teachkit.plots.sab.answering import ANSWERS, FOLLOWED, FULL, TRUNCATED, Answering
from teachkit.plots.sab.tape import PILE, ROW, draw_answers, draw_digits, draw_memories, draw_pile, percent

Rivals = Mapping[str, list[int]]
COLOURS = {FULL: theme.DENSE, TRUNCATED: theme.RIVAL}
QUESTION = "Can a network remember ten digits for {:,} steps?"
ORDINALS = {1: "1st", 2: "2nd", 3: "3rd"}
TALLEST = 110  # pixels: a bar that holds all the weight


def scene_picture(run: Answering, rivals: Rivals, answer: int | None, stamp: str) -> Picture:
    """`answer`, from 1 to 10, is the one whose reads are shown."""
    subtitle = "No network here was trained on a delay above 100. Point at one of SAB's answers."
    wide = wide_scene(run, rivals, answer or 0)
    return Picture(QUESTION.format(run.delay), [wide], stamp, subtitle, narrow=[narrow_scene(run, rivals, answer or 0)])


def typing_picture(digits: Sequence[int], delay: int, stamp: str) -> Picture:
    """Holds the scene's place while the reader has typed fewer than ten digits."""
    drawing = Drawing(ROW + 4, 302)
    draw_digits(drawing, digits, left=2, y=200)
    missing = theme.count(len(ANSWERS) - len(digits), "more digit", "more digits")
    return Picture(QUESTION.format(delay), [drawing], stamp, f"Type {missing}.")


def wide_scene(run: Answering, rivals: Rivals, answer: int) -> Drawing:
    drawing = Drawing(924, max(242, 162 + 70 * len(rivals)), pointing=True)
    weights = run.pooled(answer) if answer else [0.0] * (run.holders + 1)
    memories = draw_memories(drawing, run, weights, left=2, y=110)
    pile = draw_pile(drawing, Box(430, 110, 8 * min(20, later(run, answer)), 24))
    drawing.text(f"SAB's memories: one for every {run.k_att} steps", (2, 158), theme.GREY, 13, "left")
    drawing.text(f"{later(run, answer):,} more, of blanks", (430, 158), theme.GREY, 13)
    draw_digits(drawing, run.digits, left=2, y=200, marked=[answer - 1])
    drawing.text("The ten digits", (2, 230), anchor="left")
    drawing.line((332, 200), (528, 200), colour=theme.LIGHT, width=3, dash="dot")
    drawing.text(f"wait {run.delay:,} steps", (430, 230))
    drawing.box(Box(556, 200, 36, 34), "go", fill=None, border=theme.INK, width=1.1)
    end = answer_rows(drawing, run, rivals, answer, left=604, y=124)
    for box, weight in zip([*memories, pile], weights, strict=True):
        if weight:
            rise = 24 + 0.06 * (end[0] - box.x)
            drawing.arc(box.top(), end, rise, colour=arc_colour(weight), width=1 + 4 * weight, head=weight > 0.3)
            drawing.text(percent(weight), (box.x, 137), theme.METHOD, 13, bold=True)
    if answer:
        drawing.text(caption(run, answer), (462, 10), theme.METHOD, 15, bold=True)
    return drawing


def narrow_scene(run: Answering, rivals: Rivals, answer: int) -> Drawing:
    drawing = Drawing(ROW + 4, 300 + 70 * len(rivals), pointing=True)
    weights = run.pooled(answer) if answer else [0.0] * (run.holders + 1)
    draw_digits(drawing, run.digits, left=2, y=20, marked=[answer - 1])
    drawing.text("SAB's memories", (2, 56), theme.GREY, 13, "left")
    memories = draw_memories(drawing, run, weights, left=2, y=100)
    pile = draw_pile(drawing, Box(42, 170, 80, 24))
    drawing.text(f"{later(run, answer):,} more, of blanks", (2, 195), theme.GREY, 13, "left")
    end = answer_rows(drawing, run, rivals, answer, left=2, y=260)
    for box, weight in zip([*memories, pile], weights, strict=True):
        if weight:
            start = box.right() if box is pile else box.bottom()
            drawing.arrow(start, end, colour=arc_colour(weight), width=1 + 3 * weight)
            drawing.text(percent(weight), (box.x, box.y - 24), theme.METHOD, 13, bold=True)
    return drawing


def answer_rows(
    drawing: Drawing, run: Answering, rivals: Rivals, answer: int, left: float, y: float
) -> tuple[float, float]:
    """Returns the point at which the chosen answer's reads arrive."""
    boxes = draw_answers(drawing, theme.coloured("SAB", theme.METHOD), run.said, run.digits, left, y, answer)
    for number, box in zip(ANSWERS, boxes, strict=True):
        drawing.target(box, answer=number)
    for number, (name, said) in enumerate(rivals.items(), 1):
        draw_answers(drawing, theme.coloured(name, COLOURS[name]), said, run.digits, left, y + 70 * number)
    return boxes[answer - 1].top()


def arc_colour(weight: float) -> str:
    return theme.METHOD if weight > 0.3 else theme.tint(theme.METHOD, 0.45)


def later(run: Answering, answer: int) -> int:
    """How many memories this answer has, besides those of the digits."""
    return run.steps[(answer or FOLLOWED) - 1].weights.shape[1] - run.holders


def caption(run: Answering, answer: int) -> str:
    weights = run.steps[answer - 1].weights[0]
    age = run.step_of(answer) - run.k_att * (int(weights.argmax()) + 1)
    name = f"The {ORDINALS.get(answer, f'{answer}th')} answer"
    if not weights.any():
        return f"{name} reads nothing"
    return f"{name} gives {percent(float(weights.max()))} of its weight to a memory from {age:,} steps ago"


def leak_picture(dense: Answering, sparse: Answering, stamp: str) -> Picture:
    followed = [percent(run.pooled(FOLLOWED)[-1]) for run in (dense, sparse)]
    overall = [percent(mean(run.pooled(answer)[-1] for answer in ANSWERS)) for run in (dense, sparse)]
    title = f"At delay {dense.delay:,}, this answer gives blanks {followed[0]} of its weight under full attention"
    title += f", and {followed[1]} under SAB"
    needed = sparse.name((FOLLOWED - 1) // sparse.k_att)
    subtitle = f"The bars are the weights of answer {FOLLOWED}, whose digit is in the memory “{needed}”."
    stamp += " Over all ten answers, blanks get {} and {}.".format(*overall)
    panels = [leak(dense, "Full attention reads all", theme.DENSE), leak(sparse, "SAB reads a few", theme.METHOD)]
    return Picture(title, panels, stamp, subtitle)


def leak(run: Answering, heading: str, colour: str) -> Drawing:
    drawing = Drawing(450, 255, theme.coloured(heading, colour))
    memories = draw_memories(drawing, run, [0.1] * run.holders, left=0, y=148, colour=colour)
    pile = draw_pile(drawing, Box(ROW + PILE / 2 - 8, 148, PILE - 26, 24), theme.tint(theme.SINK, 0.35))
    for box, weight in zip([*memories, pile], run.pooled(FOLLOWED), strict=True):
        ink = theme.SINK if box is pile else colour
        height = TALLEST * weight
        drawing.box(Box(box.x, 128 - height / 2, box.width - 8, height), fill=ink, radius=0)
        drawing.text(percent(weight), (box.x, 118 - height), ink, bold=box is pile)
    drawing.text(f"{later(run, FOLLOWED):,} more<br>memories,<br>of blanks", (pile.x, 190), theme.SINK, 13)
    draw_answers(drawing, "Its answers", run.said, run.digits, left=0, y=208, chosen=FOLLOWED)
    return drawing
