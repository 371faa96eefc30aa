"""The benchmark of the explorers: the time from a key press on a slider to the redrawn picture, in JupyterLab.

Run it from the repository's root, as `python -m tools.time_explorers [NAME ...]`. Needs Chrome or Chromium.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from teachkit import explorers
from teachkit.experiments.markdown import markdown
from tests.test_browser import browsing, run_notebook, serving

PRESSES = 9
TIME_ONE_PRESS = """async (frame, key) => {
    const plot = frame.querySelector(".js-plotly-plot");
    const redrawn = new Promise((resolve) => plot.once("plotly_afterplot", () => requestAnimationFrame(resolve)));
    const started = performance.now();
    frame.querySelector(".timed").dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await Promise.race([redrawn, new Promise((resolve) => setTimeout(resolve, 10000))]);
    return performance.now() - started;
}"""


def main(names: list[str]) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as home, serving(Path(home)) as lab, browsing() as page:
        run_notebook(page, lab, "timing.ipynb", [f"explorers.{name}()" for name in names])
        page.keyboard.press("Shift")
        for number, name in enumerate(names):
            frame = page.locator(".teachkit-frame").nth(number)
            frame.evaluate("frame => frame.scrollIntoView()")
            frame.locator(".js-plotly-plot").wait_for()
            handles = frame.locator(".noUi-target:not([disabled]) .noUi-handle")
            if not handles.count():
                continue
            handles.first.evaluate("handle => handle.classList.add('timed')")
            is_at_the_start = float(handles.first.get_attribute("aria-valuenow")) == 0
            keys = ["ArrowRight", "ArrowLeft"] if is_at_the_start else ["ArrowLeft", "ArrowRight"]
            times = [frame.evaluate(TIME_ONE_PRESS, keys[press % 2]) for press in range(PRESSES)]
            rows.append([name, f"{times[0]:.0f}", f"{median(times):.0f}"])
    print(markdown(["explorer", "first press (ms)", "median (ms)"], rows))


if __name__ == "__main__":
    main(sys.argv[1:] or list(explorers.EXPLORERS))
