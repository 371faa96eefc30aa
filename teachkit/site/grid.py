"""The combinations of an explorer's controls for which the site holds a view."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import ipywidgets as widgets

from teachkit.explorers.controls import Hidden, options_of
from teachkit.explorers.explorer import Explorer, Values

UNUSED = -1  # in a setting: this control does nothing in the view, so any of its values matches
MOST_VIEWS = 2500  # in one group. Of a larger one, each control moves alone.
KINDS = {Hidden: "hidden", widgets.Checkbox: "toggle", widgets.SelectionSlider: "slider", widgets.IntSlider: "slider"}

Setting = tuple[int, ...]  # for each control, the index of its value


class Control(NamedTuple):
    name: str
    description: str
    kind: str  # "slider", "menu", "toggle" or "hidden"
    labels: list[str]
    values: list[Any]


class Grid:
    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.stored = explorer.stored
        self.presets = {name: explorer.home | values for name, values in explorer.presets.items()}
        self.controls = [self.control(name) for name in dict.fromkeys([*explorer.offered, *explorer.controls])]

    def control(self, name: str) -> Control:
        widget = self.explorer.controls[name]
        in_presets = [preset[name] for preset in self.presets.values()]
        options = options_of(widget, *in_presets)
        is_offered = name in self.explorer.offered
        if name in self.stored.values or not is_offered:
            kept = [*in_presets, *self.stored.values[name]] if is_offered else in_presets
            options = [(label, value) for label, value in options if value in kept]
        kind = KINDS.get(type(widget), "menu") if is_offered and len(options) > 1 else "hidden"
        labels, values = zip(*options, strict=True)
        return Control(name, getattr(widget, "description", "") or name, kind, list(labels), list(values))

    def indices(self, values: Values) -> Setting:
        return tuple(control.values.index(values[control.name]) for control in self.controls)

    def setting(self, values: Values) -> Setting:
        unused = self.explorer.unused(values) if self.explorer.unused else ()
        pairs = zip(self.controls, self.indices(values), strict=True)
        return tuple(UNUSED if control.name in unused else index for control, index in pairs)

    def groups(self) -> Iterator[list[Control]]:
        """A control that is in no group moves alone."""
        offered = {control.name: control for control in self.controls if control.name in self.explorer.offered}
        for names in self.stored.groups or [list(offered)]:
            group = [offered[name] for name in names if name in offered]
            if math.prod(len(control.values) for control in group) <= MOST_VIEWS:
                yield group
        yield from ([control] for control in offered.values())
        yield []  # the presets themselves

    def views(self) -> dict[Setting, Values]:
        """Every view once. The last control of a group moves fastest."""
        views: dict[Setting, Values] = {}
        for group, preset in product(self.groups(), self.presets.values()):
            names = [control.name for control in group]
            for combination in product(*(control.values for control in group)):
                values = preset | dict(zip(names, combination, strict=True))
                views.setdefault(self.setting(values), values)
        return views
