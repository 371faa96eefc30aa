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
expect.set_options(timeout=60_000)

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


SHOWN = [
    "gradient_paths()",
    "threshold()",
    "LiveTraining(preset('copying-live', length=5, steps=10**6, stop_at=None, model='lstm'))",
    "real_text()",
    "transformer_attention()",
]
SETUP = "from teachkit.experiments.sab import preset"
ALL_CELLS = [f"{SETUP}\nexplorers.{call}" for call in SHOWN]
POINT = """(plot, [name, x, y]) => {
    const trace = plot._fullData.find((each) => each.name === name);
    const [across, up] = [trace.xaxis, trace.yaxis].map((axis) => plot._fullLayout[axis.replace(/(.)/, "$1axis")]);
    const box = plot.getBoundingClientRect();
    return [box.x + across._offset + across.l2p(x), box.y + up._offset + up.l2p(y)];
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
        run_notebook(page, lab, "test.ipynb", ALL_CELLS)
        expect(page.locator(".teachkit-frame")).to_have_count(len(SHOWN))
        yield page


def frame_of(page, name):
    """The explorer, scrolled into view and drawn."""
    frame = page.locator(".teachkit-frame").nth(next(n for n, call in enumerate(SHOWN) if call.startswith(name)))
    page.keyboard.press("Shift")  # as a reader who acts, whom nothing scrolls any more
    frame.evaluate("frame => frame.scrollIntoView({ block: 'center' })")
    expect(frame.locator(".gtitle")).to_be_in_viewport()
    return frame


def point(frame, name, x, y):
    return frame.locator(".js-plotly-plot").evaluate(POINT, [name, x, y])


def press(frame, button):
    frame.get_by_role("button", name=button, exact=True).click()


def test_running_a_notebook_ends_at_its_first_picture(page):
    expect(page.locator(".teachkit-frame").first).to_be_in_viewport(ratio=1)


def test_each_explorer_fits_a_projector_and_fills_the_screen_if_asked(page):
    room = page.locator(".jp-WindowedPanel-outer:visible").bounding_box()["height"]
    for call in SHOWN:
        frame = frame_of(page, call)
        assert frame.bounding_box()["height"] <= room, call
    press(frame, "Full screen")
    page.wait_for_function("document.fullscreenElement?.querySelector('.main-svg').clientHeight > 550")
    press(frame, "Full screen")
    page.wait_for_function("!document.fullscreenElement")


def test_hovering_gives_a_steps_credit_and_a_click_follows_that_step(page):
    frame = frame_of(page, "gradient_paths")
    page.mouse.move(*point(frame, "SAB", 8, 0))
    expect(frame.locator(".hovertext")).to_have_text(re.compile(r"step 8: credit \d"))
    page.mouse.move(*point(frame, "SAB", 10, 0))
    expect(frame.locator(".hovertext")).to_have_text("step 10: no credit")
    page.mouse.click(*point(frame, "SAB", 30, 0))
    expect(frame.locator(".gtitle")).to_contain_text("Step 30 reads")


def test_a_click_chooses_a_word_or_a_row(page):
    frame = frame_of(page, "real_text")
    page.mouse.click(*point(frame, "text", 1, 0))
    expect(frame.locator(".gtitle")).to_contain_text("The next token is “observatory”")
    frame = frame_of(page, "transformer_attention")
    page.mouse.click(*point(frame, "dense", 30, 100))
    expect(frame.locator(".gtitle")).to_contain_text(re.compile("For token (99|100|101),"))


def test_a_readout_cannot_show_a_value_that_its_slider_lacks(page):
    readout = frame_of(page, "threshold").locator(".widget-readout").first
    readout.click()
    page.keyboard.type("37")
    expect(readout).to_have_text("4")


def test_the_saved_command_makes_the_zoomed_picture_in_a_clean_shell(page, lab, tmp_path):
    frame = frame_of(page, "threshold")
    frame.locator(".legendtoggle").last.click()
    page.wait_for_function("plot => plot.data[4].visible", arg=frame.locator(".js-plotly-plot").element_handle())
    page.mouse.move(*point(frame, "softmax", 0.6, 1))
    page.mouse.down()
    page.mouse.move(*point(frame, "softmax", 2.4, 0.3), steps=3)
    page.mouse.up()
    press(frame, "Save figure")
    shown = frame.locator("code").inner_text()

    view = json.loads(Path(shlex.split(shown)[-1]).read_bytes())
    assert view["layout"]["xaxis2"]["range"] == pytest.approx([0.6, 2.4], abs=0.05)
    assert [each["name"] for each in view["data"] if each["visible"] == "legendonly"] == ["softmax"]
    (picture,) = lab.folder.glob("figures/explorer/*.png")
    saved = picture.read_bytes()
    picture.unlink()
    clean = {"PATH": os.defpath} | {name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ}
    subprocess.run(shown, shell=True, env=clean | {"BROWSER_PATH": export.browser()}, cwd=tmp_path, check=True)
    assert picture.read_bytes() == saved


def test_stop_answers_and_run_all_leaves_no_run_going(page):
    frame = frame_of(page, "LiveTraining")
    press(frame, "Train")
    press(frame, "Stop")
    expect(frame.locator(".gtitle")).to_contain_text("Run 1 was stopped")
    press(frame, "Train")
    expect(frame.locator(".gtitle")).to_contain_text("Run 2 is training now")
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
    assert (lab.folder / "test.ipynb").stat().st_size < 2_000_000


def test_a_reload_under_load_brings_the_explorers_back(page, lab):
    """Every widget also misses the two deadlines that some miss on a busy machine."""
    save(page, lab)
    page.add_init_script(MISS_DEADLINES)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            page.reload()
            expect(page.locator(".teachkit-frame")).to_have_count(len(SHOWN))
            frame = frame_of(page, "gradient_paths")
            press(frame, "Start from the read")
            expect(frame.locator(".gtitle")).to_contain_text("The read")
        finally:
            load.kill()
    expect(page.locator(".teachkit-still:visible")).to_have_count(0)


def test_with_a_new_kernel_each_explorer_is_a_picture_with_a_hint(page, lab):
    save(page, lab)
    page.evaluate("sessionStorage.patient = true")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    expect(page.get_by_text("model not found")).to_have_count(len(SHOWN))
    assert "model not found" not in page.locator(".jp-Notebook:visible").inner_text()
    expect(page.locator(".teachkit-still img").first).to_be_visible()
    expect(page.locator(".teachkit-still p").first).to_be_visible()
