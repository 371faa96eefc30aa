"""Measures the text of every explorer under every preset, as Chromium draws it in a window 1024 pixels wide."""

from pathlib import Path

import pytest
from plotly.offline import get_plotlyjs

from teachkit import explorers
from teachkit.plots import export

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not export.browser(), reason="no Chrome or Chromium")

WIDTH = 856  # of a cell's output in that window
FAULTS = (Path(__file__).parent / "layout.js").read_text(encoding="utf-8")
DRAW = """([json, width]) => {
    const { data, layout } = JSON.parse(json);
    return Plotly.newPlot("plot", data, { ...layout, width }).then(() => null);
}"""


@pytest.fixture(scope="module")
def faults_of():
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=export.browser()).new_page()
        page.set_content('<div id="plot"></div>')
        page.add_script_tag(content=get_plotlyjs())

        def measure(frame):
            assert frame.figure, frame.picture.problem.value
            page.evaluate(DRAW, [frame.picture.canvas.json, WIDTH])
            return page.locator("#plot").evaluate(FAULTS)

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
    figure = explorers.gates().figure
    figure.add_annotation(
        text="stray", x=0, y=1, xref="paper", yref="paper", xanchor="left", yanchor="bottom", showarrow=False
    )
    figure.update_layout(title_text="word " * 60)
    assert {fault.split(":")[0] for fault in faults_of(explorers.show(figure))} == {"cut", "overprinted"}
