"""Measures the text of every explorer under every preset, as Chromium draws it for a laptop and for a phone."""

from pathlib import Path

import plotly.graph_objects as go
import pytest
from plotly.offline import get_plotlyjs

from teachkit import explorers
from teachkit.plots import Drawing, Picture, export
from teachkit.plots.arrange import for_a_phone

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not export.browser(), reason="no Chrome or Chromium")

FAULTS = (Path(__file__).parent / "layout.js").read_text(encoding="utf-8")
DRAW = """(json) => {
    const { data, layout } = JSON.parse(json);
    return Plotly.newPlot("plot", data, layout).then(() => null);
}"""


@pytest.fixture(scope="module")
def faults_of():
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=export.browser()).new_page()
        page.set_content('<div id="plot"></div>')
        page.add_script_tag(content=get_plotlyjs())

        def measure(frame):
            assert frame.drawn, frame.error
            faults = []
            for figure in (frame.figure, go.Figure(for_a_phone(frame.drawn))):
                page.evaluate(DRAW, go.Figure(figure.to_dict()).to_json())  # plotly checks each property of a copy
                faults += [f"{fault} (at {figure.layout.width})" for fault in page.locator("#plot").evaluate(FAULTS)]
            return faults

        yield measure


@pytest.mark.parametrize("name", explorers.EXPLORERS)
def test_no_text_is_cut_or_overprinted(name, faults_of):
    explorer = explorers.EXPLORERS[name]()
    faults = {}
    for preset in explorer.presets:
        explorer.choose_preset(preset)
        faults[preset] = faults_of(explorer)
    assert {preset: found for preset, found in faults.items() if found} == {}


def test_the_training_panels_fit_too(faults_of):
    assert faults_of(explorers.LiveTraining()) + faults_of(explorers.LiveGates()) == []


def test_the_measurement_finds_cut_and_overprinted_text(faults_of):
    drawing = Drawing(450, 50)
    drawing.text("word " * 60, (0, 20), anchor="left")
    drawing.text("stray", (50, 20))
    faults = faults_of(explorers.show(Picture("", [drawing], "")))
    assert {fault.split(":")[0] for fault in faults} == {"cut", "overprinted"}
