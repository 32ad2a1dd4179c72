import os
import random
import shutil
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from midcourse import Budget, Gate, Policy, Recorder, SetupError, Usage
from midcourse.calibration import calibrate, evaluate
from midcourse.cli import app
from midcourse.report.runs import judge
from midcourse.tables import Row, ScoredRun, append_rows
from midcourse.telemetry import flush
from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, TASK, agent

MARKUP = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!-- {{ 7 * 7 }} &amp;"


def curve(name, scores, answer, success=None):
    rows = [Row(name, step, score, success) for step, score in enumerate(scores, 1)]
    return [*rows, Row(name, len(rows) + 1, answer, success, final=True)]


MIXED = [
    *curve("a-good", [0.2, 0.5, 0.8], 0.9, True),
    *curve("b-weak", [0.2, None], 0.3, False),
    *curve("c-outage", [None], None),
    *curve("d-stalled", [0.1] * 90, 0.1, False),
]


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("MIDCOURSE_TEST_CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("needs `chromium` on the PATH, or its path in MIDCOURSE_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "scores.csv"


def write_report(table, *options):
    return CliRunner().invoke(app, ["report", str(table), *map(str, options)], catch_exceptions=False)


@pytest.fixture
def open_report(browser, table):
    """Every page is also checked for errors, and for any request but its own."""
    page, problems, out = browser.new_page(offline=True), [], table.with_name("report.html")
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(out.as_uri()) or problems.append(request.url))

    def open_report(rows, *options, link=""):
        append_rows(table, rows)
        assert write_report(table, "--out", out, *options).exit_code == 0
        page.goto(out.as_uri() + link)
        return page

    yield open_report
    page.close()
    assert not problems


def listed(page):
    return page.locator("#rows .name b").all_inner_texts()


def is_painted(page, chart, colour):
    """Whether the chart's canvas has a pixel of the page's colour of that name."""
    return page.locator(f"#{chart} canvas").evaluate(
        """(canvas, name) => {
            const [r, g, b] = colour(name).match(/\\w\\w/g).map((pair) => parseInt(pair, 16));
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return new Uint32Array(data.buffer).includes(((255 << 24) | (b << 16) | (g << 8) | r) >>> 0);
        }""",
        colour,
    )


def test_the_stalled_run_comes_first_and_opens_at_its_halt(open_report):
    page = open_report(MIXED)
    assert page.locator("#rows .pill").all_inner_texts() == ["Halted", "Rejected", "Unverified", "Accepted"]
    expect(page.locator("#source")).to_contain_text("what the default policy would have done")
    halt = page.locator("#steps [aria-current]")
    expect(halt).to_contain_text("Halt")
    expect(halt).to_be_in_viewport()
    step = halt.locator(".number").inner_text()
    expect(page.locator("#headline")).to_have_text(f"Stalled: would halt at step {step} of 91")
    assert page.locator("#steps .pill").all_inner_texts() == ["Retry", "Retry", "Halt", "Reject"]
    assert all(is_painted(page, "curve", colour) for colour in ("accent", "retried", "halted", "rejected"))

    page.get_by_title("a-good").click()
    expect(page.locator("#headline")).to_have_text("Accepted after 4 steps")
    assert is_painted(page, "curve", "accepted")
    assert not is_painted(page, "curve", "halted")


def test_sorting_filtering_keys_and_links(open_report):
    page = open_report(MIXED, link="#b-weak")
    expect(page.locator("#headline")).to_have_text("Rejected after 3 steps")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#step h3")).to_contain_text("Step 2 no score")
    page.locator("#curve .u-over").click(position={"x": 5, "y": 20})
    expect(page.locator("#step h3")).to_have_text("Step 1 score 0.20")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#why")).to_contain_text("could not be scored")
    assert page.url.endswith("#c-outage")

    page.click("[data-sort=verdict]")
    assert listed(page) == ["a-good", "c-outage", "b-weak", "d-stalled"]
    page.click("[data-sort=score]")
    assert listed(page) == ["d-stalled", "b-weak", "a-good", "c-outage"]
    page.fill("#search", "GOOD")
    assert listed(page) == ["a-good"]
    page.fill("#search", "")
    page.click("[data-filter=retried]")
    assert listed(page) == ["d-stalled"]


