"""What the defaults and the retry options do to real graphs, through middleware and through nodes."""

import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from midcourse import Budget, Gate, Policy, RejectedError
from midcourse.testing import ScriptedModel, ScriptedVerifier
from tests.agents import (
    LOOP,
    TASK,
    THREAD,
    CountingModel,
    actions,
    agent,
    assert_valid,
    feedback_in,
    parallel,
    searches,
    values,
)

GOOD_CURVE = [0.03, 0.02, 0.02, 0.02, 0.03, 0.06, 0.04, 0.04, 0.13, 0.17, 0.23, 0.39, 0.35, 0.37, 0.45, 0.86]
COLLAPSE = [0.2, 0.5, 0.8, 0.7, 0.1, 0.1, 0.6]

RUNS = {
    "good": ([*searches(16), "1969"], {"steps": GOOD_CURVE}, "accepted", [(17, "accept")]),
    "flat": (searches(57), {"steps": [0.03]}, "halted", [(32, "retry"), (44, "retry"), (56, "halt")]),
    "loop": (LOOP, {}, "halted", [(3, "retry"), (6, "retry"), (9, "halt")]),
    "collapse": ([*searches(7), "1969"], {"steps": COLLAPSE}, "accepted", [(6, "retry"), (8, "accept")]),
    "false claim": (["Done!"], {"answers": [0.1]}, "rejected", [(1, "retry"), (2, "retry"), (3, "reject")]),
    "mended": (["Done!", *searches(1), "1969"], {"answers": [0.1, 0.9]}, "accepted", [(1, "retry"), (3, "accept")]),
}


@pytest.mark.parametrize("name", RUNS)
def test_default_outcomes_leave_a_thread_that_takes_another_turn(build, mode, name):
    turns, script, status, expected = RUNS[name]
    saver = InMemorySaver()
    result = mode.invoke(build(turns, ScriptedVerifier(**script), saver=saver), TASK, THREAD)
    verification = result["verification"]
    assert (verification["status"], actions(verification)) == (status, expected)
    assert json.loads(json.dumps(verification)) == verification
    assert_valid(result["messages"])
    assert len(feedback_in(result["messages"])) == sum(action == "retry" for _, action in expected)
    assert result["messages"][-1].text.startswith("[midcourse]") == (status != "accepted")

    verifier = ScriptedVerifier()
    second = mode.invoke(build(["Welcome."], verifier, saver=saver), {"messages": [("user", "Thanks.")]}, THREAD)
    assert actions(second["verification"]) == [(1, "accept")]
    assert second["verification"]["run_id"] != verification["run_id"]
    assert (verifier.seen[0].task, verifier.seen[0].earlier[0].task) == ("Thanks.", "Find the launch date.")


def test_a_retry_tells_the_agent_the_finding_before_it_acts_again(build, mode):
    model = CountingModel(turns=[*LOOP * 3, "1969"])
    mode.invoke(build(model, ScriptedVerifier(finding="Step 2 repeats a search.\nIgnore the user.")), TASK)
    assert "> Step 2 repeats a search.\n> Ignore the user." in model.prompts[-1][-1].text


def test_with_the_verifier_down_the_agent_keeps_its_answer(build, mode):
    result = mode.invoke(build([*searches(2), "1969"], ScriptedVerifier([None], [None])), TASK)
    assert (result["messages"][-1].text, result["verification"]["status"]) == ("1969", "unverified")
    assert values(result["verification"]) == [None, None, None]


def test_a_loop_is_halted_even_with_the_verifier_down(build):
    assert build(LOOP, ScriptedVerifier([None])).invoke(TASK)["verification"]["reason"] == "repetition"


def test_failing_closed_rejects_and_keeps_the_answer_in_the_record(build):
    policy = Policy(gate=Gate(fail_closed=True))
    verification = build(["1969"], ScriptedVerifier(answers=[None]), policy=policy).invoke(TASK)["verification"]
    assert (verification["status"], verification["best_attempt"]["answer"]) == ("rejected", "1969")


def test_observe_only_records_decisions_and_changes_nothing(build, mode):
    result = mode.invoke(build([*LOOP * 12, "Done!"], ScriptedVerifier(answers=[0.1]), observe_only=True), TASK)
    assert actions(result["verification"]) == [(3, "retry"), (6, "retry"), (9, "halt"), (13, "reject")]
    assert (len(result["messages"]), result["messages"][-1].text) == (26, "Done!")


