import pytest
from hypothesis import given
from hypothesis import strategies as st

from midcourse import Verifier
from midcourse.rewards import VerifierReward, step_rewards
from midcourse.testing import ScriptedVerifier
from tests.agents import TASK, agent, searches

CORRECT = Verifier(lambda run: None if run.answer == "?" else run.answer == {"1+1": "2", "2+2": "4"}[run.task])
PROMPTS, COMPLETIONS = ["1+1", "1+1", "2+2", "2+2", "2+2"], ["2", "", "2", "4", "?"]


@pytest.mark.parametrize("conversational", [False, True])
def test_a_reward_for_each_completion_and_none_for_a_failure(conversational):
    def column(texts, role):
        return [[{"role": role, "content": text}] for text in texts] if conversational else texts

    rewards = VerifierReward(CORRECT)(
        prompts=column(PROMPTS, "user"),
        completions=column(COMPLETIONS, "assistant"),
        completion_ids=[[1]] * 5,
        trainer_state=None,
    )
    assert rewards == [1, 0, 0, 1, None]


def test_copies_are_judged_once():
    verifier = ScriptedVerifier()
    assert VerifierReward(verifier)(["a", "a", "b"], ["x", "x", "x"]) == [0.9] * 3
    assert sorted(run.task for run in verifier.seen) == ["a", "b"]


def test_a_completion_with_tool_calls_is_judged_whole():
    verifier = ScriptedVerifier()
    completion = [
        {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}]},
        {"role": "tool", "name": "add", "content": "2"},
        {"role": "assistant", "content": "It is 2."},
    ]
    VerifierReward(verifier)([[{"role": "user", "content": "1+1"}]], [completion])
    [run] = verifier.seen
    assert (list(run.steps[0].calls), run.answer) == ([("add", {"a": 1}, "2")], "It is 2.")


def test_step_rewards_are_the_changes_in_score():
    assert step_rewards([0.1, None, 0.5, 0.3]) == pytest.approx([0.1, 0, 0.4, -0.2])


def test_step_rewards_from_a_record():
    record = agent([*searches(2), "Done."], ScriptedVerifier([0.2, 0.5], [0.9])).invoke(TASK)["verification"]
    assert step_rewards(record) == pytest.approx([0.2, 0.3, 0.4])


@given(st.lists(st.none() | st.floats(0, 1), max_size=20), st.floats(0, 1), st.floats(0.1, 1))
def test_the_discounted_sum_does_not_depend_on_the_path(path, last, discount):
    rewards = step_rewards([*path, last], discount=discount)
    total = sum(discount**step * reward for step, reward in enumerate(rewards))
    assert total == pytest.approx(discount ** len(rewards) * last, abs=1e-9)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="2 prompts, but 1 completions"):
        VerifierReward(CORRECT)(["a", "b"], ["x"])
    with pytest.raises(ValueError, match="step 2"):
        step_rewards([0.1, float("nan")])
    with pytest.raises(ValueError, match="discount"):
        step_rewards([0.1], discount=0)
