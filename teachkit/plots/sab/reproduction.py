"""Does SAB reproduce? Length transfer, and the released code."""

from collections.abc import Mapping, Sequence
from statistics import mean

from teachkit.experiments.sab.results import Results, by_method
from teachkit.papers import sab as paper
from teachkit.plots import Picture, lines, theme
from teachkit.plots.chart import name_the_end
from teachkit.plots.sab.answering import Answering
from teachkit.plots.sab.attention import weights_table
from teachkit.plots.sab.tape import percent
from teachkit.plots.theme import PERCENT, axis, log_axis

Weights = Mapping[int, Sequence[float]]  # by answer

CHANCE = 1 / 8
MARKED = (100, 400, 1000, 5000)  # delays
TRANSFERS = {  # a method of the study: its name here, and its colour
    "fixed-delay": ("our SAB", theme.METHOD),
    "full-attention": ("full attention", theme.GREY),
    "lstm": ("LSTM, full BPTT", theme.DENSE),
    "lstm-truncated-at-5": ("LSTM, truncated BPTT", theme.RIVAL),
    "curriculum": ("our SAB, with a curriculum", theme.METHOD),
}
HEADLINE = ("fixed-delay", "lstm", "lstm-truncated-at-5")


def transfer_picture(record: Results, methods: Sequence[str] = HEADLINE) -> Picture:
    """Our models' accuracy at longer delays than they were trained on, and the paper's one number."""
    ((far, stated),) = paper.TRANSFER.rows["SAB"].items()
    finished = by_method(run for run in record.values if not run.diverged)
    groups = {TRANSFERS[method][0]: finished[method] for method in methods if method in finished}
    series = {
        name: {delay: [run.transfer[delay] for run in runs] for delay in runs[0].transfer}
        for name, runs in groups.items()
    }
    first, delays = next(iter(series.items()))
    across = log_axis("delay in the test", MARKED, [f"{delay:,}" for delay in MARKED])
    series[""] = {delay: [CHANCE] for delay in delays}
    dashes = {"full attention": "dash", "": "dot"}
    chart = lines("", series, dict(TRANSFERS.values()), across, axis("accuracy", **PERCENT), dashes=dashes, height=260)
    chart.label("guessing", min(delays), CHANCE, theme.GREY, "left", xshift=3, yshift=-10)
    chart.rule(x=min(delays))
    chart.label("← trained here", min(delays), 0.55, theme.GREY, "left", xshift=3)
    diamond = {"symbol": "diamond", "size": 13, "color": theme.INK}
    point = {"x": [far], "y": [stated / 100], "marker": diamond, "meta": "reported", "cliponaxis": False}
    chart.traces.append({"type": "scatter", "mode": "markers", "name": "the paper's SAB", **point})
    name_the_end(chart, " SAB, as the paper reports", {far: stated / 100}, theme.INK)
    title = f"At delay {far:,} the paper reports {stated:.0f}% for SAB, and {first} gets {mean(delays[int(far)]):.0%}"
    seeds = "; ".join(f"{len(runs)} of {name}" for name, runs in groups.items())
    how = theme.measured(f"a line is a mean, and a dot is one seed. Seeds: {seeds}.")
    return Picture(title, [chart], f"{theme.reported(paper.TRANSFER.source + ' (the diamond).')}<br>{how}")


def queries_picture(run: Answering, trained: Weights, released: Weights, stamp: str) -> Picture:
    ours, theirs = (len({tuple(map(percent, row)) for row in rows.values()}) for rows in (trained, released))
    title = f"Five queries give {ours} different reads with the paper's scorer, and {theirs} with the authors' code"
    scorers = {"The paper's scorer, trained": trained, "The scorer in their code, with random weights": released}
    tables = [weights_table(name, run, rows, 34) for name, rows in scorers.items()]
    return Picture(title, tables, stamp, "A row is one query's read. No training could make their code's rows differ.")
