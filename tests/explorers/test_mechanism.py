"""What all explorers share."""

import html
import json
import re
import shlex
import sys

import ipywidgets as widgets
import plotly.graph_objects as go
import pytest

from teachkit import explorers, sab
from teachkit.experiments import records
from teachkit.experiments.sab import results
from teachkit.explorers.explorer import hidden, shared, slider, text
from teachkit.plots import Picture, export
from tests.explorers.driver import extremes


def test_a_failure_replaces_the_picture_and_stays_text():
    def plot(n):
        if n == 2:
            raise ValueError("<b>two</b>")
        return go.Figure(go.Bar(y=[n]))

    explorer = explorers.Explorer(plot, {"n": slider("n", [1, 2, 3], 1)})
    explorer.controls["n"].value = 2
    assert (explorer.figure, explorer.painter.layout.display) == (None, "none")
    assert ">&lt;b&gt;two&lt;/b&gt;" in explorer.problem.value
    explorer.controls["n"].value = 3
    assert json.loads(explorer.json)["data"][0]["y"] == [3]
    assert (explorer.problem.value, explorer.painter.layout.display) == ("", None)


def sums(**more):
    def plot(**values):
        return Picture(str(values), [], "")

    controls = {"a": slider("a", [1, 2, 4], 1), "b": slider("b", [1, 2, 4], 1), "spot": hidden(0), **more}
    return explorers.Explorer(plot, controls, {"Four": {"a": 4}})


def test_a_value_that_a_control_does_not_offer_is_refused():
    with pytest.raises(ValueError, match="a must be a value that its control offers"):
        sums().at(a=3)
    with pytest.raises(ValueError, match="control must be one of"):
        sums().only("c")


def test_a_lesson_chooses_the_opening_view_the_controls_and_the_presets():
    explorer = sums().at(b=2).only("a", presets={"Two": {"a": 2}})
    assert (explorer.shown_controls(), list(explorer.buttons)) == ([explorer.controls["a"]], ["Reset", "Two"])
    explorer.click(a=3.2, b=4, spot=6.7)
    assert explorer.values == {"a": 4, "b": 2, "spot": 7}
    explorer.buttons["Two"].click()
    assert explorer.drawn.title == str({"a": 2, "b": 2, "spot": 0})


def test_a_shared_text_reaches_every_explorer_once_its_button_is_pressed():
    story = shared(text("story", "", lines=3, button="Read"))
    first, second, retired = sums(story=story), sums(story=story).only(), sums(story=story)
    retired.retire()
    story.draft.value = "mine"
    assert "mine" not in first.drawn.title
    story.button.click()
    first.choose_preset("Reset")
    assert ["mine" in each.drawn.title for each in (first, second, retired)] == [True, True, False]
    assert story.comm
    first.fail(OSError("no network"))
    story.button.click()
    assert "mine" in first.drawn.title
    assert sums(story=story).opening["story"] == ""  # so that a saved view's command names the text


@pytest.mark.parametrize("name", [name for name in explorers.EXPLORERS if name != "decode_breakdown"])
def test_a_control_is_greyed_out_exactly_where_it_does_nothing(name):
    """In the opening view, and under each option of each menu."""
    explorer = explorers.EXPLORERS[name]()
    menus = {key: control for key, control in explorer.controls.items() if isinstance(control, widgets.Dropdown)}
    views = [{}, *({key: option} for key, menu in menus.items() for option in extremes(menu))]
    for view in views:
        for key, control in explorer.controls.items():
            if control not in explorer.shown_controls() or len(extremes(control)) < 2 or key in view:
                continue
            explorer.set(**explorer.opening | view)
            greyed_out = control.disabled
            before = explorer.json
            pictures = (explorer.set(**{key: end}) or explorer.json for end in extremes(control))
            assert all(picture == before for picture in pictures) == greyed_out, (view, key)


