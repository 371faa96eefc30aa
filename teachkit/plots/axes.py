"""Fits a chart into its slot, with room for the labels of its axes and the names of its lines."""

from dataclasses import replace
from typing import NamedTuple

from teachkit.plots import theme
from teachkit.plots.chart import Chart, End, along
from teachkit.plots.text import height_of, width_of, wrap
from teachkit.plots.theme import Part

NUMBER = "−0.005"  # as wide as the labels that plotly chooses itself
SIDE_SHARE = 0.36  # of a slot's width, at which the labels beside a chart are wrapped
CLEARANCE = 8  # pixels


class Area(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    def rounded(self) -> list[int]:
        return [round(side) for side in self]


def fitted(chart: Chart, slot: Area, stretch: float, size: float) -> tuple[Chart, Area, float]:
    """The chart with its labels wrapped, the area between its axes, and the height of what stands below that."""
    y = with_wrapped_ticks(chart.y, SIDE_SHARE * slot.width, size)
    rows = y.get("ticktext", [])
    tallest = max((height_of(label, theme.TEXT) for label in rows if "<br>" in label), default=0)
    height = stretch * max(slot.height, tallest * len(rows))
    y = with_wrapped_title(y, height + 2 * CLEARANCE, size)
    ends = [end._replace(name=wrap(end.name, 0.8 * SIDE_SHARE * slot.width, size, bold=True)) for end in chart.ends]

    left = max((width_of(label, size) + CLEARANCE for label in tick_labels(y)), default=0) + title_room(y)
    right = max((width_of(end.name, size, bold=True) for end in ends), default=CLEARANCE) + CLEARANCE
    area = Area(slot.left + left, slot.top + CLEARANCE, max(20, slot.width - left - right), height)

    x = with_wrapped_title(chart.x, area.width + 2 * min(left, right), size)
    if x.get("ticktext"):
        x = {"tickangle": 0} | with_wrapped_ticks(x, area.width / len(x["ticktext"]) - 4, size)
    below = max((height_of(label, theme.TEXT) + 6 for label in tick_labels(x)), default=0) + title_room(x)
    return replace(chart, x=x, y=y, notes=[*chart.notes, *end_notes(ends, x, height)]), area, below


def tick_labels(axis: Part) -> list[str]:
    is_labelled = axis.get("visible", True) and axis.get("showticklabels", True)
    return axis.get("ticktext", [NUMBER]) if is_labelled else []


def title_room(axis: Part) -> float:
    title = axis.get("title", {}).get("text")
    return height_of(title, theme.TEXT) + CLEARANCE if title else 0


def with_wrapped_ticks(axis: Part, width: float, size: float) -> Part:
    if "ticktext" not in axis:
        return axis
    return axis | {"ticktext": [wrap(str(label), width, size) for label in axis["ticktext"]]}


def with_wrapped_title(axis: Part, length: float, size: float) -> Part:
    if "title" not in axis:
        return axis
    return axis | {"title": axis["title"] | {"text": wrap(axis["title"]["text"], length, size)}}


def end_notes(ends: list[End], x: Part, height: float) -> list[Part]:
    """Each line's name beside its end, moved up or down until none touch."""
    ends = sorted(ends, key=lambda end: end.level)
    halves = [0.45 * height_of(end.name, theme.TEXT) / (height or 1) for end in ends]
    levels = []
    floor = -0.03
    for end, half in zip(ends, halves, strict=True):
        levels.append(max(end.level, floor + half))
        floor = levels[-1] + half
    ceiling = 1.03
    for number in reversed(range(len(ends))):
        levels[number] = min(levels[number], ceiling - halves[number])
        ceiling = levels[number] - halves[number]
    place: Part = {"yref": "y domain", "xanchor": "left", "yanchor": "middle", "align": "left", "xshift": 4}
    return [
        theme.note(f"<b>{end.name}</b>", end.colour, x=along(x, end.x), y=round(level, 3), **place)
        for end, level in zip(ends, levels, strict=True)
    ]
