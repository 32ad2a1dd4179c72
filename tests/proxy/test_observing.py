"""By default the proxy scores, and changes nothing."""

import threading

import pytest
from starlette.responses import JSONResponse, Response

from midcourse import Score, SetupError
from midcourse.testing import ScriptedVerifier
from midcourse.trajectory import ToolCall
from tests.proxy.clients import AnthropicAgent, OpenAIAgent
from tests.proxy.provider import Say, eventually

CALLS = [("read", {"path": "é.py"}), ("read", {"path": "b.py"})]
CHAT = {"model": "agent", "messages": [{"role": "user", "content": "Hi"}]}


def read_then_answer(seen):
    return Say("All done, 完了.") if b'"ok"' in seen.content else Say("Looking.", CALLS)


def test_a_run_with_tools_is_scored_and_reaches_the_client_whole(provider, proxy, agent):
    provider.script, verifier = read_then_answer, ScriptedVerifier(steps=[0.25], answers=[0.75])
    client = agent(proxy(verifier))
    first, last = client.run()

    assert (first.text, first.calls, last.text) == ("Looking.", CALLS, "All done, 完了.")
    assert (last.marks["score"], last.marks["status"]) == ("0.2500", "running" if client.stream else "accepted")
    assert last.marks.get("answer-score") == (None if client.stream else "0.7500")
    eventually(lambda: len(verifier.seen) == 2)
    judged = verifier.seen[-1]
    assert (judged.task, judged.instructions, judged.answer) == ("Fix the bug.", "Be careful.", "All done, 完了.")
    assert judged.steps[0].calls == [ToolCall(*call, "ok") for call in CALLS]


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages"])
@pytest.mark.parametrize("stream", [b"true", b"false"])
def test_both_bodies_pass_byte_for_byte(provider, proxy, http, path, stream):
    content = b'{ "model":"m", "new": 1.50,\n"stream":%s,"messages":[{"role":"user","content":"\\ud83d"}]}' % stream
    direct = http.post(provider.url + path, content=content)
    proxied = http.post(proxy() + path, content=content, params={"beta": "true"}, headers={"anthropic-beta": "x"})

    assert proxied.content == direct.content
    assert provider.seen[-1].content == content
    assert provider.seen[-1].url == f"{provider.url}{path}?beta=true"
    assert provider.seen[-1].headers["anthropic-beta"] == "x"


def test_a_stream_is_not_held_back(provider, proxy, sdk_agent):
    rest = threading.Event()
    provider.script = lambda seen: Say("Two halves", pause=rest)
    client = sdk_agent(proxy(), stream=True)
    raw = client.open(client.clients[0])
    events = iter(raw.parse())

    assert any("Two h" in event.to_json() for event in events)
    assert (raw.headers["midcourse-status"], raw.headers["midcourse-cause"]) == ("unverified", "streamed")
    rest.set()
    assert list(events)


def test_decisions_are_reported_and_not_applied(provider, proxy, sdk_agent):
    provider.script = lambda seen: Say(calls=CALLS) if len(provider.seen) < 13 else Say("Gave up.")
    replies = sdk_agent(proxy(ScriptedVerifier(answers=[0.1]))).run()

    decided = [(int(got.marks["step"]), got.marks["action"]) for got in replies if "reason" in got.marks]
    assert decided == [(3, "retry"), (6, "retry"), (9, "halt"), (13, "reject")]
    assert (replies[-1].text, replies[-1].marks["status"]) == ("Gave up.", "rejected")
    assert len(provider.seen) == 13
    assert not any(seen.feedback for seen in provider.seen)


@pytest.mark.parametrize("options", [{}, {"steer": True, "best_of": 2}], ids=["observing", "steering"])
def test_upstream_errors_pass_unchanged_and_are_logged(provider, proxy, agent, options, caplog):
    content = b'{"error": {"message": "Slow down.",  "type": "rate_limit_error"}}'
    provider.script = lambda seen: Response(content, 429, {"retry-after": "7"}, "application/json")
    client = agent(proxy(**options))
    with pytest.raises(client.error) as caught:
        client.ask()

    response = caught.value.response
    assert (response.status_code, response.content, response.headers["retry-after"]) == (429, content, "7")
    assert not any(name.startswith("midcourse") for name in response.headers)
    assert "with 429." in caplog.text
    assert "Slow down" not in caplog.text


@pytest.mark.parametrize("steer", [False, True])
def test_a_stream_that_breaks_off_is_an_error_and_no_answer(provider, proxy, sdk_agent, steer):
    provider.script, verifier = lambda seen: Say("Half an answer", breaks=True), ScriptedVerifier()
    client = sdk_agent(proxy(verifier, steer=steer), stream=True)
    with pytest.raises(client.error, match="connection to the upstream failed"):
        client.ask()
    assert not verifier.seen


class Failing(ScriptedVerifier):
    def __init__(self, error):
        self.error = error

    def _assess(self, trajectory, question):
        raise self.error


@pytest.mark.parametrize(("error", "cause"), [(RuntimeError("boom"), "error"), (SetupError("bad key"), "setup")])
def test_a_failed_verifier_leaves_the_reply_unverified(provider, proxy, agent, error, cause):
    provider.script = read_then_answer
    last = agent(proxy(Failing(error), steer=cause == "setup")).run()[-1]

    assert (last.text, last.marks["status"], last.marks["cause"]) == ("All done, 完了.", "unverified", cause)
    assert not {"score", "answer-score"} & last.marks.keys()


def test_headers_are_escaped(proxy, http):
    verifier = ScriptedVerifier(answers=[Score(None, cause="é\r\nset-cookie: x")])
    response = http.post(f"{proxy(verifier)}/v1/chat/completions", json=CHAT)
    assert response.headers["midcourse-cause"] == "%C3%A9%0D%0Aset-cookie%3A%20x"


def test_what_cannot_be_read_is_passed_on_unverified(provider, proxy, http):
    provider.script = lambda seen: JSONResponse({"choices": None})
    url = f"{proxy(steer=True)}/v1/chat/completions"
    for body in (CHAT, {"messages": [{"role": "oracle", "content": "?"}]}, {"messages": None}, {}):
        response = http.post(url, json=body)
        assert response.json() == {"choices": None}
        assert (response.headers["midcourse-status"], response.headers["midcourse-cause"]) == (
            "unverified",
            "unreadable",
        )


def test_a_reminder_beside_tool_results_is_not_a_new_task(provider, proxy, http):
    provider.script, verifier = read_then_answer, ScriptedVerifier()
    client = AnthropicAgent(http, proxy(verifier))
    client.step()
    client.messages[-1]["content"].append({"type": "text", "text": "Mind your to-do list."})
    client.step()
    assert (verifier.seen[0].task, verifier.seen[0].steps[0].note) == ("Fix the bug.", "Mind your to-do list.")


def test_a_paused_turn_is_not_an_answer(provider, proxy, http):
    provider.script = lambda seen: JSONResponse(
        {"content": [{"type": "text", "text": "…"}], "stop_reason": "pause_turn"}
    )
    assert http.post(f"{proxy()}/v1/messages", json=CHAT).headers["midcourse-status"] == "running"


def test_models_and_token_counts_are_passed_on(provider, proxy, http):
    provider.script = lambda seen: JSONResponse({"data": [{"id": "agent"}], "input_tokens": 7})
    url = proxy()
    assert [model.id for model in OpenAIAgent(http, url).clients[0].models.list()] == ["agent"]
    assert AnthropicAgent(http, url).clients[0].messages.count_tokens(**CHAT).input_tokens == 7
