"""How much of an answer's gradient gets back to each step of the copying task."""

import math
from collections.abc import Mapping, Sequence

from teachkit.plots import Picture, lines, theme
from teachkit.plots.sab.diagrams import ROUTES
from teachkit.sab import Copying


def in_powers(value: float) -> str:
    """A number as people write it: 0, 0.25 or 3 × 10⁻⁹."""
    if value == 0 or value >= 0.001:
        return f"{float(f'{value:.2g}'):g}"
    digit, exponent = f"{value:.0e}".split("e")
    return f"{digit} × 10<sup>−{-int(exponent)}</sup>"


def delay_picture(credits: Mapping[str, Sequence[float]], delay: int, stamp: str) -> Picture:
    """`credits[route]` has the credit of each step up to the first answer. A logarithmic axis cannot show the zeros."""
    series = {route: {step: each for step, each in enumerate(credit, 1) if each} for route, credit in credits.items()}
    least = min(value for each in series.values() for value in each.values())
    lowest = min(-10, math.floor(math.log10(least)))
    up = theme.axis("credit (log scale)", type="log", exponentformat="power", range=[lowest, 2], nticks=8)
    chart = lines("", series, ROUTES, theme.axis("step"), up, markers=True, height=220)
    chart.ends.clear()  # the lines end in one point, so each is named along its way
    for route, points in series.items():
        first = min(points)
        if route == "truncated BPTT":
            words = f"<b>{route}</b>:<br>no credit before step {first}"
            chart.label(words, max(points), 10.0**lowest, ROUTES[route], "right", yshift=20)
        else:
            step = first if route == "SAB" else len(points) // 2
            chart.label(f"<b>{route}</b>", step, points[step], ROUTES[route], "left", yshift=-18)
    chart.band(0.5, Copying.SYMBOLS + 0.5, "digits")
    answer = Copying.SYMBOLS + delay + 1
    chart.label("the first answer", answer, credits["full BPTT"][-1], theme.GREY, "right", yshift=14)
    amounts = [f"{in_powers(sum(credit[: Copying.SYMBOLS]))} with {route}" for route, credit in credits.items()]
    return Picture(f"At delay {delay}, the ten digits' credit adds up to {', '.join(amounts)}", [chart], stamp)
