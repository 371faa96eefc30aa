"""The toy with dials: one of its questions, what each trained selector reads of it, and its gates in training."""

from statistics import mean

import torch

from teachkit import sas
from teachkit.experiments.sas import dials as toy
from teachkit.experiments.sas.dials import BLOCK_SIZE, BLOCKS, HISTORY, Dials, Outcome
from teachkit.plots import Box, Chart, Drawing, Picture, bars, lines, theme
from teachkit.plots.drawing import row

TOPICS = "ABCDEFGHJKLMNPRSTUVWXYZ"  # with none that looks like a digit
LEFT = 92  # pixels, for the rows' names


def colour_of(name: str) -> str:
    return theme.RIVAL if name == "distillation" else theme.METHOD if name in ("SAS", "your selector") else theme.GREY


def question(dials: Dials, readers: dict[str, Outcome], cell: int = 31) -> Drawing:
    """A column for each block, and under them a row for each selector."""
    shown = toy.shown_question(dials)
    weights = toy.dense_weights(shown)[0].tolist()
    fact = int(shown.fact)
    sinks = shown.sinks[0].tolist()
    columns = row(BLOCKS + 1, left=LEFT, y=0, width=cell, height=24, gap=2)
    drawing = Drawing(LEFT + (BLOCKS + 1) * (cell + 2), 158 + 38 * len(readers))
    drawing.text("attention", (0, 38), theme.GREY, 13, "left")
    drawing.text("a column<br>is a block", (0, 100), theme.GREY, 13, "left")
    for place in range(HISTORY + 1):
        box = columns[place // BLOCK_SIZE]._replace(y=62 + 26 * (place % BLOCK_SIZE))
        said = f"{TOPICS[shown.k[0, place, :-1].argmax()]}{shown.v[0, place].argmax() + 1}"
        name, colour = ("fact", theme.DENSE) if place == fact else ("sink", theme.SINK) if place in sinks else ("", "")
        if place == HISTORY:
            name, colour = "own", theme.GREY
        if not name:
            drawing.box(box, said, ink=theme.GREY, size=12, radius=3)
            continue
        words = {"fact": said, "sink": "–", "own": f"{TOPICS[shown.q[0].argmax()]}?"}[name]
        drawing.box(box, words, colour, ink=theme.PAPER, size=13, bold=True, radius=3)
        drawing.text(name, (box.x, 20), colour, 13, bold=True)
        drawing.text(f"{weights[place]:.0%}", (box.x, 38), colour, 13)
    for number, (name, outcome) in enumerate(readers.items()):
        y = 180 + 38 * number
        colour = colour_of(name)
        drawing.text(f"{name}<br>reads", (0, y), colour, 13, "left", bold=True)
        drawing.line((LEFT, y), (columns[-1].right()[0], y), colour=theme.LIGHT, width=1)
        for block in sas.top_blocks(torch.tensor(outcome.shown), dials.top_k).tolist():
            drawing.box(Box(columns[block].x, y, cell, 24), "▲", colour, ink=theme.PAPER, size=13, radius=3)
    return drawing


def question_picture() -> Picture:
    shown = toy.shown_question(Dials())
    topic = TOPICS[shown.q[0].argmax()]
    title = f"One token has the answer for topic {topic}, but three empty sinks each draw more attention"
    subtitle = f"The query, “{topic}?”, must find the token with its letter, and say that token's digit. "
    subtitle += "It may read only two blocks."
    return Picture(title, [question(Dials(), {}, cell=44)], theme.schematic("a constructed toy."), subtitle)


def dials_picture(dials: Dials, outcomes: dict[str, list[Outcome]]) -> Picture:
    """`outcomes` has each selector's seeds, under its name. The first seed's choice is drawn."""
    accuracies = {name: [each.accuracy for each in seeds] for name, seeds in outcomes.items()}
    masses = {name: mean(each.mass for each in seeds) for name, seeds in outcomes.items()}
    first, second = outcomes
    colours = {name: colour_of(name) for name in outcomes}
    scale = theme.axis("", range=[0, 1.3], **theme.ticks([0, 0.5, 1], ["0", "50%", "100%"]))
    heading = f"Right answers. A guess gets 1 in {toy.ANSWERS}."
    chart = bars(heading, accuracies, colours, scale, digits=".0%", width=0.6, height=130)
    right = [f"{mean(accuracies[name]):.0%}" for name in outcomes]
    title = f"With {theme.count(dials.sinks, 'extra sink', 'extra sinks')}, {first} gets {right[0]} right"
    title += f", and {second} {right[1]}"
    subtitle = (
        f"Share of dense attention that is read: {masses[first]:.0%} by {first}, {masses[second]:.0%} by {second}."
    )
    panels: list[Chart | Drawing] = [question(dials, {name: each[0] for name, each in outcomes.items()}), chart]
    seeds = theme.count(len(outcomes[first]), "seed", "seeds")
    stamp = theme.measured(f"a constructed toy, {seeds}, hard Top-K at top_k {dials.top_k}. One question is drawn.")
    return Picture(title, panels, stamp, subtitle)


def collapse_picture(gates: dict[str, list[list[float]]]) -> Picture:
    """The 16 gates of one question through training, with sigmoid gates and with softmax gates."""
    fact = int(toy.shown_question(Dials()).fact) // BLOCK_SIZE
    charts = []
    for method, heading in (("sigmoid", "Sigmoid gates"), ("full-scope", "Softmax gates")):
        curves = [dict(enumerate(block)) for block in zip(*gates[method], strict=True)]
        series = {"the fact's block": curves.pop(fact)}
        axes = theme.axis("training step"), theme.axis("gate", range=[0, 1.05])
        chart = lines(heading, series, dict.fromkeys(series, theme.DENSE), *axes)
        look = {"type": "scatter", "mode": "lines", "line": theme.stroke(theme.LIGHT, 1), "hoverinfo": "skip"}
        chart.traces[:0] = [look | {"x": list(curve), "y": list(curve.values())} for curve in curves]
        chart.label("the other 15", 130, curves[0][130], theme.GREY, yshift=-14 if method == "sigmoid" else 30)
        charts.append(chart)
    sigmoid, softmax = gates["sigmoid"][-1], gates["full-scope"][-1]
    lead = softmax[fact] / max(softmax[:fact] + softmax[fact + 1 :])
    title = f"Training takes every sigmoid gate to {min(sigmoid):.2f} or more, whether its block is useful or not"
    subtitle = f"Softmax gates pick out the fact, and give it {lead:.0f} times as much as any other block."
    stamp = theme.measured("one question of the constructed toy, with full scope and one seed.")
    return Picture(title, charts, stamp, subtitle)
