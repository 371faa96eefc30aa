"""A model at work on the copying task: what it reads, what it answers, and how it learned."""

from typing import NamedTuple

import plotly.graph_objects as go
from torch import Tensor

from teachkit.plots import theme
from teachkit.plots.sab.attention import Reads, map_axes, weights_map
from teachkit.plots.theme import FRAME, PERCENT, Panel, Part, axis, stroke
from teachkit.sab import Copying

VISIBLE = 0.005  # the smallest weight that is marked
MOST_COLUMNS = 8  # of numbers, in the enlarged corner


class Answers(NamedTuple):
    wanted: list[int]
    said: list[int]


class Learning(NamedTuple):
    """A training run's validations."""

    steps: list[int]
    accuracy: list[float]
    early_share: list[float]  # of the answers' weight, on the memories that hold the symbols


def corner_map(panel: Panel, corner: Reads, first_step: int) -> Part:
    numbers = [
        [f"{weight:.2f}".removeprefix("0") if weight >= VISIBLE else "" for weight in row]
        for row in corner.weights.tolist()
    ]
    if len(corner.stored_at) > MOST_COLUMNS:
        return weights_map(panel, "recall", corner, first_step, xgap=1, ygap=1)
    text: Part = {"text": numbers, "texttemplate": "%{text}", "textfont": {"size": 10}}
    return weights_map(panel, "recall", corner, first_step, xgap=1, ygap=1, **text)


def answer_columns(panel: Panel, answers: Answers, steps: list[int]) -> list[Part]:
    marks = []
    colours = []
    for wanted, said in zip(answers.wanted, answers.said, strict=True):
        marks.append(f"{said} ✓" if said == wanted else f"<b>{said} ✗</b>")
        colours.append(theme.TEAL if said == wanted else theme.ORANGE)
    column = {"mode": "text", "y": steps, "showlegend": False, "hoverinfo": "skip"}
    return [
        panel.trace("scatter", name="target", x=[0] * len(steps), text=[*map(str, answers.wanted)], **column),
        panel.trace(
            "scatter", name="prediction", x=[1] * len(steps), text=marks, textfont={"color": colours}, **column
        ),
    ]


def learning_curves(panel: Panel, learning: Learning) -> list[Part]:
    curves = {
        "accuracy": (learning.accuracy, stroke(theme.BLUE, 2.5)),
        f"weight on steps 1-{Copying.EARLY}": (learning.early_share, stroke(theme.ORANGE, 2, dash="dot")),
    }
    common = {
        "mode": "lines",
        "x": learning.steps,
        "hovertemplate": "after %{x} training steps: %{y:.0%}<extra></extra>",
    }
    return [panel.trace("scatter", name=name, y=y, line=line, **common) for name, (y, line) in curves.items()]