def saved_and_made_again(explorer, teachkit, folder):
    """Presses Save figure, and runs the command that it shows. Returns the command's words, and the page."""
    explorer.save_button.click()
    (path,) = folder.glob("figures/explorer/*.html")
    saved = re.sub(r"[0-9a-f-]{36}", "", path.read_text(encoding="utf-8"))  # each page has a random id
    path.unlink()
    words = shlex.split(html.unescape(re.search("<code>(.*)</code>", explorer.saved.value)[1]))
    assert words[:3] == [sys.executable, "-m", "teachkit"]
    assert "Wrote" in teachkit(shlex.join(words[3:]))
    again = re.sub(r"[0-9a-f-]{36}", "", path.read_text(encoding="utf-8"))
    assert figure_in(again) == figure_in(saved)
    return words[4:], figure_in(saved)


def figure_in(page):
    arguments = page[page.rindex("Plotly.newPlot(") + len("Plotly.newPlot(") :]
    _, data, layout, _ = json.loads(f"[{arguments[: arguments.rindex(')')].strip()}]")
    return {"data": data, "layout": layout}


@pytest.fixture
def no_browser(monkeypatch):
    monkeypatch.setattr(export, "browser", lambda: None)


def test_save_figure_shows_a_command_that_makes_the_same_view(teachkit, tmp_path, no_browser):
    explorer = explorers.threshold()
    explorer.set(k_top=3)
    words, figure = saved_and_made_again(explorer, teachkit, tmp_path)
    assert words[0] == "explorer/threshold"
    assert figure["data"] == json.loads(explorer.json)["data"]


def test_save_figure_keeps_the_zoom_and_the_hidden_series(teachkit, tmp_path, no_browser):
    explorer = explorers.Explorer(lambda: go.Figure([go.Bar(y=[1])] * 2, {"height": 400}), {})
    explorer.view = {"ranges": {"yaxis": [0, 0.1]}, "visible": [True, "legendonly"]}
    _, figure = saved_and_made_again(explorer, teachkit, tmp_path)
    assert figure["layout"]["yaxis"]["range"] == [0, 0.1]
    assert [each["visible"] for each in figure["data"]] == [True, "legendonly"]


@pytest.mark.parametrize("make", [lambda: explorers.attention_maps(sab.SAB(2, 8, 1)), lambda: explorers.LiveTraining()])
def test_a_view_that_settings_cannot_describe_is_saved_without_drawing_it_again(make, teachkit, tmp_path, no_browser):
    explorer = make()
    explorer.plot = None
    words, figure = saved_and_made_again(explorer, teachkit, tmp_path)
    assert words[0].endswith(".json")
    assert figure["data"] == json.loads(explorer.json)["data"]


@pytest.mark.parametrize(
    "make", [explorers.threshold, explorers.real_text, explorers.LiveTraining, lambda: explorers.show(go.Figure())]
)
def test_plotly_is_sent_once_and_a_retired_explorer_leaves_no_widget_open(make):
    make()  # which opens what is shared
    open_before = set(widgets.widget._instances)
    explorer = make()
    new = [widgets.widget._instances[key] for key in set(widgets.widget._instances) - open_before]
    assert sum(len(str(widget.get_state())) for widget in new) < 200_000
    explorer.retire()
    assert set(widgets.widget._instances) == open_before


def test_a_readers_box_that_holds_a_retired_explorer_can_still_be_sent_to_a_page():
    explorer = explorers.threshold()
    box = widgets.VBox([explorer])
    children = box.get_state()["children"]
    explorer.retire()
    assert box.get_state()["children"] == children


def test_a_table_is_html_whose_cells_stay_text():
    markdown = "Heading\n\n| a | b |\n| - | - |\n| <script> | 2 |"
    table = explorers.table(markdown)
    assert repr(table) == markdown
    assert re.findall(r"<td[^>]*>(.*)</td>", table._repr_html_()) == ["&lt;script&gt;", "2"]


def test_a_studys_table_can_keep_some_methods():
    rows = records.load("copying")["values"]
    kept = rows[0]
    dropped = next(row for row in rows if row["label"] not in kept["label"] and kept["label"] not in row["label"])
    label = results.parse_row(dropped).label
    assert label in repr(explorers.results("copying"))
    assert label not in repr(explorers.results("copying", [kept["method"]]))
    with pytest.raises(ValueError, match="method must be one of"):
        explorers.results("copying", ["nonesuch"])
