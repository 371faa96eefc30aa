"""How much credit reaches the symbols of the copying task, as the delay grows."""

import math
from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from teachkit.plots import theme
from teachkit.plots.theme import Panel, Part, axis, stroke
from teachkit.sab import Copying
from teachkit.sab.credit import Trace

FULL = "full BPTT"
TRUNCATED = "truncated BPTT"
SAB = "SAB"
COLOURS = {FULL: theme.BLUE, TRUNCATED: theme.ORANGE, SAB: theme.TEAL}
SYMBOLS = {FULL: "circle", TRUNCATED: "x", SAB: "diamond"}
NUDGES = {FULL: 0, TRUNCATED: 0.09, SAB: -0.09}  # so that two methods' zeros do not hide each other


def on_the_symbols(trace: Trace) -> float:
    return sum(trace.credit[: Copying.SYMBOLS])


def in_powers(value: float) -> str:
    """A number as people write it: 0, 0.25 or 3 × 10⁻⁹."""
    if value == 0 or value >= 0.001:
        return f"{float(f'{value:.2g}'):g}"
    digit, exponent = f"{value:.0e}".split("e")
    return f"{digit} × 10<sup>{int(exponent)}</sup>"


class Scale:
    """A logarithmic axis with one more row at its foot, for values that are exactly 0."""

    def __init__(self, values: Sequence[float]) -> None:
        exponents = [math.log10(value) for value in values if value > 0]
        self.stride = max(1, math.ceil((max(exponents) - min(exponents)) / 6))
        self.top = self.stride * math.ceil(max(exponents) / self.stride)
        self.bottom = self.stride * math.floor(min(exponents) / self.stride)
        self.zero = self.bottom - self.stride

    def heights(self, method: str, values: Sequence[float]) -> list[float]:
        zero = self.zero + NUDGES[method] * self.stride
        return [math.log10(value) if value > 0 else zero for value in values]

    def axis(self, title: str) -> Part:
        exponents = range(self.bottom, self.top + 1, self.stride)
        texts = [f"10<sup>{exponent}</sup>" if exponent else "1" for exponent in exponents]
        ends = [self.zero - 0.4 * self.stride, self.top + 0.4 * self.stride]
        return axis(title, range=ends, zeroline=False, **theme.ticks([self.zero, *exponents], ["exactly 0", *texts]))


def delay_figure(traces: Mapping[str, Mapping[int, Trace]], delay: int, stamp: str) -> go.Figure:
    """`traces[method][delay]` follows the first answer back. The left panel shows one delay, and the right all."""
    by_step = {method: each[delay].credit[: each[delay].output_step] for method, each in traces.items()}
    by_delay = {method: [on_the_symbols(trace) for trace in each.values()] for method, each in traces.items()}
    scale = Scale([value for series in (*by_step.values(), *by_delay.values()) for value in series])
    left = Panel(1, (0, 0.55))
    right = Panel(2, (0.65, 1))

    def series(panel: Panel, method: str, x: Sequence[int], values: list[float], place: str, size: int) -> Part:
        return panel.trace(
            "scatter",
            name=method,
            legendgroup=method,
            showlegend=panel is right,
            mode="lines+markers" if panel is right else "markers",
            x=list(x),
            y=scale.heights(method, values),
            customdata=values,
            line=stroke(COLOURS[method], 2),
            marker={"size": size, "color": COLOURS[method], "symbol": SYMBOLS[method]},
            hovertemplate=f"{method}, {place} %{{x}}: credit %{{customdata:.2g}}<extra></extra>",
        )

    parts = []
    for method, each in traces.items():
        parts.append(series(left, method, range(1, len(by_step[method]) + 1), by_step[method], "step", 5))
        parts.append(series(right, method, list(each), by_delay[method], "delay", 8))
    amounts = [f"{in_powers(on_the_symbols(each[delay]))} with {method}" for method, each in traces.items()]
    answer_step = traces[FULL][delay].output_step
    now = theme.shape("line", (delay, delay), (0, 1), stroke(theme.GREY, 1, dash="dot"), xref="x2", yref="y2 domain")
    return theme.figure(
        parts,
        f"At delay {delay}, the symbols' credit is {', '.join(amounts)}",
        stamp,
        height=440,
        margin={"t": 92, "l": 90, "b": 72},
        showlegend=True,
        shapes=[left.band(0.5, Copying.SYMBOLS + 0.5), now],
        annotations=[
            left.heading(f"The first answer is at step {answer_step}. The symbols' steps are shaded."),
            right.heading("The ten symbols' credit, added up"),
        ],
        **left.axes(axis("step", zeroline=False), scale.axis("credit (log scale)")),
        **right.axes(axis("delay", zeroline=False), scale.axis("")),
    )
