import json
import re

import ipywidgets as widgets
import plotly.graph_objects as go
import pytest

from teachkit import explorers
from teachkit.experiments.sab import results
from teachkit.explorers.explorer import Explorer, Stored, slider
from teachkit.plots import Picture, lines, theme
from teachkit.plots.arrange import arrange
from teachkit.site import maths, packs
from teachkit.site.grid import UNUSED, Grid
from teachkit.site.packs import as_html, view_of
from teachkit.site.replay import replay_of


def blank(**_):
    return go.Figure()


def test_a_grid_by_hand():
    controls = {"a": slider("a", [1, 2, 3, 4], 1), "b": slider("b", [5, 6], 5), "c": widgets.Text("kept")}
    explorer = Explorer(blank, controls, {"Four": {"a": 4}}, unused=lambda v: ["b"] * (v["a"] == 2))
    explorer.stored = Stored({"a": [2]})
    grid = Grid(explorer)
    assert [control.values for control in grid.controls] == [[1, 2, 4], [5, 6], ["kept"]]
    assert list(grid.views()) == [(0, 0, 0), (0, 1, 0), (1, UNUSED, 0), (2, 0, 0), (2, 1, 0)]


def test_a_control_that_a_lesson_leaves_out_is_held_only_at_its_presets():
    explorer = Explorer(blank, {name: slider(name, range(3), 0) for name in "ab"})
    grid = Grid(explorer.at(a=1).only("b", presets={"Two": {"a": 2}}))
    assert [(control.name, control.kind) for control in grid.controls] == [("b", "slider"), ("a", "hidden")]
    assert list(grid.views().values()) == [{"a": a, "b": b} for a in (1, 2) for b in range(3)]


def test_controls_with_too_many_combinations_move_one_at_a_time():
    explorer = Explorer(blank, {name: slider(name, range(100), 0) for name in "abc"})
    assert len(Grid(explorer).views()) == 1 + 3 * 99


def test_the_replay_reads_every_combination_of_sabs_budgets_from_the_sweep():
    panel = explorers.LiveTraining()
    panel.begin = None  # so that it cannot train
    replay = replay_of(panel)
    assert "is a recording" in replay.at(k_top=1, k_trunc=10).drawn.title
    held = {(each["k_top"], each["k_att"], each["k_trunc"]) for each in Grid(replay).views().values()}
    assert held == {(run.recipe.k_top, run.recipe.k_att, run.recipe.k_trunc) for run in results.load("sweep").values}


def test_a_pack_gives_back_its_views():
    pictures = [Picture("", [lines("", {"y": {0: 0, 1: y}})], "") for y in (1, 2)]
    views, *parts = map(json.loads, packs.text_of([view_of(picture) for picture in pictures]).splitlines())
    for view, picture in zip(views, pictures, strict=True):
        expected = json.loads(arrange(picture).to_json())
        assert [parts[index - 1] for index in view["wide"]["data"]] == expected["data"]
        assert {key: parts[index - 1] for key, index in view["wide"]["layout"].items()} == expected["layout"]


def test_text_stays_text():
    assert as_html(theme.plain("<b> & $1")) == "&lt;b&gt; &amp; $1"
    assert as_html("<b>x<sub>1</sub><img src=x></b>") == "<b>x<sub>1</sub>&lt;img src=x&gt;</b>"


def test_a_function_is_set_apart_from_its_argument():
    def width(tex):
        return float(re.search(r"width=%22([\d.]+)pt", maths.picture(tex))[1])

    assert width(r"\log g") > width(r"\mathrm{log}g") + 1
    with pytest.raises(ValueError, match=r"cannot set the formula \$\\nonsense\$"):
        maths.picture(r"\nonsense")
