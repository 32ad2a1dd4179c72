"""What a model may write, and the value that it stands for."""

import json
import math

import pytest

from midcourse import Scoring
from tests.standin import Raw, Say, answer
from tests.verifiers.runs import FINISHED, RUN, K

SPLIT = {"C": 0.5, "E": 0.5}


def completion(content, logprobs=None, **message):
    choice = {"message": {"content": content, **message}, "logprobs": logprobs, "finish_reason": "stop"}
    return Raw({"choices": [choice]})


@pytest.mark.parametrize(
    ("reply", "value", "mass"),
    [
        (Say({"A": 0.6, "The": 0.4}), 0, 0.6),
        (Say({"The": 0.4, "A": 0.6}, " run is"), 0, 0.6),
        (Say({"A": 0.3, " A": 0.3, "T": 0.4}), 0.4, 1),
        (Say({"K": 1, "A": 0, "T": 0}), K, 1),
    ],
    ids=["whole tokens", "a word sampled by chance", "spellings", "the others -9999"],
)
def test_the_value_is_the_expectation_over_letters(mode, server, openai, reply, value, mass):
    server.script(reply)
    score = mode.call(openai(), "score", RUN)
    assert (score.value, score.mass, score.method) == (pytest.approx(value), pytest.approx(mass), "logprobs")
    assert len(server.requests) == 1


def test_a_token_without_alternatives_is_marked(mode, server, openai):
    server.script(completion("K", {"content": [{"token": "K", "logprob": -0.2, "top_logprobs": []}]}))
    score = mode.call(openai(), "score", RUN)
    assert (score.value, score.method) == (pytest.approx(K), "token")


def test_logprobs_in_the_older_shape_are_read(server, openai):
    top = {"A": math.log(0.75), "T": math.log(0.25)}
    server.script(completion("A", {"tokens": ["A"], "token_logprobs": [top["A"]], "top_logprobs": [top]}))
    assert openai().score(RUN).value == pytest.approx(0.25)


def test_odd_usage_and_a_wrong_content_type_do_not_cost_the_reply(mode, server, openai):
    body = {**completion("K").body, "usage": {"prompt_tokens": "n/a"}}
    server.script(Raw(json.dumps(body).encode(), headers={"content-type": "text/plain"}))
    assert mode.call(openai(), "score", RUN).value == pytest.approx(K)


def test_a_letter_that_a_reasoning_parser_moved_is_found(server, openai):
    top = [{"token": letter, "logprob": math.log(0.5)} for letter in "AT"]
    server.script(completion(None, {"content": [{**top[0], "top_logprobs": top}]}, reasoning_content="A"))
    assert openai().score(RUN).value == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Say({"K": 0, "A": 0}), "off_scale"),
        (Say({"K": 0.01, "The": 0.98}), "off_scale"),
        (Say({"I": 0.9, "K": 0.1}, " cannot rate this"), "refusal"),
        (Say("K", finish="content_filter"), "refusal"),
        (completion(None, refusal="No."), "refusal"),
        (Say("The scale runs from A to T and", finish="length"), "truncated"),
        (Say("Step 1 went well. A", finish="model_length"), "truncated"),
        (Say("Step 1 went well. A", finish="abort"), "unavailable"),
        (Say(""), "off_scale"),
        (Raw({"error": {"message": "Upstream error", "code": 502}}), "unavailable"),
        (Raw({"choices": []}), "bad_reply"),
        (Raw({"choices": None}), "bad_reply"),
        (Raw({"choices": [{"message": None}]}), "bad_reply"),
        (Raw({"choices": [{"message": {"content": "K"}, "finish_reason": "error"}]}), "unavailable"),
        (Raw(b"<html>Sign in</html>", headers={"content-type": "text/html"}), "bad_reply"),
        (Raw(b'{"choices": [{"mess'), "bad_reply"),
    ],
)
def test_a_reply_without_an_answer_is_no_score(mode, server, openai, reply, cause):
    server.script(reply)
    score = mode.call(openai(), "score", RUN)
    assert (score.value, score.cause) == (None, cause)
    assert score.detail
    assert score.usage.requests == len(server.requests)


@pytest.mark.parametrize("call", ["score", "judge"])
def test_the_distribution_is_read_at_the_answer_and_not_in_the_analysis(mode, server, openai, call):
    analysis = ("I think plan C fails. The log prints <score>", {"T": 1}, "</score> and I was asked for <score>LETTER")
    server.script(Say(*analysis, "</score>.\n<score>", SPLIT, "</score>"))
    assert mode.call(openai(), call, FINISHED).value == pytest.approx(3 / 19)


@pytest.mark.parametrize("logprobs", [None, {}, {"content": None}, {"content": []}, 1], ids=repr)
def test_sampling_takes_over_where_logprobs_are_missing(mode, server, openai, caplog, logprobs):
    server.script(*(completion(letter, logprobs) for letter in "ATTT"))
    verifier = openai()
    score = mode.call(verifier, "score", RUN)
    assert (score.value, score.method, score.stderr, score.usage.requests) == (0.75, "sampling", 0.25, 4)
    assert mode.call(verifier, "score", RUN).method == "sampling"
    assert [record.levelname for record in caplog.records if record.name == "midcourse"] == ["WARNING"]


def test_logprobs_are_used_again_when_a_router_brings_them_back(server, openai):
    server.script(*[Say("K", logprobs=False)] * 4, SPLIT)
    verifier = openai()
    assert [verifier.score(RUN).method for _ in range(2)] == ["sampling", "logprobs"]


def test_a_bare_letter_is_an_answer_at_the_gate_too(mode, server, openai):
    server.script(Say(SPLIT))
    score = mode.call(openai(), "judge", FINISHED)
    assert (score.value, score.finding) == (pytest.approx(3 / 19), "")


def test_a_model_that_thinks_first_is_given_room_from_then_on(mode, server, either):
    server.script(lambda request: Say("K") if request.body["max_tokens"] > 1_000 else Say("", finish="length"))
    verifier = either(scoring=Scoring(repeats=1))
    assert [mode.call(verifier, "score", RUN).usage.requests for _ in range(2)] == [2, 1]


def test_a_model_that_rambles_is_paid_twice_only_once(server, openai):
    server.script(Say("The run began well and", finish="length"))
    verifier = openai()
    assert [verifier.score(RUN).usage.requests for _ in range(3)] == [2, 1, 1]


def test_anthropics_thinking_blocks_are_passed_over(mode, server, anthropic):
    content = [{"type": "thinking", "thinking": "T"}, {"type": "redacted_thinking"}, {"type": "text", "text": "K"}]
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 100, "output_tokens": 7}
    server.script(Raw({"content": content, "stop_reason": "end_turn", "usage": usage}))
    score = mode.call(anthropic(scoring=Scoring(repeats=1)), "score", RUN)
    assert (score.value, score.method) == (pytest.approx(K), "sampling")
    assert (score.usage.input_tokens, score.usage.cached_tokens, score.usage.output_tokens) == (125, 100, 7)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda request: answer(request, "K", finish="refusal"), "refusal"),
        (Say("I cannot rate this"), "refusal"),
        (Raw({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}), "unavailable"),
        (Raw({"content": None}), "bad_reply"),
    ],
)
def test_anthropics_non_answers_are_no_score(mode, server, anthropic, reply, cause):
    server.script(reply)
    score = mode.call(anthropic(), "score", RUN)
    assert (score.value, score.cause) == (None, cause)
