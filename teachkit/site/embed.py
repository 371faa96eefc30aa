"""Runs in a lesson's kernel. In place of each widget it shows plain HTML controls, and writes the views behind them."""

import json
from collections import Counter
from pathlib import Path

import jinja2
from IPython.core.getipython import get_ipython
from IPython.display import display

from teachkit.explorers.explorer import Explorer
from teachkit.explorers.live import Trainer
from teachkit.site import packs
from teachkit.site.grid import Grid
from teachkit.site.replay import PROGRESS, replay_of

VIEWS_IN_A_PACK = 24
TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
TEMPLATES.policies["json.dumps_kwargs"] = {"default": str}  # a control may hold any value


def install(folder: str) -> None:
    """From now on, showing an explorer in this kernel writes its views to `folder`."""
    shown: Counter[str] = Counter()

    def show(explorer: Explorer) -> None:
        name = explorer.name
        shown[name] += 1
        anchor = name if shown[name] == 1 else f"{name}-{shown[name]}"
        display({"text/html": embedded(explorer, anchor, Path(folder))}, raw=True)

    get_ipython().display_formatter.ipython_display_formatter.for_type(Explorer, show)  # type: ignore[union-attr]


def embedded(shown: Explorer, anchor: str, folder: Path) -> str:
    """The HTML of one explorer, whose views are then in the folder."""
    explorer = replay_of(shown) if isinstance(shown, Trainer) else shown
    grid = Grid(explorer)
    views = grid.views()
    index = {}  # the settings of the views in each pack
    for start in range(0, len(views), VIEWS_IN_A_PACK):
        settings = list(views)[start : start + VIEWS_IN_A_PACK]
        drawn = [packs.view_of(explorer.plot(**views[setting])) for setting in settings]
        index[packs.write(folder, shown.name, packs.text_of(drawn))] = settings
    return TEMPLATES.get_template("explorer.html").render(
        anchor=anchor,
        index=packs.write(folder, shown.name, json.dumps(list(index.items()))),
        controls=grid.controls,
        offered=explorer.offered,
        presets={name: grid.indices(values) for name, values in grid.presets.items()},
        replays=PROGRESS if isinstance(shown, Trainer) else None,
        note=explorer.note,
        opening=packs.view_of(explorer.plot(**grid.presets["Reset"])),
    )
