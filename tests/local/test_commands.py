"""`midcourse demo` and `midcourse replay`."""

import io
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from rich.console import Console
from typer.testing import CliRunner

from midcourse import Gate, Policy
from midcourse.cli import _live, app
from midcourse.cli._live import LiveView
from midcourse.cli.demo import run_demo
from midcourse.cli.demo_world import Workspace
from midcourse.cli.replay import play
from midcourse.logs import read_runs
from midcourse.testing import ScriptedModel, ScriptedVerifier
from tests.agents import actions, values

ROW = re.compile(r"^ *(\d+) .* (\d\.\d\d|-)  (continue|retry|halt|accept|reject|abstain)$", re.MULTILINE)


def user(text):
    return {"role": "user", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


def step(arguments, result, name="shell"):
    call = {"id": "same", "type": "function", "function": {"name": name, "arguments": arguments}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "same", "content": result}]


SHORT_RUN = [user("Deploy it."), *step('{"command": "deploy"}', "Deployment succeeded."), answer("It is deployed.")]


@pytest.fixture
def log(tmp_path):
    def write(*runs):
        lines = [json.dumps({"id": f"run-{number}", "messages": run}) for number, run in enumerate(runs, 1)]
        (path := tmp_path / "runs.jsonl").write_text("\n".join(lines))
        return path

    return write


@pytest.fixture
def scripted(monkeypatch):
    """Whatever verifier a command names, it gets this one."""
    verifier = ScriptedVerifier()
    monkeypatch.setattr(_live, "Verifier", lambda name, base_url: verifier)
    return verifier


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def played(path, verifier=None, **console):
    screen = io.StringIO()
    view = LiveView(Console(file=screen, **{"width": 120, **console}))
    return play(next(read_runs(path)), verifier or ScriptedVerifier(), Policy(), view), screen.getvalue()


def test_the_demo_reaches_its_outcomes_with_room_to_spare():
    events = []
    healthy, stuck, mended = run_demo(output=Console(file=io.StringIO()), observers=[events.append])
    assert actions(healthy) == [(5, "accept")]
    assert actions(stuck) == [(3, "retry"), (6, "retry"), (9, "halt")]
    assert actions(mended) == [(2, "retry"), (5, "accept")]
    assert min(values(healthy)[-1], values(mended)[-1]) > 0.75
    assert max(values(mended)[1], *values(stuck)) < 0.3
    assert "bad quantity on line 3" in mended["decisions"][0]["finding"]
    assert [event.ledger.status for event in events if event.stage == "end"] == ["accepted", "halted", "accepted"]


