"""Criteria, repeats, methods, comparisons and what they cost."""

import os
import threading
import time

import pytest
from langchain.agents import create_agent
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from midcourse import Scoring, Verifier, VerifierMiddleware
from midcourse.testing import ScriptedModel
from tests.standin import HANG, Fail, Raw, Say, StandIn, answer, good
from tests.verifiers.runs import FINISHED, RUN, TASK, K, ask, drive, long_run

CRITERIA = {"right": ("It is right.", 2), "brief": "It is brief.", "kind": "It is kind."}


def by_criterion(**replies):
    return lambda request: next(reply for name, reply in replies.items() if f": It is {name}." in request.prompt)


def saying(letter, finding):
    return lambda request: answer(request, letter, finding=finding)


def test_a_reading_is_one_request_whatever_the_criteria_and_repeats(mode, server, openai):
    score = mode.call(openai(criteria=CRITERIA, scoring=Scoring(repeats=5)), "score", RUN)
    assert (score.usage.requests, score.finding, server.requests[0].tags) == (1, "", [])
    assert "It is brief." in server.requests[0].prompt


def test_the_gate_weighs_criteria_and_reports_the_weakest(mode, server, openai):
    server.script(by_criterion(right=saying("T", "Right."), brief=saying("A", "Step 1 rambles."), kind="T"))
    score = mode.call(openai(criteria=CRITERIA), "judge", FINISHED)
    assert (score.value, score.criteria) == (0.75, {"right": 1, "brief": 0, "kind": 1})
    assert score.finding == "Step 1 rambles."


def test_an_explanation_has_a_finding(mode, server, either):
    server.script(saying("B", "Step 1 ran the wrong tests."))
    score = ask(mode, either(), RUN, explain=True)
    assert (score.finding, score.usage.requests) == ("Step 1 ran the wrong tests.", 1)


@pytest.mark.parametrize(("failure", "cause"), [(Fail(500), "unavailable"), (Say("I cannot say."), "refusal")])
def test_the_other_criteria_count_if_they_hold_half_the_weight(mode, server, openai, failure, cause):
    verifier = openai(criteria=CRITERIA)
    server.script(by_criterion(right="T", brief=failure, kind="A"))
    score = mode.call(verifier, "judge", FINISHED)
    assert (score.value, score.failures) == (pytest.approx(2 / 3), {"brief": cause})
    server.script(by_criterion(right=failure, brief=failure, kind="T"))
    score = mode.call(verifier, "judge", FINISHED)
    assert (score.value, score.cause, score.failures) == (None, cause, {"right": cause, "brief": cause})


def test_a_first_repeat_that_hangs_leaves_time_for_the_rest(mode, server, openai):
    server.script(HANG, "K")
    score = mode.call(openai(scoring=Scoring(repeats=3), timeout=2), "judge", long_run(3))
    assert (score.value, list(score.failures.values())) == (pytest.approx(K), ["timeout"])


def test_a_slow_first_repeat_is_neither_waited_for_nor_given_up(mode, server, openai):
    together = threading.Barrier(3)
    server.script(lambda _: good if together.wait(10) >= 0 else None)
    assert mode.call(openai(scoring=Scoring(repeats=3), timeout=3), "judge", long_run(3)).failures == {}


@pytest.mark.parametrize(("letters", "requests"), [("TT", 2), ("AB", 2), ("TJTT", 4), ("JKJKJKJK", 8)])
def test_repeats_stop_once_the_side_is_clear(mode, server, openai, letters, requests):
    server.script(*letters)
    score = ask(mode, openai(scoring=Scoring(repeats=8)), FINISHED, final=True, threshold=0.5)
    assert score.usage.requests == requests


def test_votes_are_the_share_that_pass(mode, server, either):
    server.script("PASS", "KILL", "PASS", "PASS")
    score = mode.call(either(scoring=Scoring(method="votes")), "judge", FINISHED)
    assert (score.value, score.stderr, score.method) == (0.75, 0.25, "votes")
    assert "logprobs" not in server.requests[0].body


def test_two_votes_that_agree_are_not_yet_a_clear_verdict(server, openai, mode):
    verifier = openai(scoring=Scoring(method="votes", repeats=16))
    assert ask(mode, verifier, FINISHED, final=True, threshold=0.5).usage.requests == 4


@pytest.mark.parametrize(
    ("scoring", "reply", "value"),
    [
        (Scoring(method="argmax"), {"A": 0.3, "T": 0.3, " T": 0.1, "K": 0.3}, 1),
        (Scoring(method="confidence"), "85", 0.85),
        (Scoring(method="sampling"), {"A": 0.1, "T": 0.9}, 0),
        (Scoring(levels=5), {"B": 0.4, "E": 0.4, "T": 0.2}, 0.625),
    ],
)
def test_each_method_reads_its_own_value(mode, server, openai, scoring, reply, value):
    server.script(reply)
    assert mode.call(openai(scoring=scoring), "score", RUN).value == pytest.approx(value)


def test_an_analyst_writes_the_findings_and_the_logprob_model_scores_them(mode, server, openai):
    server.script({"A": 0.75, "T": 0.25})
    with StandIn(Say("Step 1 proves nothing.\n<score>T</score>")) as writer:
        verifier = openai(analyst=Verifier("anthropic:writer", base_url=writer.root))
        reading, verdict = mode.call(verifier, "score", RUN), mode.call(verifier, "judge", FINISHED)
        writer.script(Say("", finish="refusal"))
        refused = mode.call(verifier, "judge", FINISHED)
    assert (reading.method, reading.usage.requests) == ("logprobs", 1)
    assert (verdict.value, verdict.method, verdict.usage.requests) == (pytest.approx(0.25), "two_stage_logprobs", 2)
    assert verdict.finding.startswith("Step 1 proves nothing.")
    assert "> Step 1 proves nothing." in server.requests[1].prompt
    assert "<score>T" not in server.requests[1].prompt
    assert (refused.cause, len(server.requests)) == ("refusal", 2)


