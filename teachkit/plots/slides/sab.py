"""The slides of SAB's results: the paper's length transfer, and where attention goes during training."""

from statistics import mean
from typing import NamedTuple

import numpy as np
from torch import Tensor

from teachkit.experiments.sab.results import Results, runs_of
from teachkit.papers import sab as paper
from teachkit.plots import Box, Chart, Drawing, Picture, theme
from teachkit.plots.sab.reproduction import CHANCE, transfer_picture
from teachkit.sab import Copying

TRAINING_DELAY = 100
EARLY_WIDTH = 0.3  # the share of a map that its first ten steps are stretched to
MAP_PAPER = "#fdfdfd"  # not of the palette, so that darker means more on a dark page too
MAP_INK = "#0d2235"
VISIBLE = 0.01  # the least weight that is drawn


def reported_transfer() -> Picture:
    """The one number that we have of the paper's Table 5."""
    ((delay, percent),) = paper.TRANSFER.rows["SAB"].items()
    far = int(delay)
    x = theme.log_axis("test delay", [TRAINING_DELAY, far], [TRAINING_DELAY, f"{far:,}"])
    x |= {"range": np.log10([0.7 * TRAINING_DELAY, 2.5 * far]).tolist()}
    y = theme.axis("accuracy", range=[0, 1], tickformat=".0%", dtick=0.5, showgrid=False, showline=True)
    stem = {"type": "scatter", "mode": "lines", "x": [far, far], "y": [0, percent / 100]}
    chart = Chart("", [stem | {"line": theme.stroke(theme.METHOD, 44)}], x, y)
    chart.label(theme.coloured(f"SAB: {percent:.0f}%", theme.METHOD), far, percent / 100, yanchor="bottom")
    longer = f"{far // TRAINING_DELAY} times"
    arrow = {"showarrow": True, "arrowhead": 2, "axref": "x", "ax": np.log10(TRAINING_DELAY), "ay": 0}
    chart.label("", far, 0.64, **arrow, arrowcolor=theme.GREY)
    chart.label(f"tested at {longer} the delay", (TRAINING_DELAY * far) ** 0.5, 0.64, yanchor="bottom")
    chart.rule(x=TRAINING_DELAY, words="\xa0trained at this delay only", colour=theme.INK)
    chart.rule(y=CHANCE, words=f"chance:<br>{CHANCE:.1%}")
    title = f"SAB keeps {percent:.0f}% accuracy at {longer} its training delay"
    return Picture(title, [chart], theme.reported(paper.TRANSFER.source))


def measured_transfer(record: Results) -> Picture:
    """The lesson's curves. Of our methods, only the one with a fixed delay follows the paper's protocol."""
    ((delay, stated),) = paper.TRANSFER.rows["SAB"].items()
    ours = mean(run.transfer[int(delay)] for run in runs_of(record, "fixed-delay") if not run.diverged)
    title = f"Our SAB keeps {ours:.0%} at delay {delay:,}; the paper's keeps {stated:.0f}%"
    seeds = [len(runs_of(record, method)) for method in ("fixed-delay", "lstm")]
    how = (
        f"our own recipes, trained at delay {TRAINING_DELAY} only. Lines are means of {seeds[0]} seeds of SAB "
        f"and {seeds[1]} of each LSTM; dots are seeds. Diamond: the paper's Table 5."
    )
    return Picture(title, transfer_picture(record).panels, theme.measured(how))


class Snapshots(NamedTuple):
    maps: dict[str, Tensor]  # attention [answers, memories] at each named stage of training
    k_att: int
    stamp: str


def snapshots_picture(snapshots: Snapshots, room: tuple[float, float]) -> Picture:
    """A map for each stage. The first ten steps are drawn wider."""
    maps, k_att, stamp = snapshots
    drawing = Drawing(*room)
    answers, memories = next(iter(maps.values())).shape
    last = k_att * memories
    edge = EARLY_WIDTH * drawing.width
    pitch = (drawing.height - 36) / len(maps)
    row = (pitch - 22) / answers

    def x_of(step: float) -> float:
        return float(np.interp(step, [0, Copying.SYMBOLS, last], [0, edge, drawing.width]))

    shares = [float(each[:, : Copying.SYMBOLS // k_att].sum(1).mean()) for each in maps.values()]
    for number, (stage, attention) in enumerate(maps.items()):
        top = number * pitch + 20
        drawing.text(f"<b>{'abc'[number]}</b>  {stage}", (0, top - 10), size=13, anchor="left")
        drawing.text(f"{shares[number]:.0%} on steps 1 to 10", (drawing.width, top - 10), theme.METHOD, 13, "right")
        drawing.box(span(0, drawing.width, top, answers * row), fill=MAP_PAPER, border=theme.LIGHT, radius=0)
        for answer, memory in (attention > VISIBLE).nonzero().tolist():
            cell = span(x_of(k_att * memory), x_of(k_att * (memory + 1)), top + answer * row, row)
            shade = theme.tint(MAP_INK, float(attention[answer, memory]) ** 0.7)
            drawing.box(cell._replace(width=max(cell.width, 3)), fill=shade, radius=0)
        drawing.box(span(0, edge, top, answers * row), fill=None, border=theme.METHOD, radius=0, width=2)

    foot = drawing.height - 27
    drawing.text("steps 1 to 10<br>(stretched)", (edge / 2, foot + 9), theme.METHOD, 13)
    drawing.text(f"steps 11 to {last:,}", ((edge + drawing.width) / 2, foot), theme.GREY, 13)
    title = f"The first ten steps' share of attention goes from {shares[0]:.0%} to {shares[-1]:.0%}"
    if len(maps) == 1:
        title = "This run has no snapshots: train with --set 'snapshot_at=[0,300,3000]'"
    return Picture(title, [drawing], stamp, agrees=shares[-1] > max(shares[0], 0.5))


def span(left: float, right: float, top: float, height: float) -> Box:
    return Box((left + right) / 2, top + height / 2, right - left, height)
