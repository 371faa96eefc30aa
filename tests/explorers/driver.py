"""Drives an explorer from code. Jupyter swallows a callback's exception, so checks look at the figure itself."""

import itertools

import ipywidgets as widgets

from teachkit import explorers
from teachkit.explorers.controls import options_of


def trace(explorer, name):
    assert explorer.figure is not None, explorer.problem.value
    return next(each for each in explorer.figure.data if each.name == name)


def title(explorer):
    assert explorer.figure is not None, explorer.problem.value
    return explorer.drawn.title


def extremes(control):
    values = [value for _, value in options_of(control)]
    return values if isinstance(control, widgets.Dropdown) or len(values) < 2 else [values[0], values[-1]]


def drive(name, check):
    """Calls check(explorer, **values) at each control's ends, at corners, and under every preset."""
    explorer = explorers.EXPLORERS[name]()
    opening = explorer.json
    ends = {key: extremes(control) for key, control in explorer.controls.items()}
    for key, control in explorer.controls.items():
        for control.value in ends[key]:
            check(explorer, **explorer.values)
        explorer.buttons["Reset"].click()
        assert explorer.json == opening
    corners = list(itertools.product(*ends.values()))
    for corner in corners[:: 1 if len(corners) <= 32 else 7]:
        explorer.set(**dict(zip(ends, corner, strict=True)))
        check(explorer, **explorer.values)
    for preset_name, button in explorer.buttons.items():
        button.click()
        check(explorer, **explorer.values)
        assert (explorer.json == opening) == (preset_name == "Reset")
    assert any(stamp in opening for stamp in ("Measured here:", "Reported by the paper:", "Schematic:"))
