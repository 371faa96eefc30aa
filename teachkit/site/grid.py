"""The combinations of an explorer's controls for which the site holds a view."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import ipywidgets as widgets

from teachkit.explorers.explorer import Explorer, Presets, Values
from teachkit.site.offers import Offer

UNUSED = -1  # in a setting: this control does nothing in the view, so any of its values matches
MOST_VIEWS = 12_000  # in one group. Of a larger one, each control moves alone.

Setting = tuple[int, ...]  # for each control, the index of its value


@dataclass(frozen=True)
class Control:
    name: str
    description: str
    kind: str  # "slider", "menu" or "toggle"
    labels: list[str]
    values: list[Any]


def options_of(widget: widgets.ValueWidget) -> list[tuple[str, Any]]:
    """The label and the value of each position. A box for typing has only the value that it holds."""
    if isinstance(widget, widgets.Checkbox):
        return [("off", False), ("on", True)]
    if isinstance(widget, widgets.IntSlider):
        return [(str(value), value) for value in range(widget.min, widget.max + 1, widget.step)]
    options = getattr(widget, "options", [widget.value])
    return [each if isinstance(each, tuple) else (str(each), each) for each in options]


def kind_of(widget: widgets.ValueWidget) -> str:
    if isinstance(widget, widgets.Checkbox):
        return "toggle"
    return "slider" if isinstance(widget, widgets.SelectionSlider | widgets.IntSlider) else "menu"


class Grid:
    def __init__(self, explorer: Explorer, offer: Offer) -> None:
        self.explorer = explorer
        self.offer = offer
        self.presets: Presets = {name: each for name, each in explorer.presets.items() if name not in offer.left_out}
        self.controls = [self.control(name, widget) for name, widget in explorer.controls.items()]

    def control(self, name: str, widget: widgets.ValueWidget) -> Control:
        options = options_of(widget)
        if name in self.offer.values:
            offered = [*self.offer.values[name], *(preset[name] for preset in self.presets.values())]
            options = [(label, value) for label, value in options if value in offered]
        labels = [label for label, _ in options]
        return Control(name, widget.description or name, kind_of(widget), labels, [value for _, value in options])

    def indices(self, values: Values) -> Setting:
        return tuple(control.values.index(values[control.name]) for control in self.controls)

    def setting(self, values: Values) -> Setting:
        unused = self.explorer.unused(values) if self.explorer.unused else ()
        pairs = zip(self.controls, self.indices(values), strict=True)
        return tuple(UNUSED if control.name in unused else index for control, index in pairs)

    def groups(self) -> Iterator[list[Control]]:
        for names in self.offer.groups or [list(self.explorer.controls)]:
            group = [control for name in names for control in self.controls if control.name == name]
            if math.prod(len(control.values) for control in group) <= MOST_VIEWS:
                yield group
            else:
                yield from ([control] for control in group)

    def views(self) -> list[dict[Setting, Values]]:
        """Every view once, in a batch for each group and preset. The last control of a group moves fastest."""
        seen: set[Setting] = set()
        batches = []
        for group, preset in product(self.groups(), self.presets.values()):
            names = [control.name for control in group]
            batch: dict[Setting, Values] = {}
            for combination in product(*(control.values for control in group)):
                values = preset | dict(zip(names, combination, strict=True))
                setting = self.setting(values)
                if setting not in seen:
                    seen.add(setting)
                    batch[setting] = values
            batches.append(batch)
        return batches
