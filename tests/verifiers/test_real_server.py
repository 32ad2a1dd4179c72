"""Against a real llama.cpp server. Its model is tiny, so these test the protocol and say nothing about accuracy."""

import pytest

from midcourse import Scoring, Verifier
from tests.verifiers.runs import FINISHED, RUN

GREEDY = {"top_k": 1}


@pytest.fixture
def real(model_server):
    return lambda **options: Verifier("openai:model", base_url=model_server, timeout=300, **options)


def test_a_reading_is_one_request_read_from_logprobs(mode, real):
    score = mode.call(real(extra_body=GREEDY), "score", RUN)
    assert (score.method, score.usage.requests) == ("logprobs", 1), score
    assert 0 < score.value < 1
    assert score.mass > 0.3
    assert score.usage.input_tokens > 100


def test_sampling_reads_the_written_letter(real):
    score = real(extra_body=GREEDY, scoring=Scoring(method="sampling", repeats=2)).score(RUN)
    assert (score.method, score.stderr, score.mass) == ("sampling", 0, None), score


def test_a_verdict_is_a_value_or_a_named_cause(real):
    verdict = real(extra_body={**GREEDY, "max_tokens": 24}).judge(FINISHED)
    assert verdict.cause in (None, "truncated", "off_scale"), verdict
    assert verdict.usage.output_tokens > 0
