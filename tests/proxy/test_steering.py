"""Retries, halts and rejections, across replicas that share nothing."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import JSONResponse

from midcourse import Budget, Gate, Policy, Trajectory
from midcourse._plans import run
from midcourse.graphs import Watch
from midcourse.monitors import Stall
from midcourse.proxy import record
from midcourse.supervisor import Supervisor
from midcourse.testing import ScriptedVerifier
from tests.proxy.clients import AnthropicAgent, OpenAIAgent
from tests.proxy.provider import Say

SAME = [("read", {"path": "a.py"})]
STALLS = Policy(monitors=[Stall(warmup=4, patience=2, window=4)])


def wander(seen):
    return Say(calls=[("read", {"path": str(len(seen.body["messages"]))})])


def decided(replies):
    return [
        (int(got.marks["step"]), got.marks["action"], got.marks["reason"]) for got in replies if "reason" in got.marks
    ]


def test_an_unmodified_client_is_nudged_then_halted_on_a_loop(provider, proxy, agent):
    provider.script, verifier = lambda seen: Say(calls=SAME), ScriptedVerifier(finding="a.py has not changed.")
    replies = agent(proxy(verifier, steer=True), proxy(verifier, steer=True)).run()

    assert decided(replies) == [(3, "retry", "repetition"), (6, "retry", "repetition"), (9, "halt", "repetition")]
    assert replies[-1].text.startswith("[midcourse] This run was stopped at step 9")
    assert (replies[-1].calls, replies[-1].marks["status"]) == ([], "halted")
    nudges = [seen.feedback for seen in provider.seen if seen.feedback]
    assert [len(each) for each in nudges] == [1, 1]
    assert "> a.py has not changed." in nudges[0][0]
    assert len(verifier.seen) == 9 + 2, "one reading for each step, and one finding for each nudge"
    assert len({got.marks["run"] for got in replies[1:]}) == 1


def test_a_nudged_reply_replaces_the_draft(provider, proxy, agent):
    other = [("read", {"path": "b.py"}), ("read", {"path": "c.py"})]
    provider.script = lambda seen: Say(calls=other if seen.feedback else SAME)
    assert [got.calls for got in agent(proxy(steer=True)).run(limit=4)] == [SAME, SAME, SAME, other]


@pytest.mark.parametrize("stream", [False, True])
def test_thinking_that_saw_feedback_stays_out_of_the_history(provider, proxy, http, stream):
    provider.script = lambda seen: Say("Next.", SAME, thinking="Hmm.")
    replies = AnthropicAgent(http, proxy(steer=True), stream=stream).run(limit=4)

    kinds = [[block["type"] for block in got.message["content"]] for got in replies]
    assert kinds == [["thinking", "text", "tool_use"]] * 3 + [["text", "tool_use"]]
    assert (replies[-1].text, replies[-1].calls) == ("Next.", SAME)


def test_a_nudge_goes_before_a_closing_system_message(provider, proxy, http):
    provider.script = lambda seen: Say(calls=SAME)
    client = AnthropicAgent(http, proxy(steer=True))
    client.run(limit=3)
    client.messages.append({"role": "system", "content": "Be brief."})
    client.ask()
    (nudged,) = (seen for seen in provider.seen if seen.feedback)
    assert [each["role"] for each in nudged.body["messages"][-3:]] == ["user", "user", "system"]


def test_feedback_that_the_upstream_refuses_is_left_out(provider, proxy, http):
    provider.script = lambda seen: JSONResponse({"error": "too long"}, 400) if seen.feedback else Say(calls=SAME)
    assert OpenAIAgent(http, proxy(steer=True)).run(limit=4)[-1].calls == SAME
    assert any(seen.feedback for seen in provider.seen)


def test_a_weak_answer_is_sent_back_and_never_seen(provider, proxy, agent):
    provider.script = lambda seen: Say("Better." if seen.feedback else "Weak.")
    (got,) = agent(proxy(ScriptedVerifier(answers=[0.2, 0.8]), steer=True)).run()

    assert (got.text, got.marks["status"], got.marks["answer-score"]) == ("Better.", "accepted", "0.8000")
    second = provider.seen[1].body
    assert second["messages"][-2] == {"role": "assistant", "content": "Weak."}
    assert second["tool_choice"] in ("none", {"type": "none"})


def test_a_rejection_says_so_and_keeps_the_best_attempt(provider, proxy, agent):
    provider.script = lambda seen: Say(f"Attempt {len(seen.feedback) + 1}.")
    (got,) = agent(proxy(ScriptedVerifier(answers=[0.1, 0.3, 0.2]), steer=True)).run()

    assert got.text.startswith("[midcourse] The answer did not pass verification.")
    assert got.text.endswith("Attempt 2.")
    assert (got.marks["status"], len(provider.seen)) == ("rejected", 3)


def test_failing_closed_rejects_an_unverified_answer(proxy, http):
    url = proxy(ScriptedVerifier(answers=[None]), steer=True, policy=Policy(gate=Gate(fail_closed=True)))
    assert OpenAIAgent(http, url).ask().marks["status"] == "rejected"


def test_an_echoing_client_gets_the_monitors_that_read_scores(provider, proxy, sdk_agent):
    provider.script = wander
    replicas = [proxy(ScriptedVerifier(steps=[0.1]), steer=True, policy=STALLS) for _ in range(2)]

    assert decided(sdk_agent(*replicas, echo=True).run()) == [
        (4, "retry", "stall"),
        (6, "retry", "stall"),
        (8, "halt", "stall"),
    ]
    assert decided(sdk_agent(*replicas).run(limit=10)) == []
    assert not any("midcourse-record" in seen.headers for seen in provider.seen)


def test_an_echoing_client_may_mend_its_work_with_tools_but_not_for_ever(provider, proxy, http):
    provider.script = lambda seen: wander(seen) if seen.feedback else Say("Weak.")
    replies = OpenAIAgent(http, proxy(ScriptedVerifier(answers=[0.1]), steer=True), echo=True).run()

    assert [(got.marks["action"], bool(got.calls)) for got in replies] == [
        ("retry", True),
        ("retry", True),
        ("reject", False),
    ]
    assert replies[-1].marks["record"] == "start"


def test_an_echoing_client_keeps_to_the_budget_until_a_new_task(provider, proxy, http):
    provider.script, verifier = wander, ScriptedVerifier()
    client = OpenAIAgent(http, proxy(verifier, policy=Policy(budget=Budget(requests=2))), echo=True)
    before = client.run(limit=5)[-1]
    assert (len(verifier.seen), before.marks["cause"]) == (2, "budget")

    client.messages.append({"role": "user", "content": "Now do something else."})
    after = client.run(limit=2)[-1]
    assert (after.marks["step"], after.marks["score"]) == ("1", "0.9000")
    assert after.marks["run"] != before.marks["run"]


def test_a_bad_record_is_refused_before_anything_is_spent(provider, proxy, http):
    provider.script = wander
    client = OpenAIAgent(http, proxy(), echo=True)
    good = json.loads(base64.urlsafe_b64decode(client.step().marks["record"]))
    edits = [{"version": 2}, {"scores": [100_001]}, {"retries": 10**9}, {"run": "a\r\nb"}, {"scores": [1] * 999}]
    for header in [
        "nonsense",
        "A" * 9_000,
        *(base64.urlsafe_b64encode(json.dumps(good | e).encode()).decode() for e in edits),
    ]:
        client.headers["midcourse-record"] = header
        with pytest.raises(client.error, match="midcourse-record header must be"):
            client.ask()
    assert len(provider.seen) == 1


@given(
    st.lists(st.tuples(st.sampled_from("aab"), st.sampled_from([0.1, 0.125, 0.9, None])), min_size=1, max_size=16),
    st.booleans(),
    st.booleans(),
)
def test_the_rebuilt_ledger_decides_as_a_kept_one_does(steps, echoes, observe_only):
    scores = [score for _, score in steps] if echoes else [0.9]
    policy = Policy(monitors=[*Policy().monitors, *STALLS.monitors])
    options = {"policy": policy, "observe_only": observe_only}
    supervisor, watch = Supervisor(ScriptedVerifier(scores), **options), Watch(ScriptedVerifier(scores), **options)
    header, decisions = "start", []
    for count in range(1, len(steps) + 1):
        trajectory = Trajectory.from_steps("task", [(action, "ok") for action, _ in steps[:count]])
        event = run(supervisor.check_step(record.resume(supervisor, trajectory, record.decode(header)), trajectory))
        header = record.encode(event.ledger, trajectory) if echoes else header
        decisions += [(count, event.decision.action)] if event.decision.action != "continue" else []
        if watch.step(trajectory).action == "halt":
            break
    assert decisions == [(each["step"], each["action"]) for each in watch.verification["decisions"]]


def test_the_record_of_a_long_run_stays_small_and_holds_no_text():
    supervisor = Supervisor(ScriptedVerifier(), policy=Policy(monitors=()))
    trajectory = Trajectory.from_steps("secret", [(f"secret {number}", "secret") for number in range(1_000)])
    ledger = run(supervisor.check_step(record.resume(supervisor, trajectory, None), trajectory)).ledger
    header = record.encode(ledger, trajectory)

    assert len(header) < 3_000
    assert b"secret" not in base64.urlsafe_b64decode(header)
    assert record.decode(header).values() == {1_000: 0.9}
