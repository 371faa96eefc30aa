"""A small site, built as the real one is, and used in Chromium at a laptop's width and a phone's."""

import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest import mock

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from teachkit import explorers, lab, site
from teachkit.plots import export
from tests.explorers.driver import title
from tests.test_browser import PROJECTOR, QUIET, expect, playwright, point

PHONE = {"width": 390, "height": 844}
FEWER_VIEWS = """
from teachkit import explorers
from teachkit.site import offers

paths = offers.OFFERS["gradient_paths"]
offers.OFFERS["gradient_paths"] = offers.Offer(groups=[("k_top",), ("output_step",)], clicks=paths.clicks)
offers.OFFERS["gate_gradients"] = offers.Offer({"value": (), "logit": ()})
"""
QUICK_PANEL = """
from teachkit.experiments.sab import preset

explorers.LiveTraining(preset("copying-live", model="lstm", length=5, steps=80, validate_every=10))
"""
PROSE = r"""# A lesson
<span data-site="Read on.">Choose Run.</span>
See [the terms](glossary.ipynb#95%-interval) and [the start](00-start.ipynb).

$$\log g = s \qquad\qquad p = \operatorname{softmax}(z + \log g) \qquad\qquad o = \text{a very long tail}$$
"""


def notebook(path, prose, *sources):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [new_markdown_cell(prose), *map(new_code_cell, sources)]
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


def build(out, *lessons):
    start = notebook(lessons[0].with_name(lab.START), "# Start")
    with mock.patch.object(lab, "lessons", lambda: [start, *lessons]):
        return site.write(out)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("site")
    shown = [f"explorers.{name}()" for name in ("gradient_paths", "gate_gradients", "sab_step")]
    lesson = notebook(home / "sab-1.ipynb", PROSE, FEWER_VIEWS, *shown, QUICK_PANEL, 'explorers.claims("sab")')
    glossary = notebook(home / "glossary.ipynb", "# Glossary\n## 95% interval")
    return build(home / "a site", lesson, glossary).parent


@pytest.fixture(scope="module")
def browser():
    if not export.browser():
        pytest.skip("no Chrome or Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=export.browser(), args=QUIET)


@pytest.fixture(params=[PROJECTOR, PHONE], ids=["laptop", "phone"])
def page(request, browser, folder):
    page = browser.new_page(viewport=request.param)
    faults = []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: re.match("file:|data:|http://127", request.url) or faults.append(request))
    page.goto((folder / "sab-1.html").as_uri())
    yield page
    page.close()
    assert faults == []


def drawn(page, name):
    explorer = page.locator(f"#{name}")
    explorer.evaluate("section => section.scrollIntoView({ behavior: 'instant' })")
    expect(explorer).to_have_attribute("aria-busy", "false")
    return explorer


def expect_view(explorer, **values):
    """The page's title is the one that the notebook's explorer gives for these values."""
    expect(explorer.locator(".title")).to_have_text(title(explorers.named(explorer.get_attribute("id"), values)))


def test_every_preset_shows_what_the_notebook_shows(page):
    explorer = drawn(page, "gate_gradients")
    for name, values in explorers.gate_gradients().presets.items():
        explorer.get_by_role("button", name=name, exact=True).click()
        expect_view(explorer, **values)
    explorer.get_by_role("button", name="Reset", exact=True).click()
    expect(explorer.get_by_label("scope")).to_be_disabled()


def test_the_keyboard_moves_a_control_and_the_link_brings_its_view_back(page):
    explorer = drawn(page, "gradient_paths")
    explorer.get_by_label("k_top").press("ArrowLeft")
    expect_view(explorer, k_top=2)
    expect(page).to_have_url(re.compile("#gradient_paths&k_top=2$"))
    page.reload()
    expect_view(explorer, k_top=2)
    expect(explorer).to_be_in_viewport()
    page.evaluate("location.hash = 'gradient_paths&k_top=4&k_att=<b>99'")
    expect_view(explorer, k_top=4)
    expect(explorer.locator(".notice")).to_contain_text("asks for k_att=<b>99")