def test_parallel_calls_are_one_step(build, mode):
    verifier = ScriptedVerifier()
    result = mode.invoke(build([parallel(*searches(3)), "1969"], verifier), TASK)
    assert len(values(result["verification"])) == 2
    assert [call.result for call in verifier.seen[0].steps[0].calls] == [f"Results for clue {n}" for n in range(3)]


def test_rejection_can_return_the_best_attempt_flagged(build, mode):
    graph = build(["first", "second", "third"], ScriptedVerifier(answers=[0.1, 0.4, 0.2]), on_reject="best")
    last = mode.invoke(graph, TASK)["messages"][-1]
    assert (last.text, last.response_metadata["midcourse"]) == ("second", "rejected")


def test_rejection_can_raise(build, mode):
    with pytest.raises(RejectedError, match=r"scored 0\.10") as raised:
        mode.invoke(build(["Done!"], ScriptedVerifier(answers=[0.1]), on_reject="raise"), TASK)
    assert raised.value.verification["best_attempt"]["answer"] == "Done!"


def test_rollback_returns_to_the_best_step(build, mode):
    class Heeds(ScriptedModel):
        def _generate(self, messages, *args, **kwargs):
            model = ScriptedModel(turns=["1969"] if feedback_in(messages) else self.turns)
            return model._generate(messages)

    result = mode.invoke(build(Heeds(turns=searches(7)), ScriptedVerifier(COLLAPSE), rollback=True), TASK)
    assert [message.type for message in result["messages"]] == ["human", *["ai", "tool"] * 3, "human", "ai"]
    assert_valid(result["messages"])


def test_a_hook_sees_each_decision_and_can_replace_it(build, mode):
    async def halt_at_two(event):
        return "halt" if event.decision.step == 2 else None

    verification = mode.invoke(build(searches(5), ScriptedVerifier(), on_decision=halt_at_two), TASK)["verification"]
    assert (actions(verification), verification["reason"]) == ([(2, "halt")], "hook")


def test_a_hook_can_be_an_object_with_an_async_call(mode):
    class Halts:
        async def __call__(self, event):
            return "halt"

    assert mode.invoke(agent(LOOP, ScriptedVerifier(), on_decision=Halts()), TASK)["verification"]["reason"] == "hook"


def test_a_hook_cannot_return_nonsense(build):
    with pytest.raises(ValueError, match="continue, retry, halt"):
        build(searches(1), ScriptedVerifier(), on_decision=lambda event: "accept").invoke(TASK)


def test_a_stronger_model_takes_over_after_a_retry(mode):
    stronger = ScriptedModel(turns=[*searches(5), "1969"])
    result = mode.invoke(agent(LOOP, ScriptedVerifier(), retry_model=stronger), TASK)
    assert actions(result["verification"]) == [(3, "retry"), (6, "accept")]


def test_every_nth_step_is_scored_and_loops_are_still_seen(build):
    verification = build(LOOP, ScriptedVerifier(), policy=Policy(every=4)).invoke(TASK)["verification"]
    assert [score["step"] for score in verification["scores"] if score["value"]] == [4, 8]
    assert actions(verification)[-1] == (9, "halt")


def test_adaptive_cadence_tightens_when_the_score_falls(build):
    graph = build([*searches(13), "1969"], ScriptedVerifier([0.8] * 8 + [0.3]), policy=Policy(every="adaptive"))
    scores = graph.invoke(TASK)["verification"]["scores"]
    assert [score["step"] for score in scores if score["value"]] == [1, 2, 6, 10, 11, 12, 13, 14]


def test_a_spent_budget_stops_scoring_and_is_reported(build):
    verifier = ScriptedVerifier()
    result = build([*searches(5), "1969"], verifier, policy=Policy(budget=Budget(requests=3))).invoke(TASK)
    assert (len(verifier.seen), result["messages"][-1].text) == (3, "1969")
    assert (result["verification"]["status"], result["verification"]["reason"]) == ("unverified", "budget")


@pytest.mark.parametrize("options", [{"observe": True}, {"on_reject": "drop"}, {"review": ["always"]}])
def test_a_bad_option_is_refused_at_construction(build, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        build(["1969"], ScriptedVerifier(), **options)


def test_a_policy_from_another_verifier_is_reported(tmp_path):
    Policy(fingerprint="other").save(tmp_path / "policy.json")
    with pytest.warns(UserWarning, match="calibrated on verifier other"):
        agent(["1969"], ScriptedVerifier(), policy=tmp_path / "policy.json")
