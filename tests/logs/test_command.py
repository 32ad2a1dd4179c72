import os
import signal
import subprocess
import sys
import threading

import pytest
from typer.testing import CliRunner

from midcourse import SetupError
from midcourse.cli import app
from midcourse.tables import read_table
from tests.logs.samples import chat, lines, write
from tests.standin import Fail, StandIn, good

RUNS = [chat(name, success=name != "b", task_id="t") for name in "abc"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "runs.jsonl", *RUNS)
    return tmp_path


@pytest.fixture
def server():
    with StandIn() as server:
        yield server


def arguments(url, *options, model="judge"):
    return ["score", "runs.jsonl", "--verifier", f"openai:{model}", "--base-url", url, *options]


def score(server, *options, env=None, **model):
    return CliRunner().invoke(app, arguments(server.url, *options, **model), env=env, catch_exceptions=False)


@pytest.mark.parametrize("out", ["scores.csv", "scores.csv.gz"])
def test_scores_once_and_adds_text_for_nothing(server, folder, out):
    result = score(server, "--out", out)
    assert f"Runs in {out}: 3 (2 good, 1 failed, 0 unlabelled)" in result.stdout
    runs, paid = read_table(out), len(server.requests)
    assert [(run.id, run.success, run.task) for run in runs] == [("a", True, "t"), ("b", False, "t"), ("c", True, "t")]
    assert [(row.step, row.final, row.text) for row in runs[0].rows] == [(1, False, ""), (2, False, ""), (3, True, "")]
    assert runs[0].rows[0].score == pytest.approx((0.7 * 18 + 0.3 * 17) / 19)
    assert sum(row.usage.requests for run in runs for row in run.rows) == paid

    assert "9 from the cache" in score(server, "--out", out, "--capture-content").stdout
    assert len(server.requests) == paid
    assert read_table(out)[0].rows[0].text == "Task: Find a.\n→ search(page=0)\nPage 0 on a"
    assert sorted(path.name for path in folder.iterdir()) == ["runs.jsonl", out, f"{out}.cache"]


def test_another_model_is_asked_afresh(server):
    score(server)
    before = read_table("scores.csv")[0].rows[0].verifier
    assert "0 from the cache" in score(server, model="other").stdout
    assert before not in {row.verifier for run in read_table("scores.csv") for row in run.rows}


def test_a_table_edited_by_hand_is_kept(server, folder):
    score(server)
    edited = (folder / "scores.csv").read_bytes() + b"mine,1,0.5\r\n"
    (folder / "scores.csv").write_bytes(edited)
    assert "kept as old1-scores.csv" in score(server).stderr
    assert (folder / "old1-scores.csv").read_bytes() == edited


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_keeps_the_request_in_flight_and_resumes(server):
    in_flight, interrupted = threading.Event(), threading.Event()

    def hold_in_second_run(request):
        if "Page 0 on b" in request.prompt:
            in_flight.set()
            interrupted.wait()
        return good

    server.script(hold_in_second_run)
    command = [
        sys.executable,
        "-c",
        "from midcourse.cli import main; main()",
        *arguments(server.url, "--concurrency=1"),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert in_flight.wait(120)
            process.send_signal(signal.SIGINT)
            assert "Waiting for the requests in flight" in process.stderr.readline()
        finally:
            interrupted.set()
        assert "Run the same command to go on" in process.stderr.read()
    assert process.returncode == 130
    assert [run.id for run in read_table("scores.csv")] == ["a"]

    assert "9 (4 from the cache)" in score(server).stdout
    assert sum(row.usage.requests for run in read_table("scores.csv") for row in run.rows) == len(server.requests)


def test_bad_records_are_named_in_plain_text_under_a_progress_bar(server, folder):
    (folder / "runs.jsonl").write_text(lines(RUNS[0], {"[bold]\x1b]0;title\x07": 1}, RUNS[1]))
    result = score(server, env={"TTY_COMPATIBLE": "1", "TERM": "xterm"})
    assert result.exit_code == 0
    assert "runs.jsonl, line 2" in result.stderr
    assert "(its fields: [bold])" in result.stderr
    assert "3/3" in result.stderr
    assert "Bad records skipped: 1" in result.stdout


def test_a_log_with_no_runs_is_an_error(server, folder):
    (folder / "runs.jsonl").write_text("run,step\n")
    result = score(server)
    assert result.exit_code == 1
    assert "No run could be read" in result.stderr
    assert not (folder / "scores.csv").exists()


def test_a_failure_is_an_empty_cell_until_it_is_asked_again(server):
    server.script(lambda request: Fail(503) if "Page 1 on c" in request.prompt else good)
    assert "Steps with no score: 2" in score(server, "--concurrency=1").stdout
    assert [(row.score is None, bool(row.cause)) for row in read_table("scores.csv")[2].rows[1:]] == [(True, True)] * 2
    server.script()
    assert "9 (7 from the cache)" in score(server).stdout


@pytest.mark.parametrize(
    ("status", "runs", "message"), [(401, 100, "401"), (503, 100, "all got no score"), (503, 1, "no score at all")]
)
def test_a_verifier_that_never_answers_stops_the_work_and_spares_the_table(server, folder, status, runs, message):
    score(server)
    before = (folder / "scores.csv").read_bytes()
    write(folder / "runs.jsonl", *(chat(f"run {number}") for number in range(runs)))
    server.script(Fail(status))
    with pytest.raises(SetupError, match=message):
        score(server)
    assert len(server.requests) < 300
    assert (folder / "scores.csv").read_bytes() == before


@pytest.mark.parametrize("out", ["runs.jsonl", "."])
def test_the_logs_are_never_overwritten(server, out):
    assert "--out takes the name of a CSV file" in score(server, "--out", out).stderr


def test_a_real_server(model_server, folder):
    write(folder / "runs.jsonl", chat("a", 1))
    CliRunner().invoke(app, arguments(model_server), catch_exceptions=False)
    step, answer = read_table("scores.csv")[0].rows
    assert step.usage.input_tokens > 0
    assert answer.final
