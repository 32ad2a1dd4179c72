import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from midcourse import Gate, Policy, Score, SetupError
from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, TASK, THREAD, CountingModel, actions, agent, assert_valid, feedback_in

NO_RETRIES = Policy(retries=0, gate=Gate(retries=0, max_spread=0.5))


def paused(build, mode, turns, verifier, review, **options):
    model = CountingModel(turns=turns)
    graph = build(model, verifier, saver=InMemorySaver(), policy=NO_RETRIES, review=[review], **options)
    question = mode.invoke(graph, TASK, THREAD)["__interrupt__"][0].value
    return question, model, lambda reply: mode.invoke(graph, Command(resume=reply), THREAD)


@pytest.mark.parametrize(("reply", "status"), [("approve", "accepted"), ("stop", "rejected")])
def test_resuming_pays_neither_the_verifier_nor_the_agent_again(build, mode, reply, status):
    verifier = ScriptedVerifier(answers=[0.1])
    question, model, resume = paused(build, mode, ["1968"], verifier, "rejection")
    assert (question["review"], question["answer"], question["score"]) == ("rejection", "1968", 0.1)
    result = resume(reply)
    assert (result["verification"]["status"], result["verification"]["reason"]) == (status, "reviewer")
    assert (result["messages"][-1].text == "1968") == (reply == "approve")
    assert (len(verifier.seen), len(model.prompts)) == (1, 1)


def test_feedback_sends_the_agent_back(build, mode):
    _, _, resume = paused(build, mode, ["1968", "1969"], ScriptedVerifier(answers=[0.1, 0.9]), "rejection")
    result = resume({"feedback": "Check the year."})
    assert feedback_in(result["messages"])[0].endswith("Check the year.")
    assert (result["messages"][-1].text, result["verification"]["status"]) == ("1969", "accepted")


def test_approving_a_halted_run_lets_it_go_on(build, mode):
    question, _, resume = paused(build, mode, [*LOOP * 9, "1969"], ScriptedVerifier(), "halt")
    assert (question["review"], question["step"]) == ("halt", 8)
    result = resume("approve")
    assert actions(result["verification"]) == [(8, "halt"), (8, "retry"), (10, "accept")]
    assert not any("[midcourse]" in message.text for message in result["messages"])
    assert_valid(result["messages"])


def test_stopping_a_halted_run_stands(build, mode):
    verifier = ScriptedVerifier()
    _, _, resume = paused(build, mode, LOOP, verifier, "halt")
    result = resume("stop")
    assert (result["verification"]["status"], len(verifier.seen)) == ("halted", 8)
    assert "stopped at step 8" in result["messages"][-1].text


def test_a_split_panel_goes_to_a_person(build, mode):
    verifier = ScriptedVerifier(answers=[Score(0.55, jurors={"a": 0.1, "b": 1.0})])
    question, _, resume = paused(build, mode, ["1969"], verifier, "split")
    assert question["review"] == "split"
    assert resume("stop")["verification"]["status"] == "rejected"


def test_a_reply_that_is_not_understood_is_asked_for_again(build, mode):
    _, _, resume = paused(build, mode, ["1968"], ScriptedVerifier(answers=[0.1]), "rejection")
    assert "not understood" in resume("yes")["__interrupt__"][0].value["error"]
    assert resume("approve")["verification"]["status"] == "accepted"


def test_a_withheld_answer_appears_only_once_approved(mode):
    question, _, resume = paused(agent, mode, ["1968"], ScriptedVerifier(answers=[0.1]), "rejection", withhold=True)
    assert question["answer"] == "1968"
    assert [message.text for message in resume("approve")["messages"]] == ["Find the launch date.", "1968"]


def test_review_without_a_checkpointer_is_a_set_up_mistake(build):
    with pytest.raises(SetupError, match="checkpointer"):
        build(["1969"], ScriptedVerifier(), review=["halt"]).invoke(TASK)