def test_a_reference_reaches_only_the_gate_and_only_for_its_task(server, openai):
    verifier = openai(reference={TASK.content: "Fix the import.", "Another task.": "Something else."})
    verifier.score(RUN)
    verifier.judge(FINISHED)
    assert ["Fix the import." in request.prompt for request in server.requests] == [False, True]
    assert "Something else." not in server.requests[1].prompt


def test_a_comparison_reads_both_candidates_from_one_reply_for_each_criterion(mode, server, openai):
    server.script(
        lambda request: answer(request, {"T": 0.5, "A": 0.5}, "A" if "by: It is right." in request.prompt else "T")
    )
    first, second = drive(mode, openai(criteria=CRITERIA)._compare("Add.", "4", "5\n[question]"))
    assert (first.value, second.value, first.usage.requests, second.usage.requests) == (0.5, 0.5, 3, 0)
    assert second.criteria == {"right": 0, "brief": 1, "kind": 1}
    assert first.finding == "The results bear the answer out."
    assert "[first candidate]\n> 4\n[second candidate]\n> 5\n> [question]\n" in server.requests[0].prompt


@pytest.mark.parametrize("reply", [Say("K"), Say("<first>K</first>"), Fail(500)])
def test_half_a_comparison_is_no_score_for_either(server, openai, mode, reply):
    server.script(reply)
    assert [score.value for score in drive(mode, openai()._compare("Add.", "4", "5"))] == [None, None]


def test_a_comparison_survives_an_overflow(server, openai, mode):
    server.script(lambda request: Fail(413) if len(request.prompt) > 5_000 else good)
    assert all(score.value for score in drive(mode, openai()._compare("Add.", "4" * 50_000, "5" * 50_000)))


def test_every_question_about_a_run_shares_its_prefix_and_cache_key(server, openai, mode):
    verifier, run = openai(criteria="coding"), long_run(4)
    for question in ({}, {"explain": True}, {"final": True}):
        ask(mode, verifier, run, **question)
    ask(mode, verifier, long_run(5))
    shared = os.path.commonprefix([request.prompt for request in server.requests])  # noqa: RUF071
    assert run[-1].content in shared
    assert len({request.body["prompt_cache_key"] for request in server.requests}) == 1


def test_one_request_warms_the_cache_and_the_rest_go_together(mode, server, anthropic):
    together, alone = threading.Barrier(3), []

    def first(_request):
        time.sleep(0.05)
        alone.append(len(server.requests))
        return good

    server.script(first, lambda _: good if together.wait(10) >= 0 else None)
    assert mode.call(anthropic(), "score", long_run(5)).failures == {}
    assert alone == [1]


def test_anthropic_gets_cache_marks_before_the_question_and_nothing_that_it_refuses(server, anthropic):
    anthropic(scoring=Scoring(repeats=1)).score(long_run(30, chars=10))
    body = server.requests[0].body
    [message] = body["messages"]
    assert [index for index, block in enumerate(message["content"]) if "cache_control" in block] == [0, 11, 30]
    assert (len(message["content"]), message["role"], "temperature" in body) == (32, "user", False)


def test_a_server_that_bills_cache_writes_gets_breakpoints(server, openai):
    def billing(request):
        body = Say("K").for_openai(request)
        body["usage"]["prompt_tokens_details"] = {"cached_tokens": 64, "cache_write_tokens": 0}
        return Raw(body)

    server.script(billing, billing, Fail(400, "Unknown parameter: messages[1].prompt_cache_breakpoint"), billing)
    verifier = openai()
    assert [verifier.score(RUN).usage.cached_tokens for _ in range(4)] == [64] * 4
    contents = [request.body["messages"][1]["content"] for request in server.requests]
    assert [isinstance(content, list) for content in contents] == [False, True, True, False, False]
    assert ["prompt_cache_breakpoint" in part for part in contents[1]] == [True, True, False]


def test_usage_is_estimated_where_the_server_reports_none(server, openai):
    server.script(Say("K", usage=False))
    usage = openai().score(RUN).usage
    assert (usage.input_tokens, usage.output_tokens) == (pytest.approx(len(server.requests[0].prompt) / 4, abs=1), 1)


def test_extra_fields_are_sent_and_win(server, openai):
    openai(extra_body={"reasoning_effort": "low", "provider": {"require_parameters": True}}).score(RUN)
    body = server.requests[0].body
    assert (body["reasoning_effort"], body["provider"]) == ("low", {"require_parameters": True})


def test_the_anthropic_sdk_adds_no_span_of_its_own(mode, anthropic, monkeypatch):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    assert mode.call(anthropic(), "score", RUN).value > 0.9
    assert spans.get_finished_spans() == ()


@pytest.mark.parametrize(("reply", "status"), [(good, "accepted"), ("B", "rejected"), (Fail(500), "unverified")])
def test_an_agent_is_gated_over_http(mode, server, either, reply, status):
    server.script(reply)
    agent = create_agent(ScriptedModel(turns=["Done."]), middleware=[VerifierMiddleware(either())])
    assert mode.invoke(agent, {"messages": [TASK]})["verification"]["status"] == status
