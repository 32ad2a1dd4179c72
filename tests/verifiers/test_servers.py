"""Servers that refuse a field, overflow, fail, hang or turn us away."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from midcourse import Limits, Scoring, SetupError, Verifier
from midcourse.verifiers import guards
from tests.standin import HANG, Fail, Raw, Say, good
from tests.verifiers.runs import FINISHED, RUN, long_run

ONCE = Scoring(repeats=1)


def refusing(*rules):
    """A server with (field, test of its value, error) rules."""
    return lambda request: next(
        (error for field, is_bad, error in rules if field in request.body and is_bad(request.body[field])), good
    )


def always(_value):
    return True


def over(cap):
    return lambda value: value > cap


NO_MAX_TOKENS = ("max_tokens", always, Fail(400, "Use 'max_completion_tokens' instead.", param="max_tokens"))
CAP_OF_FIVE = ("top_logprobs", over(5), Fail(400, "Must be less than or equal to 5.", param="top_logprobs"))
QUIRKS = {
    "the limit's name and a cap of five": ([NO_MAX_TOKENS, CAP_OF_FIVE], "logprobs", {"top_logprobs": 5}),
    "neither name of the limit": (
        [NO_MAX_TOKENS, ("max_completion_tokens", always, Fail(400, "Unknown field max_completion_tokens"))],
        "logprobs",
        {"max_tokens": None, "max_completion_tokens": None},
    ),
    "a cap that is called logprobs": (
        [("top_logprobs", over(10), Fail(400, "Requested logprobs of 20, greater than max allowed: 10"))],
        "logprobs",
        {"top_logprobs": 10},
    ),
    "no effort": (
        [("reasoning_effort", always, Fail(400, "Unrecognized request argument supplied: reasoning_effort"))],
        "logprobs",
        {"reasoning_effort": None},
    ),
    "always reasoning": (
        [
            ("reasoning_effort", "none".__eq__, Fail(400, "Supported: 'low', 'high'.", param="reasoning_effort")),
            ("logprobs", always, Fail(400, "Not supported with reasoning_effort 'low'.", param="logprobs")),
        ],
        "sampling",
        {"reasoning_effort": "low", "logprobs": None, "top_logprobs": None},
    ),
    "logprobs forbidden": (
        [("logprobs", always, Fail(403, "You are not allowed to request logprobs from this model"))],
        "sampling",
        {"logprobs": None},
    ),
    "an error in a list": (
        [("logprobs", always, Raw([{"error": {"message": "Logprobs is not enabled for this model"}}], 400))],
        "sampling",
        {"logprobs": None},
    ),
    "a strict schema": (
        [("prompt_cache_key", always, Raw({"detail": [{"loc": ["body", "prompt_cache_key"]}]}, 422))],
        "logprobs",
        {"prompt_cache_key": None},
    ),
    "a router with no upstream for a field": (
        [("reasoning_effort", always, Fail(404, "No endpoints found that can handle the requested parameters."))],
        "logprobs",
        {"reasoning_effort": None},
    ),
    "refused in a 200": ([("logprobs", always, Fail(200, "No logprobs here.", code=400))], "sampling", {}),
    "refused in a 500": ([("logprobs", always, Fail(500, "Unsupported param: logprobs"))], "sampling", {}),
    "no reason given": ([("reasoning_effort", always, Fail(400, "Invalid request."))], "logprobs", {}),
    "no reason given for logprobs": ([("logprobs", always, Fail(400, "Invalid request."))], "sampling", {}),
    "no n": ([("n", always, Fail(400, "Unsupported.", param="n"))], "logprobs", {"n": None}),
}


@pytest.mark.parametrize(("rules", "method", "sent"), QUIRKS.values(), ids=QUIRKS)
def test_a_quirk_is_paid_for_once(mode, server, openai, rules, method, sent):
    server.script(refusing(*rules))
    verifier = openai(scoring=ONCE)
    first, second = (mode.call(verifier, "score", RUN) for _ in range(2))
    assert (first.method, second.method, second.usage.requests) == (method, method, 1)
    assert {field: server.requests[-1].body.get(field) for field in sent} == sent


def test_requests_in_flight_together_learn_the_same_lesson(server, openai):
    server.script(refusing(NO_MAX_TOKENS, CAP_OF_FIVE))
    verifier = openai(criteria="coding")
    assert not verifier.judge(FINISHED).failures
    assert (server.requests[-1].body["top_logprobs"], "max_completion_tokens" in server.requests[-1].body) == (5, True)


@pytest.mark.parametrize(
    ("message", "sent"),
    [
        ('"thinking.type.disabled" is not supported. Use "between_tools".', {"thinking": {"type": "between_tools"}}),
        ("thinking cannot be disabled for this model", {"thinking": None, "output_config": {"effort": "low"}}),
    ],
)
def test_anthropics_thinking_is_turned_as_low_as_it_goes(mode, server, anthropic, message, sent):
    server.script(refusing(("thinking", {"type": "disabled"}.__eq__, Fail(400, message))))
    verifier = anthropic(scoring=ONCE)
    assert [mode.call(verifier, "score", RUN).usage.requests for _ in range(2)] == [2, 1]
    assert {field: server.requests[-1].body.get(field) for field in sent} == sent


def test_a_limit_too_small_to_finish_is_raised(server, openai):
    too_small = Fail(400, "Could not finish the message because max_tokens or model output limit was reached.")
    server.script(refusing(("max_tokens", lambda limit: limit < 1_000, too_small)))
    assert openai().score(RUN).value > 0.9


OVERFLOWS = {
    "openai": Fail(400, "Your input is over the limit.", code="context_length_exceeded"),
    "openai, in words": Fail(400, "Input tokens exceed the configured limit of 272000 tokens."),
    "anthropic": Fail(400, "prompt is too long: 201000 tokens > 200000 maximum"),
    "llama.cpp": Fail(400, "Request refused.", type="exceed_context_size_error"),
    "vllm": Raw({"object": "error", "message": "max_tokens is too large: the maximum context length is 4096"}, 400),
    "gemini": Fail(400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."),
    "openrouter": Fail(400, "Provider returned error", metadata={"raw": "Input exceeds the context window"}),
    "in a 200": Fail(200, "This endpoint's maximum context length is 8192 tokens."),
    "a gateway": Raw(b"<h1>413</h1>", 413, {"content-type": "text/html"}),
}


@pytest.mark.parametrize("overflow", OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_shrinks_the_window_for_good(mode, server, openai, overflow):
    server.script(lambda request: overflow if len(request.prompt) > 6_000 else good)
    verifier = openai()
    assert mode.call(verifier, "score", long_run(30)).value > 0.9
    later = mode.call(verifier, "judge", long_run(40))
    assert (later.value > 0.9, later.usage.requests) == (True, 1)
    assert "Make the tests pass." in server.requests[-1].prompt
    assert "[step 40]" in server.requests[-1].prompt


@pytest.mark.parametrize("overflow", [OVERFLOWS["anthropic"], Say("", finish="model_context_window_exceeded")])
def test_anthropics_overflows_are_survived(mode, server, anthropic, overflow):
    server.script(lambda request: overflow if len(request.prompt) > 6_000 else good)
    assert mode.call(anthropic(), "score", long_run(30)).value > 0.9


def test_an_overflow_that_no_window_mends_does_not_narrow_later_prompts(server, openai):
    server.script(OVERFLOWS["openai"])
    verifier = openai()
    assert verifier.score(long_run(10)).cause == "overflow"
    server.script()
    verifier.score(long_run(10))
    assert server.requests[-1].prompt == server.requests[0].prompt


@pytest.mark.parametrize(("status", "cause"), [(429, "rate_limited"), (500, "unavailable"), (529, "unavailable")])
def test_the_sdk_retries_and_then_there_is_no_score(mode, server, either, status, cause):
    server.script(Fail(status), Fail(status), good, Fail(status))
    verifier = either(scoring=ONCE)
    assert mode.call(verifier, "score", RUN).value > 0.9
    assert (mode.call(verifier, "score", RUN).cause, len(server.requests)) == (cause, 6)


@pytest.mark.parametrize("reply", [HANG, Fail(429, retry_after=50)], ids=["no answer", "a long Retry-After"])
def test_nothing_outlasts_the_deadline(mode, server, either, reply):
    server.script(reply)
    assert mode.call(either(timeout=0.2), "score", RUN).cause == "timeout"


def test_a_thread_that_was_given_up_on_sends_no_retries(server, either):
    verifier = either(timeout=0.3, scoring=ONCE)
    verifier.score(RUN)
    server.script(Fail(500, retry_after=0.5))
    before = set(threading.enumerate())
    assert verifier.score(RUN).cause == "timeout"
    sent = len(server.requests)
    for thread in set(threading.enumerate()) - before:
        thread.join(0.5)
    assert len(server.requests) == sent


def test_a_refused_connection_is_no_score(mode):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        verifier = Verifier("openai:m", base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        score = mode.call(verifier, "score", RUN)
    assert (score.value, score.cause) == (None, "unavailable")


def test_a_lasting_outage_is_not_paid_for_at_every_step(mode, server, openai, monkeypatch):
    clock = SimpleNamespace(ahead=0, monotonic=lambda: time.monotonic() + clock.ahead)
    monkeypatch.setattr(guards, "time", clock)
    monkeypatch.setattr(guards, "_SHORTEST_PAUSE", 30)
    server.script(HANG)
    verifier = openai(timeout=0.1)
    causes = [mode.call(verifier, "score", RUN).cause for _ in range(10)]
    assert causes == ["timeout"] * 3 + ["unavailable"] * 7
    server.script()
    verifier._inner._timeout, clock.ahead = 30, 61
    assert all(mode.call(verifier, "score", RUN).value > 0.9 for _ in range(2))


@pytest.mark.parametrize(
    "error",
    [
        Fail(401, "Incorrect credentials."),
        Fail(403, "Your project may not use this."),
        Fail(404, "model: claude-nine"),
        Fail(400, "Model Not Exist"),
        Fail(400, "API key not valid."),
        Fail(400, "Not one of ours.", param="model"),
        Fail(200, "No credentials found.", code=401),
        Fail(429, "You exceeded your quota.", code="insufficient_quota"),
    ],
    ids=lambda error: error.body["error"]["message"],
)
def test_being_turned_away_at_first_use_says_what_to_fix(mode, server, either, error):
    server.script(error)
    with pytest.raises(SetupError, match=r"(?s)Cannot use .*:model.*_API_KEY") as raised:
        mode.call(either(), "score", RUN)
    assert error.body["error"]["message"] in str(raised.value)


def test_a_refused_extra_body_is_a_set_up_error(server, openai):
    server.script(Fail(400, "Unrecognized request argument supplied: thinking"))
    with pytest.raises(SetupError, match="'thinking' in extra_body"):
        openai(extra_body={"thinking": False}).score(RUN)


def test_a_set_up_error_never_turns_into_silent_gaps_or_shows_the_key(server, either):
    server.script(Fail(401, "Bad key: sk-0123456789"))
    verifier = either(api_key="sk-0123456789")
    for _ in range(5):
        with pytest.raises(SetupError, match=r"Bad key: \[key\]"):
            verifier.score(RUN)


def test_being_turned_away_later_does_not_crash_a_run(mode, server, either):
    server.script(good, Fail(401))
    verifier = either(scoring=ONCE)
    assert [mode.call(verifier, "score", RUN).cause for _ in range(2)] == [None, "denied"]


def test_a_missing_key_is_a_set_up_error(mode):
    verifier = Verifier("openai:gpt-6-luna")
    with pytest.raises(SetupError, match=r"(?s)no API key.*OPENAI_API_KEY"):
        mode.call(verifier, "score", RUN)


def test_a_missing_anthropic_key_is_a_set_up_error(mode, server, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("midcourse.verifiers.backends.anthropic.PLACEHOLDER_KEY", None)
    with pytest.raises(SetupError, match=r"(?s)no API key.*ANTHROPIC_API_KEY"):
        mode.call(Verifier("anthropic:model", base_url=server.root), "score", RUN)


def test_the_key_is_the_argument_or_the_environments_or_a_placeholder(server, either, monkeypatch):
    either(scoring=ONCE).score(RUN)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "from-environment\n")
    either(scoring=ONCE).score(RUN)
    either(scoring=ONCE, api_key="given").score(RUN)
    sent = [request.headers["authorization"] for request in server.requests]
    assert sent == ["Bearer no-key", "Bearer from-environment", "Bearer given"]


def test_one_limit_holds_over_threads_and_event_loops(server, openai):
    inside, pairs, seen = set(), threading.Barrier(2), []

    def count(request):
        inside.add(id(request))
        pairs.wait(10)
        time.sleep(0.02)
        seen.append(len(inside))
        inside.remove(id(request))
        return good

    async def three():
        return await asyncio.gather(*(verifier.ascore(RUN) for _ in range(3)))

    server.script(count)
    verifier = openai(limits=Limits(concurrency=2))
    with ThreadPoolExecutor(6) as pool:
        loops = [pool.submit(asyncio.run, three()) for _ in range(2)]
        scores = [*pool.map(verifier.score, [RUN] * 4), *(score for loop in loops for score in loop.result())]
    assert [score.cause for score in scores] == [None] * 10
    assert max(seen) == 2


def test_a_cancelled_request_and_a_cancelled_waiter_free_their_slots(server, openai):
    async def cancel_two_then_score():
        tasks = [asyncio.ensure_future(verifier.ascore(RUN)) for _ in range(2)]
        await asyncio.to_thread(arrived.wait, 10)
        for task in tasks:
            task.cancel()
        return await verifier.ascore(RUN)

    arrived = threading.Event()
    server.script(lambda _: arrived.set() or HANG, good)
    verifier = openai(limits=Limits(concurrency=1), timeout=10)
    assert asyncio.run(cancel_two_then_score()).value > 0.9


def test_async_scoring_never_blocks_the_loop_and_outlives_it(server, either):
    from blockbuster import blockbuster_ctx

    verifier = either()
    with blockbuster_ctx():
        scores = [asyncio.run(verifier.ajudge(FINISHED)) for _ in range(3)]
    assert [(score.cause, score.failures) for score in scores] == [(None, {})] * 3
