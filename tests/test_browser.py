"""Explorers in a real JupyterLab, started by `teachkit lab`. Skipped without Chromium.

Most tests share one running notebook. Those that reload it or replace its kernel come last.
"""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from teachkit.lab import START
from teachkit.plots import export

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not export.browser(), reason="no Chrome or Chromium")
expect = playwright.expect
expect.set_options(timeout=90_000)

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
PROJECTOR = {"width": 1280, "height": 720}


class Lab(NamedTuple):
    address: str
    token: str
    folder: Path


@contextmanager
def serving(home):
    """A Lab that serves a copy of the lessons, with settings and a key for trusting notebooks of its own."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    names = ("JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR", "JUPYTER_DATA_DIR")
    environment = os.environ | {name: str(home / name) for name in names}
    options = ["--no-browser", f"--port={port}", "--expose-app-in-browser", "--LabApp.news_url=None"]
    options.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    command = [sys.executable, "-m", "teachkit", "lab", "--folder", home / "lessons", *options]
    log = home / "log"
    with log.open("w") as file, subprocess.Popen(command, env=environment, stderr=file) as server:
        try:
            while not (found := re.search(r"token=([0-9a-f]{20,})", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield Lab(f"http://127.0.0.1:{port}", found[1], home / "lessons")
        finally:
            server.terminate()


@contextmanager
def browsing():
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=export.browser(), args=QUIET).new_page(viewport=PROJECTOR)
        page.set_default_timeout(90_000)
        yield page


def command(page, name):
    page.evaluate("name => jupyterapp.commands.execute(name).then(() => null)", name)


def wait_until_idle(page):
    page.wait_for_function(f"{KERNEL}?.status === 'idle'")


def run_notebook(page, lab, name, sources):
    """Writes a notebook with a paragraph after each cell, opens it, and runs it."""
    cells = [new_code_cell("from teachkit import explorers")]
    for source in sources:
        cells += [new_code_cell(source), new_markdown_cell("Some words. " * 60)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), lab.folder / name)
    page.goto(f"{lab.address}/doc/tree/{name}?token={lab.token}")
    wait_until_idle(page)
    command(page, "notebook:run-all-cells")


SCENE = """
from teachkit.explorers.explorer import Explorer, Stored, choice, hidden, slider, text
from teachkit.plots import Drawing, Picture, drawing, lines, theme

def scene(box, power, shape, word):
    boxes = Drawing(300, 60, pointing=True)
    for number, each in enumerate(drawing.row(3, 10, 30, 80, 40, gap=20)):
        boxes.target(boxes.box(each, fill=theme.METHOD if number == box else theme.PALE), f"box {number}", box=number)
    chart = lines("", {"y": {x: x * x for x in (1, 2, 3)}}, clicks={"power": "x"})
    return Picture(f"box {box}, power {power}, {shape}, {theme.plain(word)}", [boxes, chart], theme.schematic("a test"))

controls = {
    "box": hidden(0, range(3)),
    "power": slider("power", [1, 2, 3], 1),
    "shape": choice("shape", ["curved", "flat"], "curved"),
    "word": text("word", "abc", stored=["xyz"]),
}
presets = {"Flat": {"shape": "flat"}, "Cube": {"power": 3}}
unused = lambda values: ["power"] if values["shape"] == "flat" else []
Explorer(scene, controls, presets, unused=unused, stored=Stored(groups=[("box", "power"), ("word",)]))
"""
OWN_FIGURE = """
import plotly.graph_objects as go

def plot(power):
    return go.Figure([go.Scatter(y=[0, 1, 2**power, 3**power], name=name) for name in "ab"], {"height": 400})

Explorer(plot, {"power": slider("power", [1, 2], 1)})
"""
PANEL = """
from teachkit.experiments.sab import preset