def test_a_combination_that_is_not_held_moves_the_other_controls_and_says_so(page):
    explorer = drawn(page, "gradient_paths")
    explorer.get_by_label("k_top").press("ArrowLeft")
    expect_view(explorer, k_top=2)
    explorer.locator(".pictures").evaluate(
        "pictures => pictures.scrollIntoView({ behavior: 'instant', block: 'center' })"
    )
    page.mouse.click(*point(explorer, "SAB", 30, 0))
    expect_view(explorer, k_top=3, output_step=30)
    expect(explorer.locator("output").first).to_have_text("3")
    expect(explorer.locator(".notice")).to_contain_text("has set k_top to 3")


def test_a_training_panel_replays_and_says_so(page):
    panel = drawn(page, "training")
    expect(panel).to_contain_text("This page cannot train")
    panel.get_by_role("button", name="Replay").click()
    expect(panel.locator(".title")).to_contain_text(re.compile("is a recording.* after [0-7]?0 steps"))
    expect(panel.locator(".title")).to_contain_text("after 80 steps")


def test_nothing_scrolls_the_page_sideways_and_a_phone_stacks_the_panels(page):
    for name in ("gradient_paths", "sab_step", "gate_gradients"):
        explorer = drawn(page, name)
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(explorer.locator(".js-plotly-plot")).to_have_count(3 if width == PHONE["width"] else 1)


def test_prose_is_the_sites_and_its_links_lead_somewhere(page):
    expect(page.locator("article p").first).to_have_text("Read on. See the terms and the start.", use_inner_text=True)
    expect(page.locator(".formulas img")).to_have_count(3)
    expect(page.get_by_role("link", name="the start")).to_have_attribute("href", "index.html")
    page.get_by_role("link", name="the terms").click()
    expect(page.locator(":target")).to_contain_text("95% interval")


def test_the_dark_theme_darkens_the_pictures(page):
    plot = drawn(page, "sab_step").locator(".js-plotly-plot")
    expect(plot).to_have_css("filter", "none")
    page.emulate_media(color_scheme="dark")
    expect(plot).to_have_css("filter", re.compile("invert"))


def test_on_a_host_a_view_that_cannot_be_loaded_leaves_no_picture(page, folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/{folder.name}/sab-1.html#gradient_paths&k_top=5")
        explorer = drawn(page, "gradient_paths")
        expect_view(explorer, k_top=5)
        server.shutdown()
    page.evaluate("location.hash = 'gradient_paths&output_step=9'")
    expect(explorer.locator(".notice")).to_contain_text("There is no picture")
    expect(explorer.locator(".js-plotly-plot")).to_have_count(0)


def test_a_lesson_that_fails_is_named_and_the_old_site_stays(folder, tmp_path):
    before = contents(folder)
    broken = notebook(tmp_path / "sas-1.ipynb", "# Broken", "x = 1", "def mine():\n    return ... + x\nmine()")
    with pytest.raises(
        ValueError, match=r"^sas-1.ipynb stopped in cell 3, which begins `def mine\(\):`: TypeError: .*$"
    ):
        build(folder, broken)
    assert contents(folder) == before


def test_a_new_site_replaces_an_old_one_and_nothing_else(tmp_path):
    out = tmp_path / "site"
    out.mkdir()
    (out / "CNAME").write_text("mine")
    lesson = notebook(tmp_path / "sab-1.ipynb", "# One")
    with pytest.raises(ValueError, match="something other than a teachkit site"):
        build(out, lesson)
    (out / site.SCRIPT).write_text("of release 0.1")
    (out / "01-old-lesson.html").write_text(f'<script src="{site.SCRIPT}">')
    (out / "notes.html").write_text("mine")
    for _ in range(2):
        build(out, lesson)
    assert {"CNAME", "notes.html", "sab-1.html", ".nojekyll"} <= {path.name for path in out.iterdir()}
    assert not [*out.glob("01-*"), *out.glob(".teachkit*")]
