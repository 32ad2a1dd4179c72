"""How long the report of 1,000 synthetic runs takes to write, to open and to answer, in headless Chromium."""

import random
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from midcourse.report.page import render
from midcourse.tables import Row, ScoredRun

RUNS, STEPS, TEXT_CHARS, REPEATS = 1_000, 30, 1_000, 5
ACTIONS = {"open a run": "#rows .run:nth-child(2)", "sort": "[data-sort=score]", "compare": "[data-view=outcomes]"}

# A task queued from an animation frame runs once that frame is painted.
UNTIL_PAINTED = """async (selector) => {
    const start = selector ? performance.now() : 0;
    if (selector) document.querySelector(selector).click();
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""


def synthetic_run(number: int) -> ScoredRun:
    draw, name = random.Random(number), f"run-{number}"
    text = draw.randbytes(TEXT_CHARS // 3).hex(" ")
    rows = (Row(name, step, draw.random(), final=step == STEPS, text=text) for step in range(1, STEPS + 1))
    return ScoredRun(name, tuple(rows), success=number % 2 == 0)


def main() -> None:
    runs = [synthetic_run(number) for number in range(RUNS)]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report, start = Path(folder, "report.html"), time.perf_counter()
        report.write_text(render(runs, "synthetic"), encoding="utf-8")
        print(f"write: {time.perf_counter() - start:.1f} s, {report.stat().st_size / 1e6:.0f} MB")

        browser, timings = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
        for _ in range(REPEATS):
            with browser.new_page() as page:
                page.goto(report.as_uri())
                timings.append([page.evaluate(UNTIL_PAINTED, selector) for selector in (None, *ACTIONS.values())])
        for name, samples in zip(("load", *ACTIONS), zip(*timings, strict=True), strict=True):
            print(f"{name}: {median(samples):.0f} ms")


if __name__ == "__main__":
    main()
