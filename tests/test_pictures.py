"""How a Picture is laid out. tests/explorers/test_layout.py measures the course's own pictures in a browser."""

import math

import plotly.graph_objects as go
import pytest

from teachkit.plots import Box, Chart, Drawing, Picture, bars, lines, theme
from teachkit.plots.arrange import arrange, for_a_phone
from teachkit.plots.drawing import flow
from teachkit.plots.text import width_of, wrap


def two_panels():
    drawing = Drawing(450, 100)
    drawing.target(drawing.box(Box(100, 50, 40, 20), "7", fill=theme.METHOD), answer=7)
    chart = lines("Loss", {"a": {1: [1, 3], 2: 4}}, {"a": theme.METHOD}, clicks={"step": "x"})
    return Picture("A title", [drawing, chart], theme.schematic("a test"))


def test_text_is_as_wide_as_helvetica_makes_it_and_wraps_outside_tags():
    assert width_of("Wi", 10) == pytest.approx(9.44 + 2.22)
    assert width_of("<i>1</i><br>&lt;11", 10) == pytest.approx(5.84 + 2 * 5.56)
    assert wrap('11 <span style="a b">22</span> 33', 26, 10) == '11 <span style="a b">22</span><br>33'


def test_running_text_breaks_between_words_and_inside_one_only_if_it_must():
    def lines_of(pieces):
        return [int(box.y // 20) for box in flow(pieces, 0, 0, width=31, size=10, line_height=20)]

    assert lines_of(["11", " 22", "33", " 4"]) == [0, 1, 1, 1]
    assert lines_of(["1111", "2222"]) == [0, 1]


def test_panels_stand_side_by_side_and_on_a_phone_one_under_another():
    wide = arrange(two_panels()).layout
    assert wide.xaxis.domain[1] < wide.xaxis2.domain[0]
    phone = go.Figure(for_a_phone(two_panels())).layout
    assert phone.yaxis2.domain[1] < phone.yaxis.domain[0]


def test_a_chart_stays_on_a_phones_screen_beside_a_drawing_that_scrolls():
    layout = for_a_phone(Picture("", [Drawing(900, 100), bars("", {"a": 1})], ""))["layout"]
    assert layout["width"] > 800
    assert layout["width"] * layout["xaxis2"]["domain"][1] < 370


@pytest.mark.parametrize("size", [(940, None), (600, 200), (1200, 700)])
def test_a_drawing_keeps_its_shape_and_its_target_lies_on_its_box(size):
    layout = arrange(two_panels(), *size).layout
    assert size[1] in (None, layout.height)

    def pixel(axis, value, length):
        (start, end), (low, high) = axis.domain, axis.range
        return length * (start + (end - start) * (value - low) / (high - low))

    left, right = (pixel(layout.xaxis, x, layout.width) for x in (80, 120))
    top, bottom = (layout.height - pixel(layout.yaxis, y, layout.height) for y in (40, 60))
    assert right - left == pytest.approx(2 * (bottom - top), rel=0.02)
    box, chart = layout.meta["targets"]
    assert box["area"] == pytest.approx([left, top, right - left, bottom - top], abs=1)
    assert (box["sets"], chart["reads"]) == ({"answer": 7}, {"step": "xaxis2"})


def test_a_line_is_the_mean_of_its_dots_and_names_that_would_touch_move_apart():
    series = {"a": {1: [1, 3], 2: 4}, "b": {1: 0, 2: 4}, "c": {1: 0, 2: math.nan}}
    figure = go.Figure(arrange(Picture("", [lines("", series, height=200)], "")).to_dict())  # which plotly checks
    dots, line, *_ = figure.data
    assert (dots.y, line.y) == ((1, 3), (2, 4))
    c, a, b = figure.layout.annotations
    assert 200 * (b.y - a.y) >= 15
    assert (c.text, c.x) == ("<b>c</b>", 1)


def test_a_bars_label_is_its_mean_and_stands_beyond_its_seeds():
    bar, _, labels = bars("", {"a": [0.2, 0.6]}, digits=".0%").traces
    assert (bar["x"], labels["text"], labels["x"]) == ([0.4], ["40%"], [0.6])


def test_the_dark_palette_replaces_colours_and_tints_and_leaves_words_alone():
    chart = Chart(theme.METHOD, [{"type": "bar", "marker": {"color": [theme.tint(theme.METHOD, 0.5), "white"]}}])
    figure = arrange(Picture("", [chart], ""), dark=True)
    assert list(figure.data[0].marker.color) == [theme.tint(theme.DARK[theme.METHOD], 0.5), "white"]
    (heading,) = figure.layout.annotations
    assert (heading.text, heading.font.color) == (f"<b>{theme.METHOD}</b>", theme.DARK[theme.INK])
