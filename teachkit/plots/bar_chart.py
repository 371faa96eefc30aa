"""A chart of bars, each with its value at its end."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from teachkit.plots import theme
from teachkit.plots.chart import Chart, Series, by_seed, seed_dots
from teachkit.plots.line_chart import spanning
from teachkit.plots.theme import Part

REPORTED = "reported"  # the `meta` of a trace that shows a paper's numbers
GROUP = 0.76  # the share of a place that its bars fill
LABEL_ROOM = 0.25  # beyond the longest bar, as a share of the bars' span


def bars(
    heading: str,
    values: Series | Mapping[str, Series],
    colours: Mapping[str, str] | None = None,
    axis: Part | None = None,
    digits: str | None = ".3g",
    upright: bool = False,
    reported: bool = False,
    **options: Any,
) -> Chart:
    """A bar for each name. If a name has a value at several places, each place has a group of bars.

    A bar is the mean of its seeds, which are dots. A paper's bars are outlined. The other options are a Chart's.
    """
    series = {name: each if isinstance(each, Mapping) else {name: each} for name, each in values.items()}
    is_grouped = any(isinstance(each, Mapping) for each in values.values())
    looks = {name: (colours or {}).get(name, theme.GREY) for name in series}
    places = list(dict.fromkeys(place for points in series.values() for place in points))
    in_a_group = len(series) if is_grouped else 1
    thickness = GROUP / in_a_group

    traces = []
    for number, (name, points) in enumerate(series.items()):
        offset = thickness * (number - (in_a_group - 1) / 2) if is_grouped else 0
        placed = {places.index(place) + offset: by_seed(seeds) for place, seeds in points.items()}
        bar, *marks = bar_traces(str(name), placed, looks[name], digits, upright)
        bar |= {"width": 0.92 * thickness}
        if reported:
            bar |= {"marker": theme.outlined(looks[name]), "meta": REPORTED}
        traces += [bar, *marks]

    ends = [-0.5, len(places) - 0.5]
    names = theme.BARE | theme.ticks(range(len(places)), places) | {"range": ends if upright else ends[::-1]}
    numbers = [value for points in series.values() for seeds in points.values() for value in by_seed(seeds)]
    lengths = with_label_room(axis or {}, numbers)
    options.setdefault("key", looks if in_a_group > 1 else {})
    if upright:
        return Chart(heading, traces, names, lengths, **options)
    options.setdefault("height", len(places) * max(32, 20 * in_a_group))
    return Chart(heading, traces, lengths, names, **options)


def bar_traces(
    name: str, placed: Mapping[float, Sequence[float]], colour: str, digits: str | None, upright: bool
) -> list[Part]:
    """One series' bars, its seeds, and its labels, which stand beyond both."""
    place, length = ("x", "y") if upright else ("y", "x")
    means = [fmean(seeds) for seeds in placed.values()]
    dots = seed_dots(name, placed, theme.INK, place, length)
    bar: Part = {"type": "bar", "name": name, "orientation": "v" if upright else "h", "marker": {"color": colour}}
    bar |= {place: list(placed), length: means, "hovertemplate": f"%{{fullData.name}}: %{{{length}}}<extra></extra>"}
    if digits is None:
        return [bar, *dots]
    before, beyond = ("bottom center", "top center") if upright else ("middle left", "middle right")
    labels = {
        "type": "scatter",
        "mode": "markers+text",  # the text stands clear of an unseen marker
        "marker": {"size": 7, "opacity": 0},
        place: list(placed),
        length: [min(seeds) if fmean(seeds) < 0 else max(seeds) for seeds in placed.values()],
        "text": [format(mean, digits).replace("-", "−") for mean in means],
        "textposition": [before if mean < 0 else beyond for mean in means],
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    return [bar, *dots, labels]


def with_label_room(axis: Part, values: list[float]) -> Part:
    if axis.get("type") == "log":
        low, high = spanning(axis, values)["range"]
        return {"range": [low - 0.3, high + LABEL_ROOM * (high - low)]} | axis
    low = min([0, *values])
    high = max([0, *values])
    room = LABEL_ROOM * ((high - low) or 1)
    return {"range": [low - room if low < 0 else 0, high + room]} | axis