explorers.LiveTraining(preset("copying-live", length=5, steps=10**6, stop_at=None, model="lstm"))
"""
SHOWN = [SCENE, OWN_FIGURE, PANEL]
POINT = """(plot, [x, y, axes]) => {
    const [across, up] = ["xaxis", "yaxis"].map((axis) => plot._fullLayout[axis + axes]);
    const box = plot.getBoundingClientRect();
    const scale = box.width / plot.offsetWidth;
    return [box.x + scale * (across._offset + across.l2p(x)), box.y + scale * (up._offset + up.l2p(y))];
}"""
MISS_DEADLINES = """{
    const timeout = AbortSignal.timeout.bind(AbortSignal); // anywidget's deadline, for a widget to start
    AbortSignal.timeout = () => timeout(0);
    const later = setTimeout; // JupyterLab's deadline, for a widget to arrive
    const onceLoaded = (wake) => (globalThis.teachkitLoaded ? later(wake, 2500) : later(onceLoaded, 100, wake));
    const isPolling = () => new Error().stack.includes("get_model") && !sessionStorage.patient;
    window.setTimeout = (wake, delay, ...rest) =>
        delay === 100 && isPolling() ? onceLoaded(wake) : later(wake, delay, ...rest);
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def page(lab):
    with browsing() as page:
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(f"{lab.address}/api/contents")
        page.goto(f"{lab.address}/?token={lab.token}")
        expect(page.locator(".jp-Notebook h1").first).to_be_visible()
        assert page.url.endswith(START)
        expect(page.locator("#filebrowser")).to_be_hidden()
        run_notebook(page, lab, "test.ipynb", SHOWN)
        expect(page.locator(".teachkit-frame")).to_have_count(len(SHOWN))
        yield page


def frame_of(page, source):
    """The explorer, scrolled into view and drawn."""
    frame = page.locator(".teachkit-frame").nth(SHOWN.index(source))
    page.keyboard.press("Shift")  # as a reader who acts, whom nothing scrolls any more
    frame.evaluate("frame => frame.scrollIntoView({ block: 'center' })")
    expect(frame.locator(".main-svg").first).to_be_in_viewport()
    return frame


def title(frame):
    return frame.locator(".annotation-text").first


def point(frame, x, y, axes=""):
    return frame.locator(".js-plotly-plot").evaluate(POINT, [x, y, axes])


def press(frame, button):
    frame.get_by_role("button", name=button, exact=True).click()


def test_running_a_notebook_ends_at_its_first_picture(page):
    expect(page.locator(".teachkit-frame").first).to_be_in_viewport(ratio=1)


def test_each_explorer_fits_a_projector_and_fills_the_screen_if_asked(page):
    room = page.locator(".jp-WindowedPanel-outer:visible").bounding_box()["height"]
    for source in SHOWN:
        frame = frame_of(page, source)
        assert frame.bounding_box()["height"] <= room, source
    press(frame, "Full screen")
    page.wait_for_function(
        "document.fullscreenElement?.querySelector('.main-svg').getBoundingClientRect().width > 1200"
    )
    press(frame, "Full screen")
    page.wait_for_function("!document.fullscreenElement")


def test_pointing_clicking_and_typing_set_controls(page):
    frame = frame_of(page, SCENE)
    page.mouse.move(*point(frame, 250, 30))
    expect(title(frame)).to_have_text("box 2, power 1, curved, abc")
    page.mouse.move(*point(frame, 252, 30))
    expect(frame.locator(".hovertext")).to_have_text("box 2")
    page.mouse.click(*point(frame, 2.2, 5, axes="2"))
    expect(title(frame)).to_have_text("box 2, power 2, curved, abc")
    frame.get_by_label("word").fill("<i>$1$")
    expect(title(frame)).to_have_text("box 2, power 2, curved, <i>$1$")
    press(frame, "Reset")
    expect(frame.get_by_label("word")).to_have_value("abc")


def test_a_readout_cannot_show_a_value_that_its_slider_lacks(page):
    readout = frame_of(page, SCENE).locator(".widget-readout").first
    readout.click()
    page.keyboard.type("37")
    expect(readout).to_have_text("1")


def test_the_saved_command_makes_a_readers_zoomed_figure_in_a_clean_shell(page, lab, tmp_path):
    frame = frame_of(page, OWN_FIGURE)
    frame.locator(".legendtoggle").last.click()
    page.wait_for_function("plot => plot.data[1].visible", arg=frame.locator(".js-plotly-plot").element_handle())
    page.mouse.move(*point(frame, 0.6, 2.5))
    page.mouse.down()
    page.mouse.move(*point(frame, 2.4, 0.3), steps=3)
    page.mouse.up()
    press(frame, "Save figure")
    shown = frame.locator("code").inner_text()

    view = json.loads(Path(shlex.split(shown)[-1]).read_bytes())
    assert view["layout"]["xaxis"]["range"] == pytest.approx([0.6, 2.4], abs=0.05)
    assert [each["name"] for each in view["data"] if each["visible"] == "legendonly"] == ["b"]
    (picture,) = lab.folder.glob("figures/explorer/*.png")
    saved = picture.read_bytes()
    picture.unlink()
    clean = {"PATH": os.defpath} | {name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ}
    subprocess.run(shown, shell=True, env=clean | {"BROWSER_PATH": export.browser()}, cwd=tmp_path, check=True)
    assert picture.read_bytes() == saved


def test_stop_answers_and_run_all_leaves_no_run_going(page):
    frame = frame_of(page, PANEL)
    press(frame, "Train")
    press(frame, "Stop")
    expect(title(frame)).to_contain_text("Run 1 was stopped")
    press(frame, "Train")
    expect(title(frame)).to_contain_text("Run 2 is training now")
    command(page, "notebook:run-all-cells")
    check = f"""
import ipywidgets, threading
for thread in threading.enumerate():
    if "train_seeds" in thread.name:
        thread.join(30)
        assert not thread.is_alive()
assert sum(isinstance(each, explorers.Explorer) for each in ipywidgets.widget._instances.values()) == {len(SHOWN)}
"""
    reply = page.evaluate(f"code => {KERNEL}.requestExecute({{ code }}).done.then(reply => reply.content)", check)
    assert reply["status"] == "ok", reply


def save(page, lab):
    """Saves the notebook once every explorer has its still picture."""
    expect(page.locator(".teachkit-still img")).to_have_count(len(SHOWN))
    command(page, "docmanager:save")
    saved = (lab.folder / "test.ipynb").read_text()
    assert len(saved) < 2_000_000
    return re.findall(r"data:image/png;base64,[\w+/=]+", saved)


def test_a_reload_under_load_brings_the_explorers_back_and_their_stills_follow(page, lab):
    """Every widget also misses the two deadlines that some miss on a busy machine."""
    before, *_ = save(page, lab)
    page.add_init_script(MISS_DEADLINES)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            page.reload()
            expect(page.locator(".teachkit-frame")).to_have_count(len(SHOWN))
            frame = frame_of(page, SCENE)
            press(frame, "Cube")
            expect(title(frame)).to_contain_text("power 3")
        finally:
            load.kill()
    expect(page.locator(".teachkit-still:visible")).to_have_count(0)
    expect(page.locator(".teachkit-still img").first).not_to_have_attribute("src", before)
    assert save(page, lab)[0] != before


def test_with_a_new_kernel_each_explorer_is_a_picture_with_a_hint(page, lab):
    save(page, lab)
    page.evaluate("sessionStorage.patient = true")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    expect(page.get_by_text("model not found")).to_have_count(len(SHOWN))
    assert "model not found" not in page.locator(".jp-Notebook:visible").inner_text()
    expect(page.locator(".teachkit-still img").first).to_be_visible()
    expect(page.locator(".teachkit-still p").first).to_be_visible()
