"""`midcourse serve` itself, with the real verifier."""

import sys

import openai
import pytest
from typer.testing import CliRunner

from midcourse import Gate, Policy, SetupError, Verifier
from midcourse.cli import app
from tests.proxy.clients import AnthropicAgent, OpenAIAgent
from tests.proxy.command import serve
from tests.proxy.provider import Say, eventually
from tests.standin import Fail, StandIn, answer
from tests.telemetry.receiver import Receiver

TOKEN = "a-token-of-enough-length"
TRACE, PARENT = "ab" * 16, "cd" * 8


@pytest.fixture
def start(provider, monkeypatch):
    """Runs the command up to the point where it would listen, and gives the address that it asked for."""
    asked = []
    monkeypatch.setattr("uvicorn.run", lambda app, host, **options: asked.append(host))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(sys.modules["midcourse.cli.serve"], "_start_logging", lambda: None)
    monkeypatch.delenv("MIDCOURSE_PROXY_TOKEN", raising=False)

    def run(*flags):
        fixed = ["serve", "--upstream", provider.url, "--verifier", "openai:judge", "--base-url", provider.url]
        CliRunner().invoke(app, [*fixed, *flags], catch_exceptions=False)
        return asked.pop()

    return run


def test_loopback_needs_no_token(start):
    assert [start(), start("--host", "::1"), start("--host", "localhost")] == ["127.0.0.1", "::1", "localhost"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "proxy.test"])
def test_any_other_address_needs_a_token(start, monkeypatch, host):
    with pytest.raises(SetupError, match="Set MIDCOURSE_PROXY_TOKEN"):
        start("--host", host)
    monkeypatch.setenv("MIDCOURSE_PROXY_TOKEN", TOKEN)
    assert start("--host", host) == host


def test_a_missing_extra_is_named(start, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(SetupError, match=r"midcourse\[proxy\]"):
        start()


def test_the_command_steers_traces_and_logs_no_secret(provider, http, tmp_path):
    provider.script = lambda seen: Say("Secret answer.") if b'"ok"' in seen.content else Say(calls=[("read", {})])
    Policy(gate=Gate(threshold=0.99, retries=0)).save(tmp_path / "policy.json")
    with StandIn() as judge, Receiver() as collector:
        flags = ["--upstream", provider.url, "--verifier", "openai:judge", "--base-url", judge.url]
        flags += ["--steer", "--policy", str(tmp_path / "policy.json"), "--max-body-mb", "1"]
        secrets = {"MIDCOURSE_PROXY_TOKEN": TOKEN, "MIDCOURSE_UPSTREAM_KEY": "secret-1", "OPENAI_API_KEY": "secret-2"}
        with serve(
            flags, tmp_path / "log", OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/v1/traces", **secrets
        ) as url:
            traced = AnthropicAgent(http, url, key=TOKEN, task="Secret task.")
            traced.headers["traceparent"] = f"00-{TRACE}-{PARENT}-01"
            assert traced.run()[-1].marks["status"] == "rejected"

            judge.script(lambda request: Fail(400, request.prompt[request.prompt.index("Secret") :]))
            assert OpenAIAgent(http, url, key=TOKEN, task="Secret task.").run()[-1].marks["status"] == "unverified"
            assert http.post(f"{url}/v1/secret?key=secret-3", headers={"x-api-key": "secret-4"}).status_code == 401
            assert (
                http.post(f"{url}/v1/messages", content=b" " * 1_000_001, headers={"x-api-key": TOKEN}).status_code
                == 413
            )
        collector.shutdown()

    log = (tmp_path / "log").read_text()
    assert "status=rejected" in log
    assert "cause=bad_request" in log
    assert "secret" not in log.lower()
    assert TOKEN not in log
    assert not any(b"secret" in body.lower() for body in collector.bodies("/v1/traces"))
    spans = [span for span in collector.spans() if span.trace_id == TRACE]
    requests = [span.span_id for span in spans if span.parent_span_id == PARENT]
    checks = [span.attributes.get("midcourse.decision") for span in spans if span.parent_span_id == requests[-1]]
    assert (len(requests), checks) == (2, ["continue", "reject", None])


def test_best_of_n_compares_with_the_real_verifier(provider, proxy, http):
    def prefer_pear(request):
        pear_first = request.prompt.find("pear") < request.prompt.find("apple")
        return answer(request, *("TA" if pear_first else "AT"))

    provider.script = lambda seen: Say("pear" if len(provider.seen) == 2 else "apple")
    with StandIn(prefer_pear) as judge:
        got = OpenAIAgent(http, proxy(Verifier("openai:judge", base_url=judge.url), best_of=3), stream=True).ask()
    assert (got.text, got.marks["selection"]) == ("pear", "picked")


@pytest.mark.parametrize("options", [{}, {"best_of": 2}], ids=["passed-on", "best-of-2"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_real_model_server_as_upstream(model_server, proxy, stream, options):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Paris"}'}}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
    messages = [
        {"role": "user", "content": "What is the weather in Paris?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Sunny."},
    ]
    judged = []
    verifier = Verifier(lambda trajectory: judged.append(trajectory.answer) or 0.75)
    with openai.OpenAI(base_url=f"{proxy(verifier, upstream=model_server, **options)}/v1", api_key="none") as client:
        raw = client.chat.completions.with_raw_response.create(
            model=client.models.list().data[0].id, messages=messages, tools=tools, max_tokens=8, stream=stream
        )
        parts = (
            [each.delta for chunk in raw.parse() for each in chunk.choices]
            if stream
            else [raw.parse().choices[0].message]
        )

    assert raw.headers["midcourse-score"] == "0.7500"
    eventually(lambda: "".join(part.content or "" for part in parts) in judged)
