"""Runs in a lesson's kernel. In place of each widget it shows plain HTML controls, and writes the views behind them."""

import uuid
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import jinja2
from IPython.core.getipython import get_ipython
from IPython.display import display

from teachkit.explorers.explorer import Explorer, Values
from teachkit.explorers.frame import Frame
from teachkit.explorers.live import Trainer
from teachkit.plots import export, theme
from teachkit.site import packs
from teachkit.site.grid import Grid, Setting
from teachkit.site.offers import OFFERS, Offer
from teachkit.site.replay import PROGRESS, replay_of
from teachkit.site.view import view_of

TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)


def install(folder: str) -> None:
    """From now on, showing an explorer in this kernel writes its views to `folder`."""
    shown: Counter[str] = Counter()

    def show(frame: Frame) -> None:
        shown[frame.name] += 1
        anchor = frame.name if shown[frame.name] == 1 else f"{frame.name}-{shown[frame.name]}"
        with theme.unchecked():
            html = embedded(frame, anchor, Path(folder))
        display({"text/html": html}, raw=True)

    get_ipython().display_formatter.ipython_display_formatter.for_type(Frame, show)  # type: ignore[union-attr]


def embedded(frame: Frame, anchor: str, folder: Path) -> str:
    """The HTML of one explorer, whose views are then in the folder."""
    grid = grid_of(frame)
    explorer = grid.explorer
    identity = explorer.name if explorer.repeatable else uuid.uuid4().hex  # two lessons share what is repeatable
    index = {}  # the settings of the views in each pack
    for views in in_packs(grid):
        name = pack_name(explorer.name, [identity, list(views.values())])
        index[name] = list(views)
        if not (folder / name).exists():
            packs.write_views(folder / name, [view_of(explorer.plot(**values)) for values in views.values()])
    index_name = pack_name(explorer.name, index)
    packs.write(folder / index_name, packs.compact(index))

    presets = {name: grid.indices(values) for name, values in grid.presets.items()}
    clicks = grid.offer.clicks
    return TEMPLATES.get_template("explorer.html").render(
        anchor=anchor,
        index=index_name,
        controls=grid.controls,
        presets=presets,
        clicks=clicks._asdict() if clicks and clicks.control in explorer.controls else None,
        replays=PROGRESS if isinstance(frame, Trainer) else None,
        note=grid.offer.note,
        height=view_of(explorer.plot(**grid.presets["Reset"]))["wide"][0]["layout"].get("height", 450),
    )


def grid_of(frame: Frame) -> Grid:
    if isinstance(frame, Trainer):
        return Grid(*replay_of(frame))
    if isinstance(frame, Explorer):
        return Grid(frame, OFFERS.get(frame.name, Offer()))
    return Grid(Explorer(frame.picture.as_on_screen, {}, repeatable=False), Offer())


def in_packs(grid: Grid) -> Iterator[dict[Setting, Values]]:
    for batch in grid.views():
        rest = iter(batch.items())
        while views := dict(islice(rest, grid.offer.views_in_a_pack)):
            yield views


def pack_name(explorer: str, contents: object) -> str:
    return f"{explorer}-{export.digest(repr(contents).encode())}.js"
