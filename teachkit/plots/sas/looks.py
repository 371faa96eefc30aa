"""What the figures of SAS's results share: each method's colour, whiskers for intervals, and lists in words."""

from collections.abc import Sequence

from teachkit.experiments.paired import Estimate
from teachkit.experiments.sas import methods
from teachkit.experiments.sas.runs import GateRecord
from teachkit.plots import theme
from teachkit.plots.theme import Part

COLOURS = {
    methods.DENSE: theme.GREY,
    methods.FIRST_AND_WINDOW: theme.PINK,
    methods.QUEST: theme.SKY,
    methods.UNTRAINED: theme.LIGHT,
    methods.HALF_DISTILLED: theme.GOLD,
    methods.DISTILLATION: theme.GOLD,
    methods.DISTILLATION_4096: theme.GOLD,
    methods.SAS: theme.TEAL,
    methods.SAS_4096: theme.TEAL,
    methods.SAS_ALONE: theme.BLUE,
}
SHIPPED_NAMES = {methods.DENSE: "dense", methods.DISTILLATION_4096: "distillation", methods.SAS_4096: "SAS"}
COLOURS_BY_NAME = {name: COLOURS[method] for method, name in SHIPPED_NAMES.items()}


def model_name(record: GateRecord) -> str:
    """Without its owner or its folder."""
    return record.settings["model"].split("/")[-1]


def error_bars(estimates: Sequence[Estimate]) -> Part:
    below = [each.value - each.interval[0] if each.interval else None for each in estimates]
    above = [each.interval[1] - each.value if each.interval else None for each in estimates]
    return {"array": above, "arrayminus": below, "thickness": 1.2, "width": 3, "color": theme.INK}


def in_words(numbers: Sequence[int]) -> str:
    """Such as "2, 3 and 5"."""
    *first, last = (f"{number:,}" for number in numbers)
    return f"{', '.join(first)} and {last}" if first else last


def require_among(recorded: list[int], **arguments: int) -> None:
    for name, value in arguments.items():
        if value not in recorded:
            raise ValueError(f"{name} must be one of {', '.join(map(str, recorded))}, got {value!r}")
