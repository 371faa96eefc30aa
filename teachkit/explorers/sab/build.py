"""The explorers of the lesson in which the reader builds SAB."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from teachkit import sab
from teachkit.explorers.explorer import Explorer, hidden, registered
from teachkit.explorers.sab.paths import without_jumps
from teachkit.plots import Picture, lines, theme
from teachkit.plots.answers import credit_path
from teachkit.plots.sab.answering import ANSWERS, DIGITS, FOLLOWED, TRUNCATED, answering
from teachkit.plots.sab.build import one_jump, pieces_picture
from teachkit.plots.sab.scene import scene_picture
from teachkit.sab import credit

SMOOTHED = 20  # updates


@registered
def four_pieces() -> Explorer:
    """The four functions from which a reader builds SAB."""
    return Explorer(pieces_picture, {})


@registered
def three_loops() -> Explorer:
    """The gradient of one output, under three choices of what to detach."""
    model, x = one_jump()
    traces = {
        "Detach nothing": credit.trace(model, x[0], 8, 0, k_trunc=None),
        "Detach h, c and the memory": credit.trace(without_jumps(model), x[0], 8, 0),
        theme.coloured("SAB: detach only h and c", theme.METHOD): credit.trace(model, x[0], 8, 0),
    }
    panels = [credit_path(heading, each.credit, read=2, cuts=each.cuts, width=296) for heading, each in traces.items()]
    stamp = theme.schematic("a SAB of one unit, with k_top = 1, k_att = 2 and k_trunc = 3.")
    subtitle = "Step 8 reads the memory from step 2. Under each step is the credit that it gets from step 8's output."
    exact, _, ours = (sum(trace.credit) for trace in traces.values())
    title = f"Summed over the 8 steps, SAB's loop delivers {ours / exact:.0%} of the exact gradient's credit"
    return Explorer(lambda: Picture(title, panels, stamp, subtitle), {})


def race(with_memory: Sequence[float], without_memory: Sequence[float]) -> Explorer:
    """The accuracy at each update, of the reader's SAB and of a truncated LSTM."""
    curves = {
        name: {end: fmean(run[max(end - SMOOTHED, 0) : end]) for end in (1, *range(SMOOTHED, len(run) + 1, SMOOTHED))}
        for name, run in {"your SAB": with_memory, TRUNCATED: without_memory}.items()
    }
    colours = dict(zip(curves, (theme.METHOD, theme.RIVAL), strict=True))
    chart = lines("", curves, colours, theme.axis("updates"), theme.axis("digits copied") | theme.PERCENT, height=210)
    chart.rule(y=1 / 8, words="guessing")
    ours, theirs = (curve[max(curve)] for curve in curves.values())
    title = f"Your SAB copies {ours:.0%} of the digits, and the LSTM copies {theirs:.0%}"
    return Explorer(
        lambda: Picture(title, [chart], theme.measured(f"one run of each, averaged over {SMOOTHED} updates.")), {}
    )


def your_answers(model: sab.SAB, lstm: sab.SAB, delay: int = 5) -> Explorer:
    """The track's opening scene, for the reader's own two networks."""
    ours, theirs = (answering(credit.with_settings(each), DIGITS, delay) for each in (model, lstm))

    def plot(answer: int) -> Picture:
        scene = scene_picture(ours, {TRUNCATED: theirs.said}, answer, theme.measured("the two networks trained above."))
        return replace(scene, title="What does your SAB read, when it answers?", subtitle="")

    return Explorer(plot, {"answer": hidden(FOLLOWED, stored=ANSWERS)})