def test_a_recorded_run_with_markup_everywhere_stays_text(open_report, table):
    def search(query: str) -> str:
        """Search the archive."""
        return MARKUP

    observers = [Recorder(table, capture_content=True)]
    agent(LOOP, ScriptedVerifier([0.2], finding=MARKUP), tools=[search], observers=observers).invoke(TASK)
    assert flush()
    named = Row(MARKUP, 1, None, task=MARKUP, cause=MARKUP, verifier=MARKUP, action="retry", reason=MARKUP)
    page = open_report([named])
    expect(page.locator("#source")).to_contain_text("Decisions as recorded.")
    expect(page.locator("#headline")).to_contain_text("Stuck in a loop: halted at step")
    expect(page.locator("#task")).to_contain_text("Find the launch date.")
    page.locator("#steps .step", has_text="Retry").first.click()
    expect(page.locator("#step .result")).to_have_text(MARKUP)
    expect(page.locator("#step .finding")).to_have_text(f"Finding {MARKUP}")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#task b")).to_have_text(MARKUP)
    assert page.evaluate("window.ran") is None
    assert page.locator("img").count() == 0
    assert page.locator("nav").count() == 0


def test_a_policy_replaces_recorded_decisions(open_report, tmp_path):
    Policy(gate=Gate(threshold=0.95), fingerprint="other").save(tmp_path / "strict.json")
    rows = [Row("run", 1, 0.9, final=True, verifier="one", action="accept", reason="passed")]
    page = open_report(rows, "--policy", tmp_path / "strict.json")
    expect(page.locator("#source")).to_contain_text("what strict.json would have done")
    expect(page.locator("#source")).to_contain_text("calibrated on another verifier")
    expect(page.locator("#why")).to_contain_text("scored 0.90, and needs 0.95")


@pytest.mark.parametrize(
    ("policy", "verdict"),
    [(Policy(), "halted"), (Policy(every=7), "halted"), (Policy(budget=Budget(requests=20)), "unverified")],
)
def test_the_replay_keeps_the_policys_schedule_and_budget_as_the_evaluation_does(policy, verdict):
    rows = tuple(replace(row, usage=Usage(requests=1)) for row in curve("stalled", [0.1] * 99, 0.1))
    run = ScoredRun("stalled", rows, success=False)
    judged = judge(run, policy)
    assert judged.verdict == verdict
    assert (run.steps - (judged.halt or run.steps)) / run.steps == evaluate([run], policy).failed_steps_saved


def test_a_thousand_runs_open_lazily_and_agree_with_the_evaluation(open_report, table, tmp_path):
    draw, rows = random.Random(0), []
    for number in range(1_000):
        good = number % 2 == 0
        scores = [draw.betavariate(2 + good * step / 4, 3) for step in range(draw.randint(3, 12))]
        rows += [replace(row, text="A step. " * 20) for row in curve(f"run-{number}", scores, draw.random(), good)]
    append_rows(table, rows)
    policy = calibrate(table)
    policy.save(tmp_path / "policy.json")
    page = open_report([], "--policy", tmp_path / "policy.json")

    expect(page.locator("[data-filter=all] b")).to_have_text("1,000")
    at_first = len(listed(page))
    assert at_first < 100
    page.locator("#rows .run").last.scroll_into_view_if_needed()
    expect(page.locator("#rows .run").nth(at_first)).to_be_attached()
    page.fill("#search", "run-999")
    expect(page.locator("#task b")).to_have_text("run-999")

    page.get_by_text("Good against failed").click()
    result = evaluate(table, policy)
    assert result.failed_steps_saved > 0
    figures = [f"{result.false_halt_rate:.1%}", f"{result.failed_steps_saved:.1%}"]
    assert page.locator("#figures b").all_inner_texts() == figures
    assert all(is_painted(page, "bands", colour) for colour in ("accepted", "halted"))
    assert all(is_painted(page, "savings", colour) for colour in ("accent", "muted", "halted"))


def test_outcomes_are_joined_and_no_extra_is_needed(open_report, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    (tmp_path / "outcomes.csv").write_text("run,success\none,1\ntwo,0\n")
    page = open_report([*curve("one", [0.8], 0.9), *curve("two", [0.2], 0.1)], "--outcomes", tmp_path / "outcomes.csv")
    page.get_by_text("Good against failed").click()
    expect(page.locator("#figures")).to_contain_text("midcourse[calibrate]")
    assert is_painted(page, "bands", "accepted")


def test_an_empty_table_and_an_overwrite_are_refused(table):
    Recorder(table)
    with pytest.raises(SetupError, match="no runs yet"):
        write_report(table)
    with pytest.raises(SetupError, match="would overwrite"):
        write_report(table, "--out", table)
    table.with_name("link.html").hardlink_to(table)
    with pytest.raises(SetupError, match="would overwrite"):
        write_report(table, "--out", table.with_name("link.html"))
