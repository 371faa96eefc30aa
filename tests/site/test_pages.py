"""A small site, built as the real one is, and used in Chromium at a laptop's width and a phone's."""

import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest import mock

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from teachkit import lab, site
from teachkit.plots import export, theme
from teachkit.site import packs
from tests.test_browser import PROJECTOR, QUIET, SCENE, expect, playwright, point

PHONE = {"width": 390, "height": 844}
QUICK_PANEL = """
from teachkit import explorers
from teachkit.experiments.sab import preset

explorers.LiveTraining(preset("copying-live", model="lstm", length=5, steps=80, validate_every=10))
"""
PROSE = r"""# A lesson
<span data-site="Read on.">Choose Run.</span>
See <b style="color:#007c83">SAB</b> in [the terms](glossary.ipynb#95%-interval) and [the start](00-start.ipynb).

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
    cells = [SCENE, QUICK_PANEL, 'explorers.claims("sab")', "print(6 * 7)"]
    lesson = notebook(home / "sab-1.ipynb", PROSE, *cells)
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
    page = browser.new_page(viewport=request.param, has_touch=request.param == PHONE)
    faults = []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: re.match("file:|data:|http://127", request.url) or faults.append(request))
    page.goto((folder / "sab-1.html").as_uri())
    yield page
    page.close()
    assert faults == []


def drawn(page, name="figure"):
    explorer = page.locator(f"#{name}")
    explorer.evaluate("section => section.scrollIntoView({ behavior: 'instant' })")
    expect(explorer).to_have_attribute("aria-busy", "false")
    return explorer


def expect_title(explorer, title):
    expect(explorer.locator(".title")).to_have_text(title)
    expect(explorer).to_have_attribute("aria-busy", "false")


def test_a_preset_moves_its_controls_and_one_that_does_nothing_is_greyed_out(page):
    explorer = drawn(page)
    explorer.get_by_role("button", name="Flat", exact=True).click()
    expect_title(explorer, "box 0, power 1, flat, abc")
    expect(explorer.get_by_label("power")).to_be_disabled()
    explorer.get_by_role("button", name="Reset", exact=True).click()
    explorer.get_by_label("word").select_option("xyz")
    expect_title(explorer, "box 0, power 1, curved, xyz")


def test_a_link_is_copied_and_brings_its_view_back(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    explorer = drawn(page)
    explorer.get_by_label("power").press("ArrowRight")
    explorer.get_by_role("button", name="Copy link").click()
    expect(explorer.locator(".notice")).to_contain_text("has been copied")
    link = page.evaluate("navigator.clipboard.readText()")
    assert link.endswith("sab-1.html#figure&power=2")
    page.goto(link.replace("sab-1", "index"))
    page.goto(link)
    expect_title(explorer, "box 0, power 2, curved, abc")
    expect(explorer).to_be_in_viewport()
    page.evaluate("location.hash = 'figure&power=3&word=<b>99'")
    expect_title(explorer, "box 0, power 3, curved, abc")
    expect(explorer.locator(".notice")).to_contain_text("asks for word=<b>99")


def test_a_control_never_moves_another_and_what_is_not_held_is_grey(page):
    explorer = drawn(page)
    explorer.get_by_label("word").select_option("xyz")
    expect_title(explorer, "box 0, power 1, curved, xyz")
    expect(explorer.locator(".stops i[disabled]")).to_have_count(1)
    explorer.get_by_label("power").press("ArrowRight")  # over 2, which is held only with "abc"
    expect_title(explorer, "box 0, power 3, curved, xyz")
    page.mouse.click(*point(explorer, 150, 30))
    expect(explorer.locator(".notice")).to_contain_text("does not hold that view")
    expect_title(explorer, "box 0, power 3, curved, xyz")
    explorer.get_by_role("button", name="Reset", exact=True).click()
    explorer.get_by_label("power").press("ArrowRight")
    expect(explorer.get_by_role("option", name="xyz")).to_be_disabled()


def test_pointing_or_a_tap_chooses_and_a_swipe_only_scrolls(page):
    explorer = drawn(page)
    if page.viewport_size == PROJECTOR:
        page.mouse.move(*point(explorer, 150, 30))
    else:
        x, y = point(explorer, 250, 30)
        before = page.evaluate("scrollY")
        touch = page.context.new_cdp_session(page)
        for kind, rise in [("touchStart", 0), ("touchMove", 20), ("touchMove", 60), ("touchMove", 61)]:
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - rise}]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function(f"scrollY > {before}")
        page.wait_for_timeout(1000)  # until the page has stopped gliding
        expect_title(drawn(page), "box 0, power 1, curved, abc")
        page.touchscreen.tap(*point(explorer, 150, 55))  # a near miss
    expect_title(explorer, "box 1, power 1, curved, abc")
    page.mouse.click(*point(explorer, 2.8, 5, axes="2"))
    expect_title(explorer, "box 1, power 3, curved, abc")


def test_a_training_panel_replays_and_says_so(page):
    panel = drawn(page, "training")
    expect(panel).to_contain_text("This page cannot train")
    panel.get_by_role("button", name="Replay").click()
    expect(panel.locator(".title")).to_contain_text(re.compile("is a recording.* after [0-7]?0 steps"))
    expect(panel.locator(".title")).to_contain_text("after 80 steps")


def test_nothing_scrolls_the_page_sideways_and_a_phone_stacks_the_panels(page):
    explorer = drawn(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    is_below = point(explorer, 1, 9, axes="2")[1] > point(explorer, 0, 60)[1]
    assert is_below == (page.viewport_size == PHONE)


def test_a_claim_and_its_verdict_are_on_screen_together(page):
    claim = page.locator("tbody tr").first
    claim.evaluate("row => row.scrollIntoView({ behavior: 'instant', block: 'center' })")
    for column in ("claim", "verdict"):
        expect(claim.locator(f"[data-column={column}]")).to_be_in_viewport(ratio=0.99)


def test_code_that_only_shows_an_explorer_is_hidden(page):
    expect(page.locator(".cell_input").last).to_contain_text("print(6 * 7)")
    expect(page.locator(".cell_input")).to_have_count(2)  # the other defines the scene


def test_prose_is_the_sites_and_its_links_lead_somewhere(page):
    expect(page.locator("article p").first).to_have_text(
        "Read on. See SAB in the terms and the start.", use_inner_text=True
    )
    expect(page.locator(".formulas img")).to_have_count(3)
    expect(page.get_by_role("link", name="the start")).to_have_attribute("href", "index.html")
    page.get_by_role("link", name="the terms").click()
    expect(page.locator(":target")).to_contain_text("95% interval")


def test_pictures_and_coloured_terms_take_the_dark_palette(page):
    box = drawn(page).locator(".shapelayer path").first
    for scheme, colour in [("light", theme.METHOD), ("dark", theme.DARK[theme.METHOD])]:
        page.emulate_media(color_scheme=scheme)
        rgb = f"rgb({theme.channels(colour).replace(',', ', ')})"
        expect(box).to_have_css("fill", rgb)
        expect(page.locator("article b").first).to_have_css("color", rgb)


def test_on_a_host_a_download_that_fails_can_be_tried_again(page, folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page.route(f"**/{site.SCRIPT}", lambda route: route.abort())
        page.goto(f"http://127.0.0.1:{server.server_port}/{folder.name}/sab-1.html#figure&power=2")
        explorer = drawn(page)
        expect(explorer.locator(".notice")).to_contain_text("There is no picture")
        page.unroute_all()
        explorer.get_by_role("button", name="Try again").click()
        expect_title(explorer, "box 0, power 2, curved, abc")
        expect(explorer.locator(".main-svg").first).to_be_visible()
        server.shutdown()


def test_a_lesson_that_fails_is_named_and_the_old_site_stays(folder, tmp_path):
    before = contents(folder)
    broken = notebook(tmp_path / "sas-1.ipynb", "# Broken", "x = 1", "def mine():\n    return ... + x\nmine()")
    with pytest.raises(
        ValueError, match=r"^sas-1.ipynb stopped in cell 3, which begins `def mine\(\):`: TypeError: .*$"
    ):
        build(folder, broken)
    assert contents(folder) == before


def test_a_folder_that_is_no_site_is_refused(tmp_path):
    with pytest.raises(ValueError, match="something other than a teachkit site"):
        build(tmp_path, notebook(tmp_path / "sab-1.ipynb", "# One"))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def texts(folder):
    found = {path.relative_to(folder).as_posix(): data.decode() for path, data in contents(folder).items()}
    return {name: text for name, text in found.items() if name != export.LEDGER}


def test_a_new_site_deletes_only_what_teachkit_wrote(tmp_path):
    out = tmp_path / "site"
    site.replace_site(out, write(tmp_path / "1", dict.fromkeys(["a.html", "b.html", "c.html", "_static/x.css"], "1")))
    theirs = {"_static/our-logo.png": "logo", "copy-of-a.html": "1", "c.html": "edited"}
    write(out, theirs | {"_static/x.css": "edited too"})
    new = {"a.html": "2", "_static/x.css": "2"}
    site.replace_site(out, write(tmp_path / "2", new))
    assert texts(out) == theirs | new | {f"{site.EARLIER}/1/_static/x.css": "edited too"}


def test_a_site_from_before_the_ledger_loses_only_its_packs(tmp_path):
    old = {"views/old.js": packs.packed("").decode(), "views/mine.js": "mine", "a.html": "perhaps edited"}
    out = write(tmp_path / "site", old)
    site.replace_site(out, write(tmp_path / "new", {"a.html": "new"}))
    assert texts(out) == {"views/mine.js": "mine", "a.html": "new", f"{site.EARLIER}/1/a.html": "perhaps edited"}
