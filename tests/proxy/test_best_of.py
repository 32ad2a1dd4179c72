import itertools

import pytest
from starlette.responses import JSONResponse

from midcourse import SetupError
from midcourse.testing import ScriptedVerifier
from tests.proxy.clients import OpenAIAgent
from tests.proxy.provider import Say


def in_turn(*turns):
    turns = itertools.cycle(turns)
    return lambda seen: next(turns)


class LikesGood(ScriptedVerifier):
    def _assess(self, trajectory, question):
        value = 0.9 if "good" in str(trajectory.steps[-1]) else 0.2
        return ScriptedVerifier([value], [value])._assess(trajectory, question)


def test_the_best_step_and_the_best_answer_are_returned(provider, proxy, agent):
    client = agent(proxy(LikesGood(), best_of=3))
    provider.script = in_turn(*(Say(calls=[("read", {"path": path})]) for path in ("bad", "good", "worse")))
    step = client.step()
    provider.script = in_turn(Say("bad"), Say("worse"), Say("good"))
    answer = client.step()

    assert (step.calls, step.marks["selection"]) == ([("read", {"path": "good"})], "picked")
    assert (answer.text, answer.marks["status"], len(provider.seen)) == ("good", "accepted", 6)


def test_a_sample_that_failed_is_left_out(provider, proxy, http):
    provider.script = in_turn(JSONResponse({}, 500), JSONResponse({}, 429), Say("good"))
    got = OpenAIAgent(http, proxy(LikesGood(), best_of=3)).ask()
    assert (got.text, got.marks["selection"], got.marks["status"]) == ("good", "no_choice", "accepted")


class Misconfigured(ScriptedVerifier):
    def _assess(self, trajectory, question):
        raise SetupError("bad key")


@pytest.mark.parametrize(("verifier", "cause"), [(ScriptedVerifier([None]), "unavailable"), (Misconfigured(), "setup")])
def test_without_a_verifier_the_client_gets_some_sample_marked_unverified(provider, proxy, http, verifier, cause):
    provider.script = in_turn(Say(calls=[("read", {"path": "a"})]), Say(calls=[("read", {"path": "b"})]))
    got = OpenAIAgent(http, proxy(verifier, best_of=2)).ask()
    assert (len(got.calls), got.marks["status"], got.marks["selection"]) == (1, "unverified", cause)