def test_the_demo_pipes_cleanly_and_exports_a_span_for_each_row():
    names = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            names.extend(span.name for each in export.resource_spans for of in each.scope_spans for span in of.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}/v1/traces"
        settings = {**os.environ, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": endpoint, "PYTHONIOENCODING": "ascii"}
        program = [sys.executable, "-c", "from midcourse.cli import main; main()", "demo"]
        done = subprocess.run(program, env=settings, capture_output=True, text=True)
        server.shutdown()
    assert (done.returncode, done.stderr) == (0, "")
    assert "turns are scripted" in done.stdout
    assert not re.search(r"\x1b| $", done.stdout, re.MULTILINE)
    assert re.findall("ACCEPTED|HALTED", done.stdout) == ["ACCEPTED", "HALTED", "ACCEPTED"]
    assert len(names) - 3 == len(ROW.findall(done.stdout)) == 19


def test_the_demo_fails_if_local_misses_the_false_claim(scripted):
    result = command("demo")
    assert result.exit_code == 1
    assert 'A false "done" should earn retry, accept, but earned accept.' in result.stderr
    assert command("demo", "--verifier", "openai:other").exit_code == 0


def test_a_models_own_turns_are_bounded_and_not_called_scripted(scripted, monkeypatch):
    wanderer = ScriptedModel(turns=[("read_file", {"name": f"../{number}"}) for number in range(99)])
    monkeypatch.setattr(sys.modules[run_demo.__module__], "init_chat_model", lambda name: wanderer)
    result = command("demo", "--agent", "openai:wanderer")
    assert result.exit_code == 0
    assert "turns are a model's own" in result.stdout
    assert result.stdout.count("UNVERIFIED  19 steps") == 3  # The twentieth turn ends the run, unscored.


def test_an_unknown_agent_is_a_plain_error():
    result = command("demo", "--agent", "nonsense")
    assert (result.exit_code, "Cannot use nonsense as the agent" in result.stderr) == (1, True)


def test_the_demos_tools_stay_in_their_folder(tmp_path):
    (secret := tmp_path / "secret").write_text("kept")
    (folder := tmp_path / "work").mkdir()
    edit = next(tool for tool in Workspace(folder).tools() if tool.name == "edit_file")
    for name in ("../secret", str(secret)):
        assert "There is no file" in edit.invoke({"name": name, "old": "kept", "new": "lost"})
    assert secret.read_text() == "kept"


@pytest.mark.parametrize(("name", "steps"), [("atif_success.json", 18), ("atif_failure.json", 17)])
def test_replay_scores_every_step_of_a_real_run_with_local(shared, name, steps):
    result = command("replay", shared / "data/runs" / name)
    rows = ROW.findall(result.stdout)
    assert result.exit_code == 0
    assert [int(number) for number, _, _ in rows] == list(range(1, steps + 1))
    assert len({float(value) for _, value, _ in rows}) > 5
    assert rows[-1][2] in ("accept", "reject")


def test_replay_against_a_real_server(model_server, log, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    result = command("replay", log(SHORT_RUN), "--verifier", "openai:local-model", "--base-url", model_server)
    assert result.exit_code == 0
    assert len(ROW.findall(result.stdout)) == 2
    # The server's model is tiny, and often answers off the scale. Any other cause is a fault in the protocol.
    assert set(re.findall(r"No score \((\w+)\)", result.stdout)) <= {"off_scale", "truncated"}
    assert re.search(r"verifier requests, [\d,]{3,} tokens", result.stdout)


def test_every_turn_is_played_on_one_thread(log):
    verifier = ScriptedVerifier()
    run = [{"role": "system", "content": "Be brief."}, *SHORT_RUN, user("Undo it."), *step("{}", "Undone.")]
    records, screen = played(log([*run, user("Thanks."), answer("Welcome."), user("Bye.")]), verifier)
    assert [len(record["scores"]) for record in records] == [2, 1, 1]
    last = verifier.seen[-1]
    assert (last.instructions, last.task) == ("Be brief.", "Thanks.")
    assert [turn.outcome for turn in last.earlier] == ["It is deployed.", "Undone."]
    assert "Turn 3  Thanks." in screen


def test_untidy_turns_stay_one_run(log):
    verifier = ScriptedVerifier()
    nudge = {**user("Try again."), "name": "midcourse"}
    run = [user("Go."), answer("Let me look."), *step("{oops", "one"), nudge, *step("{}", "two"), answer("")]
    [record], _ = played(log(run), verifier)
    first, second, last = verifier.seen[-1].steps
    assert (first.text, first.calls[0].result, first.note) == ("Let me look.", "one", "Try again.")
    assert (second.calls[0].result, last.text, record["status"]) == ("two", "", "accepted")


def test_a_recording_plays_on_after_a_halt(log):
    [record], screen = played(log([user("Go."), *step("{}", "Busy.") * 12, answer("Done.")]))
    assert actions(record) == [(3, "retry"), (6, "retry"), (9, "halt"), (13, "accept")]
    assert len(ROW.findall(screen)) == 13


def test_a_missing_score_is_shown_as_missing(log):
    _, screen = played(log(SHORT_RUN), ScriptedVerifier([None], [None]))
    assert ROW.findall(screen) == [("1", "-", "continue"), ("2", "-", "abstain")]
    assert "No score (unavailable)" in screen
    assert "UNVERIFIED" in screen


def test_a_runs_text_stays_text_in_a_terminal(log):
    sly = "[/red] :smile: \x1b]0;title\x07\x1b[2J\r\nend"
    run = [user(sly), *step(json.dumps({"a": sly}), sly, name=sly), answer(sly)]
    _, screen = played(log(run), ScriptedVerifier(answers=[0.1], finding=sly), force_terminal=True)
    assert screen.count("[/red] :smile: end") >= 5
    assert "\x1b]" not in screen
    assert "\x1b[2J" not in screen


def test_replay_takes_a_policy_and_picks_a_run(log, scripted, tmp_path):
    Policy(gate=Gate(threshold=0.95)).save(policy := tmp_path / "policy.json")
    path = log(SHORT_RUN, [user("Second task."), answer("Done.")])
    result = command("replay", path, "--run", "run-2", "--policy", policy)
    assert "Second task." in result.stdout
    assert "REJECTED" in result.stdout
    assert "Deploy it." in command("replay", path).stdout


def test_an_unknown_run_lists_the_ids(log):
    result = command("replay", log(SHORT_RUN, [], SHORT_RUN), "--run", "nine")
    assert result.exit_code == 1
    assert "line 2" in result.stderr
    assert "has no run 'nine'. Its 2 ids begin: run-1, run-3." in str(result.exception)


def test_a_file_with_no_run_is_an_error(log):
    result = command("replay", log())
    assert (result.exit_code, "holds no run that can be played" in str(result.exception)) == (1, True)
