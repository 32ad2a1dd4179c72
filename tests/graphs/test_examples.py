import json
import os
import runpy
import shutil
import socket
import subprocess
import time
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests.standin import StandIn

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPECTED = {
    "one_line": ["accepted"],
    "hand_built_graph": ["accepted ['retry', 'accept']"],
    "stop_a_stalled_run": ["halted", "The score has stayed near"],
    "human_review": ["To review: No refund.", "accepted No refund: section 4"],
    "deep_agent": ["The subagent: [midcourse] This run was stopped", "accepted All 12 tests pass."],
}


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_an_example_does_what_it_says(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    for expected in EXPECTED[name]:
        assert expected in printed


def post_when_up(url, body, server):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    for _ in range(600):
        assert server.poll() is None
        try:
            with urlopen(request, timeout=120) as response:
                return json.load(response)
        except OSError as error:
            if not isinstance(getattr(error, "reason", None), ConnectionRefusedError):
                raise
            time.sleep(0.2)
    pytest.fail("The server did not start.")


@pytest.mark.parametrize("verifier", ["local", "openai:stand-in"])
def test_the_example_runs_under_langgraph_dev_with_no_blocking_call(verifier, tmp_path):
    command = os.environ.get("MIDCOURSE_TEST_LANGGRAPH") or pytest.skip("set MIDCOURSE_TEST_LANGGRAPH to the command")
    for name in ("one_line.py", "langgraph.json"):
        shutil.copy(EXAMPLES / name, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    offline = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true", "LANGSMITH_TRACING": "false"}
    arguments = [command, "dev", "--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", str(port)]
    with StandIn() as stand_in, (tmp_path / "log").open("w") as log:
        provider = {"VERIFIER": verifier, "OPENAI_BASE_URL": stand_in.url, "OPENAI_API_KEY": "none"}
        environment = {**os.environ, **offline, **provider}
        with subprocess.Popen(arguments, cwd=tmp_path, env=environment, stdout=log, stderr=log) as server:
            try:
                run = {"assistant_id": "agent", "input": {"messages": ["Check that the tests pass."]}}
                result = post_when_up(f"http://127.0.0.1:{port}/runs/wait", run, server)
            finally:
                server.terminate()
    assert "BlockingError" not in (tmp_path / "log").read_text()
    assert result["verification"]["status"] == "accepted"
    assert None not in [score["value"] for score in result["verification"]["scores"]]