def copying_figure(reads: Reads, answers: Answers, learning: Learning, training_step: int, stamp: str) -> go.Figure:
    """One sequence's reads and answers, beside the learning curve with `training_step` marked."""
    time = len(reads.weights)
    answering = list(range(time - Copying.SYMBOLS + 1, time + 1))
    while_answering = reads.weights[-Copying.SYMBOLS :]  # [answers, memories]
    early = sum(step <= Copying.EARLY for step in reads.stored_at)
    columns = max(early + 2, 4)
    corner = Reads(while_answering[:, :columns], reads.stored_at[:columns])

    whole = Panel(1, (0, 0.27))
    enlarged = Panel(2, (0.33, 0.6))
    curves = Panel(3, (0.79, 1), (0, 0.8))
    verdicts = Panel(4, (0.605, 0.715))
    traces = [
        weights_map(whole, "attention", reads),
        corner_map(enlarged, corner, answering[0]),
        *learning_curves(curves, learning),
        *answer_columns(verdicts, answers, answering),
    ]
    rows = {"range": [time + 0.5, answering[0] - 0.5]}
    layout = map_axes(whole, time)
    layout |= enlarged.axes(
        axis("step that was stored", tickangle=0, tickfont={"size": 11}, **FRAME, **theme.ticks(corner.stored_at)),
        FRAME | rows | theme.ticks(answering),
    )
    layout |= verdicts.axes(theme.HIDDEN | {"range": [-0.5, 1.5]}, theme.HIDDEN | rows)
    layout |= curves.axes(axis("training step", rangemode="tozero", nticks=4), PERCENT)
    layout["legend"] = {"x": 1, "xanchor": "right", "y": 1, "yanchor": "top", "font": {"size": 12}}

    box = theme.shape(
        "rect", (0, corner.stored_at[-1] + 1), (answering[0] - 0.5, time + 0.5), stroke(theme.ORANGE, 1.5)
    )
    now = theme.shape("line", (training_step,) * 2, (0, 1), stroke(theme.GOLD, 3), xref="x3", yref="y3 domain")
    notes = [
        whole.heading("More colour is more weight"),
        enlarged.heading("The boxed corner: the ten answers"),
        theme.label("How it learned", curves.across[0], 1, xanchor="left", yanchor="bottom", yshift=4),
    ]
    for x, heading in enumerate(["target", "said"]):
        notes.append(theme.label(heading, x, 1, xref=verdicts.x, yanchor="bottom", yshift=4))
    right = sum(wanted == said for wanted, said in zip(*answers, strict=True))
    share = float(while_answering[:, :early].sum()) / Copying.SYMBOLS
    title = (
        f"After {training_step:,} training steps: {right} of 10 answers are right, "
        f"with {share:.0%} of their weight on steps 1-{Copying.EARLY}"
    )
    margin = {"t": 66, "b": 70}
    return theme.figure(traces, title, stamp, 430, margin=margin, shapes=[box, now], annotations=notes, **layout)


def snapshots_figure(maps: dict[str, Tensor], k_att: int, stamp: str) -> go.Figure:
    """Attention [answers, memories] at each named stage of training. Squares stay vectors, unlike a heatmap.

    The maps stay white on a dark page, so that darker means more attention there too.
    """
    filled = 0.64  # of the distance from one panel to the next
    pitch = 1 / (len(maps) - 1 + filled)
    square = {"symbol": "square", "size": 5, "colorscale": theme.SHADES, "cmin": 0, "cmax": 0.6, "opacity": 1}
    traces = []
    notes = []
    backdrops = []
    unchanging: Part = {"name": theme.KEEPS_ITS_COLOURS}
    layout: dict[str, Part] = {}
    for number, (stage, attention) in enumerate(maps.items()):
        top = 1 - number * pitch
        panel = Panel(number + 1, (0, 1), (max(0, top - filled * pitch), top))
        answer, memory = (attention > VISIBLE).nonzero().T
        points = {"x": (k_att * (memory + 1)).tolist(), "y": (answer + 1).tolist()}
        marker = square | {"color": attention[answer, memory].tolist()}
        traces.append(panel.trace("scatter", mode="markers", marker=marker, showlegend=False, **points) | unchanging)
        whole = {"xref": f"{panel.x} domain", "yref": f"{panel.y} domain"}
        backdrops.append(theme.shape("rect", (0, 1), (0, 1), {"width": 0}, "white", **whole) | unchanging)

        answers, memories = attention.shape
        is_last = number == len(maps) - 1
        across = axis("step that was stored" if is_last else "", range=[-2, k_att * memories + 2])
        down = axis("answer" if number == len(maps) // 2 else "", range=[answers + 1, 0], tickvals=[1, answers])
        layout |= panel.axes(FRAME | across | {"showticklabels": is_last}, FRAME | down)
        notes.append(panel.heading(f"<b>{'abcdef'[number]}</b>  {stage}") | {"yshift": -1})
    title = "Where the answers look, as training goes on"
    return theme.figure(traces, title, stamp, 520, annotations=notes, shapes=backdrops, **layout)
