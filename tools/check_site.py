"""The benchmark of a built site. At two widths, it presses every preset and moves every control of every page.

Run it from the repository's root, as `python -m tools.check_site site`. Needs Chrome or Chromium.
"""

import sys
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlparse
from urllib.request import url2pathname

from playwright.sync_api import Page

from teachkit.experiments.markdown import markdown
from tests.test_browser import browsing

WIDTHS = {1280: 720, 390: 844}  # and the height at each
USE_EXPLORER = """async (section) => {
    const times = [];
    const faults = [];
    async function timed(action) {
        const started = performance.now();
        action();
        while (section.ariaBusy !== "false") await new Promise((resolve) => setTimeout(resolve));
        await new Promise(requestAnimationFrame);
        times.push(performance.now() - started);
        if (!section.querySelector(".main-svg")) faults.push(section.querySelector(".notice").innerText);
    }
    for (const button of [...section.querySelectorAll("[data-setting]")].reverse()) await timed(() => button.click());
    for (const input of section.querySelectorAll("label:not([hidden]) [data-labels]:enabled")) {
        const control = new Control(input);
        const opening = control.index;
        for (const index of [opening ? opening - 1 : 1, opening]) {
            control.index = index;
            await timed(() => input.dispatchEvent(new Event("input")));
        }
    }
    return { times, faults };
}"""


def visit(page: Page, path: Path) -> tuple[int, dict[str, list[float]]]:
    """The bytes that the page loads up to its first picture, and the milliseconds of each move, by explorer."""
    addresses: set[str] = set()
    page.on("request", lambda request: addresses.add(request.url))
    page.goto(path.as_uri())
    loaded = 0
    times = {}
    for explorer in page.locator(".teachkit-explorer").all():
        explorer.evaluate("section => section.scrollIntoView({ behavior: 'instant' })")
        explorer.locator(".main-svg").first.wait_for()
        files = [address for address in addresses if address.startswith("file:")]
        loaded = loaded or sum(Path(url2pathname(urlparse(url).path)).stat().st_size for url in files)
        used = explorer.evaluate(USE_EXPLORER)
        times[f"{path.stem}#{explorer.get_attribute('id')}"] = used["times"]
        if used["faults"]:
            sys.exit(f"{path.name}: {used['faults'][0]}")
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        sys.exit(f"{path.name} scrolls sideways")
    return loaded, times


def main(folder: Path) -> None:
    rows = []
    with browsing() as first:
        for width, height in WIDTHS.items():
            loads = []
            times: dict[str, list[float]] = {}
            for path in sorted(folder.glob("*.html")):
                with first.context.browser.new_page(viewport={"width": width, "height": height}) as page:
                    loaded, own_times = visit(page, path)
                loads.append(loaded)
                times |= own_times
            moves = [time for each in times.values() for time in each]
            slowest = max(times, key=lambda name: median(times[name]))
            figures = [median(moves), quantiles(moves, n=20)[-1], max(moves)]
            ends = [f"{slowest}: {median(times[slowest]):.0f}", f"{max(loads) / 1e6:.2f}"]
            rows.append([str(width), str(len(moves)), *(f"{each:.0f}" for each in figures), *ends])
    headings = ["width", "moves", "median (ms)", "95% (ms)", "most (ms)", "slowest median", "largest first load (MB)"]
    print(markdown(headings, rows))
    print(f"\nThe site takes {sum(path.stat().st_size for path in folder.rglob('*')) / 1e6:.0f} MB.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
