import base64
import gzip
import json
import re
from itertools import product

import ipywidgets as widgets
import plotly.graph_objects as go
import pytest

from teachkit import explorers
from teachkit.explorers.explorer import Explorer, slider
from teachkit.plots import narrow, theme
from teachkit.site import embed, maths, packs
from teachkit.site.grid import UNUSED, Grid
from teachkit.site.offers import BUDGETS, OFFERS, Offer
from teachkit.site.view import as_html, view_of


def settings_of(grid):
    return [setting for batch in grid.views() for setting in batch]


@pytest.mark.parametrize("name", explorers.EXPLORERS)
def test_each_preset_is_held_drawn_as_in_jupyterlab_and_whole_on_a_phone(name):
    explorer = explorers.EXPLORERS[name]()
    grid = embed.grid_of(explorer)
    held = set(settings_of(grid))
    for values in grid.presets.values():
        assert grid.setting(values) in held
        with theme.unchecked():
            view = view_of(explorer.plot(**values))
        assert view == view_of(explorer.plot(**values))
        (wide,) = view["wide"]
        assert sum(len(each["data"]) for each in view["narrow"]) == len(wide["data"])
        for part in ("annotations", "shapes"):
            tallies = 3 * (name == "gradient_paths" and part == "annotations")  # the title has SAB's
            assert (
                sum(len(each["layout"][part]) for each in view["narrow"]) == len(wide["layout"].get(part, [])) - tallies
            )
    for place, control in enumerate(grid.controls):
        assert {setting[place] for setting in held} >= set(range(len(control.values))) or control.values == [-1]


@pytest.mark.parametrize("name", ["gradient_paths", "attention_maps", "budget_sweep", "memory_cost"])
def test_the_whole_grid_of_budgets_is_held(name):
    explorer = explorers.EXPLORERS[name]()
    grid = embed.grid_of(explorer)
    held = set(settings_of(grid))
    options = {budget: explorer.controls[budget]._options_values for budget in BUDGETS if budget in explorer.controls}
    for budgets in product(*options.values()):
        assert grid.setting(explorer.opening | dict(zip(options, budgets, strict=True))) in held


def test_every_offer_is_for_an_explorer():
    assert set(OFFERS) <= set(explorers.EXPLORERS)


def test_a_grid_by_hand():
    controls = {"a": slider("a", [1, 2, 3, 4], 1), "b": slider("b", [5, 6], 5), "c": widgets.Text("kept")}
    explorer = Explorer(lambda **_: go.Figure(), controls, {"Four": {"a": 4}}, unused=lambda v: ["b"] * (v["a"] == 2))
    grid = Grid(explorer, Offer({"a": [2]}))
    assert [control.values for control in grid.controls] == [[1, 2, 4], [5, 6], ["kept"]]
    assert settings_of(grid) == [(0, 0, 0), (0, 1, 0), (1, UNUSED, 0), (2, 0, 0), (2, 1, 0)]


def test_controls_with_too_many_combinations_move_one_at_a_time():
    explorer = Explorer(lambda **_: go.Figure(), {name: slider(name, range(100), 0) for name in "abc"})
    assert len(settings_of(Grid(explorer, Offer()))) == 1 + 3 * 99


def test_a_pack_gives_back_its_views(tmp_path):
    explorer = explorers.threshold()
    figures = [explorer.plot(**values) for values in explorer.presets.values()]
    packs.write_views(tmp_path / "pack.js", [view_of(figure) for figure in figures])
    packed = (tmp_path / "pack.js").read_text().split('"')[1]
    lines = [json.loads(line) for line in gzip.decompress(base64.b64decode(packed)).splitlines()]
    for view, figure in zip(lines[0], figures, strict=True):
        assert [lines[index] for index in view["wide"][0]["data"]] == json.loads(figure.to_json())["data"]


def test_panels_stack_in_their_order_with_their_own_headings_and_labels():
    explorer = explorers.sab_tables()
    paper, ours = narrow.stacked(view_of(explorer.figure)["wide"][0])
    assert "The paper" in paper["layout"]["annotations"][0]["text"]
    assert ours["layout"]["annotations"][0]["x"] == 0
    assert ours["layout"]["xaxis2"]["domain"] == [0, 1]
    assert ours["layout"]["yaxis2"]["showticklabels"] is True
    assert [trace["name"] for trace in ours["data"] if trace["showlegend"]] == ["T = 100", "T = 200", "T = 300"]


def test_text_stays_text():
    assert as_html(theme.plain("<b> & $1")) == "&lt;b&gt; &amp; $1"
    assert as_html("<b>x<sub>1</sub><br><img src=x></b>") == "<b>x<sub>1</sub> &lt;img src=x&gt;</b>"


def test_a_function_is_set_apart_from_its_argument():
    def width(tex):
        return float(re.search(r"width=%22([\d.]+)pt", maths.picture(tex))[1])

    assert width(r"\log g") > width(r"\mathrm{log}g") + 1
    with pytest.raises(ValueError, match=r"cannot set the formula \$\\nonsense\$"):
        maths.picture(r"\nonsense")
