"""Attention maps: which memories each step reads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from teachkit.plots import Box, Chart, Drawing, Picture, bars, lines, theme
from teachkit.plots.sab.answering import ANSWERS, Answering
from teachkit.plots.sab.tape import percent, shade
from teachkit.plots.theme import FRAME, axis
from teachkit.sab import Copying

MOST_NAMES = 40  # of steps, along an axis


class Reads(NamedTuple):
    weights: Tensor  # [time, memories]
    stored_at: Sequence[int]  # the step that stored each memory


def whole_map(heading: str, reads: Reads, colour: str = theme.METHOD) -> Chart:
    """A row for each step that reads, and a column for each memory. A reader's own rule may give negative weights."""
    time = len(reads.weights)
    heat = {
        "type": "heatmap",
        "name": "attention",
        "x": list(reads.stored_at),
        "y": list(range(1, time + 1)),
        "z": reads.weights.abs().float().numpy(),
        "colorscale": [[0, theme.PAPER], [1, colour]],
        "zmin": 0,
        "zmax": 0.6,
        "showscale": False,
        "hovertemplate": "step %{y} gives a weight of size %{z:.2f}<br>to the memory of step %{x}<extra></extra>",
    }
    across = axis("step that was stored", range=[0, time + 1], **FRAME)
    return Chart(heading, [heat], across, axis("step that reads", range=[time + 0.5, 0.5], **FRAME), height=260)


def attention_picture(reads: Reads, step: int, inputs: Sequence[str], stamp: str) -> Picture:
    """Any model and task: every step's weights, and the largest of one step. `inputs` names each step, or is empty."""
    whole = whole_map("Every step: more colour is more weight", reads)
    whole.clicks = {"reading_step": "y"}
    whole.rule(y=step, colour=theme.INK)
    names = {number: f"{number} “{theme.plain(name)}”" for number, name in enumerate(inputs, 1)}
    if 0 < len(inputs) <= MOST_NAMES:
        whole.y |= theme.ticks(list(names)[1::2], list(names.values())[1::2])
    weights = dict(zip(reads.stored_at, reads.weights[step - 1].tolist(), strict=True))
    read = sorted((source for source in weights if weights[source]), key=lambda source: -abs(weights[source]))
    largest = {f"step {names.get(source, source)}": weights[source] for source in sorted(read[:10])}
    title = f"Step {step} reads {theme.count(len(read), 'memory', 'memories')}"
    if not read:
        return Picture(title, [whole], stamp)
    colours = dict.fromkeys(largest, theme.METHOD)
    one = bars(f"Step {step}'s largest weights", largest, colours, axis("weight"), digits=".2f", height=260)
    return Picture(f"{title}. The largest weight, {weights[read[0]]:.2f}, is on step {read[0]}", [whole, one], stamp)


def cell_of(run: Answering, row: int, column: int, pitch: float) -> Box:
    width = 324 / (run.holders + 1)
    return Box(72 + width * (column + 0.5), 48 + pitch * row, width - 2, pitch - 2)


def weights_table(heading: str, run: Answering, rows: Mapping[int, Sequence[float]], pitch: float) -> Drawing:
    """A row for each answer in `rows`, with its weight on each memory of digits, and on all the later ones."""
    drawing = Drawing(450, 46 + pitch * len(rows), heading)
    drawing.text("memory", (0, 20), theme.GREY, 13, "left")
    for column, name in enumerate([*map(run.name, range(run.holders)), "blanks"]):
        for number, weights in enumerate(rows.values()):
            weight = weights[column]
            fill, ink = shade(weight, theme.METHOD if column < run.holders else theme.SINK)
            cell = cell_of(run, number, column, pitch)
            drawing.box(cell, percent(weight) if weight else "", fill=fill, ink=ink, size=12, radius=2)
        drawing.text(name if cell.width > 43 or column < run.holders else "…", (cell.x, 20), bold=column < run.holders)
    for number, answer in enumerate(rows):
        drawing.text(f"answer {answer}", (0, 48 + pitch * number), theme.GREY, 13, "left")
    return drawing


def staircase_picture(run: Answering, accuracy: Mapping[int, float], updates: int, stamp: str) -> Picture:
    """The ten answers' weights after some updates, beside the learning curve."""
    pitch = 25
    table = weights_table("Each answer's weights", run, {answer: run.pooled(answer) for answer in ANSWERS}, pitch)
    table.text("says", (425, 20), theme.GREY, 13)
    right = 0
    elsewhere = 0  # right answers that look mostly at another memory than their digit's
    for number, (said, wanted) in enumerate(zip(run.said, run.digits, strict=True)):
        holder = number // run.k_att
        right += said == wanted
        elsewhere += said == wanted and run.pooled(number + 1)[holder] < 0.5
        table.box(cell_of(run, number, holder, pitch), fill=None, border=theme.INK, radius=2)
        mark, colour = ("✓", theme.INK) if said == wanted else ("✗", theme.WRONG)
        table.text(f"{said or '·'} {mark}", (425, 48 + pitch * number), colour, bold=True)
    curve = lines("Accuracy during training", {"SAB": accuracy}, {"SAB": theme.METHOD}, axis("update"), theme.PERCENT)
    curve.rule(x=updates, colour=theme.INK)
    curve.clicks = {"step": "x"}
    title = f"After {updates:,} updates, {right} of 10 answers {'is' if right == 1 else 'are'} right"
    title += f", although {elsewhere} look mostly at the wrong memory" if elsewhere > 1 else ""
    panels: list[Drawing | Chart] = [table, curve]
    return Picture(title, panels, stamp, "A frame marks the memory that holds the answer's digit.")


def lock_in_picture(healthy: Reads, locked: Reads, accuracies: Sequence[float], stamp: str) -> Picture:
    charts = []
    shares = []
    for name, reads, accuracy, colour in zip(
        ("Healthy", "Failed"), (healthy, locked), accuracies, (theme.METHOD, theme.WRONG), strict=True
    ):
        time = len(reads.weights)
        chart = whole_map(f"{theme.coloured(name, colour)}: {accuracy:.0%} of its answers are right", reads, colour)
        chart.rule(x=Copying.SYMBOLS + 1)
        chart.x |= theme.ticks([6, 20, 30, 40], ["<b>the digits</b>", 20, 30, 40])
        chart.rule(y=time - Copying.SYMBOLS + 0.5)
        holders = sum(step <= Copying.SYMBOLS for step in reads.stored_at)
        shares.append(percent(float(reads.weights[-Copying.SYMBOLS :, :holders].sum(1).mean())))
        chart.label(f"← the answers' weight<br>on the digits: <b>{shares[-1]}</b>", 12, time - 4, colour, "left")
        charts.append(chart)
    charts[0].label("← waiting, it parks on memory 1", 12, time * 0.5, theme.METHOD, "left")
    charts[1].label("← always the newest memories", time * 0.37, time * 0.3, theme.WRONG, "left")
    title = "When answering, a healthy model gives the digits {} of its weight, and a failed one {}".format(*shares)
    return Picture(title, charts, stamp, "A row shows what one step reads. The answers are below the dashed line.")
