"""The lessons in a real JupyterLab, started by `teachkit lab`. Skipped without Chromium.

With `pytest -s` it is also the benchmark: it prints how long each lesson and key press took.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
LESSONS = sorted(path.name for path in NOTEBOOKS.glob("*.ipynb"))[:-1]  # the last is prose
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium or google-chrome on PATH")

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
DATA = "plot => JSON.stringify(plot.data)"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The address and the token of a Lab that serves a copy of the lessons."""
    home = tmp_path_factory.mktemp("lab")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    folders = {"JUPYTERLAB_SETTINGS_DIR": str(home / "settings"), "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces")}
    options = ["--no-browser", f"--port={port}", "--expose-app-in-browser", "--LabApp.news_url=None"]
    options.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    command, log = [sys.executable, "-m", "teachkit", "lab", "--folder", home / "lessons", *options], home / "log"
    with log.open("w") as file, subprocess.Popen(command, env=os.environ | folders, stderr=file) as lab:
        try:
            while not (found := re.search(r"token=([0-9a-f]{20,})", log.read_text())):
                assert lab.poll() is None, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}", found[1]
        finally:
            lab.terminate()


@pytest.fixture
def page():
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page(
            viewport={"width": 1400, "height": 1000}
        )
        page.set_default_timeout(60_000)
        yield page


def run_all(page, server, lesson):
    address, token = server
    page.goto(f"{address}/lab/tree/{lesson}?token={token}&reset")
    page.wait_for_function(IDLE)
    started = time.monotonic()
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    print(f"\n{lesson} ran in {time.monotonic() - started:.1f} s")


def test_lab_wants_its_token_and_opens_on_the_start_page(server, page):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(f"{server[0]}/api/contents")
    page.goto(f"{server[0]}/?token={server[1]}")
    page.get_by_role("heading", name="What to look back at").wait_for()


@pytest.mark.parametrize("lesson", LESSONS)
def test_every_explorer_draws_and_answers_a_key_press(server, page, lesson):
    run_all(page, server, lesson)
    cells = json.loads((NOTEBOOKS / lesson).read_bytes())["cells"]
    explorers = [n for n, cell in enumerate(cells) if re.search(r"explorers\.[a-z_]+\(\)$", "".join(cell["source"]))]
    assert explorers
    for index in explorers:
        page.evaluate(f"jupyterapp.shell.currentWidget.content.scrollToItem({index})")
        output = page.locator(f".jp-Cell[data-windowed-list-index='{index}'] .jp-OutputArea")
        plot, control = output.locator(".js-plotly-plot"), output.locator(".noUi-handle, select").first
        before = plot.evaluate(DATA)
        place, arguments = control.get_attribute("aria-valuenow"), [plot.element_handle(), before]
        started = time.monotonic()
        if place is None:
            control.select_option(index=1)
        else:
            control.press("ArrowLeft" if float(place) else "ArrowRight")
        page.wait_for_function(f"([plot, before]) => ({DATA})(plot) !== before", arg=arguments)
        print(f"cell {index} redrew in {1000 * (time.monotonic() - started):.0f} ms")
    page.wait_for_function(IDLE)
    assert page.locator(".jp-OutputArea [role=alert], [data-mime-type='application/vnd.jupyter.stderr']").count() == 0


def test_the_train_and_stop_buttons(server, page):
    run_all(page, server, "03-attention-maps.ipynb")
    page.get_by_role("button", name="Train", exact=True).click()
    page.get_by_text("training now, 64 units").first.wait_for()
    page.get_by_role("button", name="Stop", exact=True).click()
    page.get_by_text(re.compile(r"Stopped after [\d,]+ steps")).wait_for()
