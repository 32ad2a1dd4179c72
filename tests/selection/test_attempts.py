import json
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from midcourse import SetupError
from midcourse.graphs import attempts_graph
from tests.agents import LOOP, TASK, THREAD, agent, assert_valid, feedback_in, hand_built, searches
from tests.selection.fakes import Referee, SamplingModel


def answering(text, *, gate=(0.9,), **options):
    return agent([*searches(1), text], Referee(answers=gate), **options)


def statuses(result):
    return [attempt["status"] for attempt in result["selection"]["attempts"]]


def test_hopeless_attempts_are_halted_and_the_best_of_the_rest_wins(mode):
    referee = Referee()
    agents = [
        agent(LOOP, Referee()),
        answering("Fair, worth 0.5"),
        answering("False, worth 1.0", gate=[0.1]),
        hand_built([*searches(1), "Good, worth 0.8"], Referee()),
        agent(SamplingModel(turns=[ConnectionError("Dropped")]), Referee()),
        answering("False, worth 1.0", gate=[0.1], on_reject="raise"),
    ]
    result = mode.invoke(attempts_graph(agents, referee), TASK)
    selection = json.loads(json.dumps(result["selection"]))
    assert statuses(result) == ["halted", "accepted", "rejected", "accepted", "failed", "rejected"]
    assert (selection["index"], selection["verified"], len(referee.pairs)) == (3, True, 2)
    assert selection["attempts"][4] == {"status": "failed", "score": None, "error": "ConnectionError: Dropped"}
    assert (result["messages"][-1].text, len(result["messages"])) == ("Good, worth 0.8", 4)
    assert result["verification"]["status"] == "accepted"


def test_one_agent_makes_its_attempts_at_the_same_time(mode):
    model = SamplingModel(turns=[["worth 0.1", "worth 0.9", "worth 0.4"]], barrier=threading.Barrier(3))
    result = mode.invoke(attempts_graph([agent(model, Referee())] * 3, Referee()), TASK)
    assert (result["messages"][-1].text, statuses(result)) == ("worth 0.9", ["accepted"] * 3)
    assert result["selection"]["usage"]["requests"] == 3 + 3


def test_an_agent_without_a_monitor_can_take_part(mode):
    agents = [create_agent(SamplingModel(turns=[text])) for text in ("worth 0.1", "worth 0.9")]
    result = mode.invoke(attempts_graph(agents, Referee()), TASK)
    assert (result["messages"][-1].text, statuses(result)) == ("worth 0.9", ["unverified"] * 2)


def test_when_none_passes_the_result_says_so(mode):
    referee = Referee()
    agents = [agent(LOOP, Referee()), answering("Bad.", gate=[0.1]), answering("Weak.", gate=[0.3])]
    result = mode.invoke(attempts_graph(agents, referee), TASK)
    assert (result["selection"]["index"], result["selection"]["cause"], referee.pairs) == (2, "none_passed", [])
    assert result["verification"]["status"] == "rejected"
    assert_valid(result["messages"])


@pytest.mark.parametrize(("error", "raised"), [(OSError("Broken"), RuntimeError), (SetupError("Broken"), SetupError)])
def test_when_every_attempt_raises_so_does_the_graph(mode, error, raised):
    with pytest.raises(raised, match="Broken"):
        mode.invoke(attempts_graph([agent(SamplingModel(turns=[error]), Referee())] * 2, Referee()), TASK)


def test_only_the_winner_streams_and_its_feedback_does_not(mode):
    winner = agent(SamplingModel(turns=["Weak.", "Good, worth 0.8"]), Referee(answers=[0.1, 0.9]))
    graph = attempts_graph([agent(SamplingModel(turns=["Poor, worth 0.1"]), Referee()), winner], Referee())
    assert [each.text for each, _ in mode.stream(graph, TASK, stream_mode="messages")] == ["Weak.", "Good, worth 0.8"]
    assert len(feedback_in(mode.invoke(graph, TASK)["messages"])) == 1


def test_the_thread_takes_another_turn(mode):
    agents = [agent([f"First, worth {one}", f"Second, worth {1 - one}"], Referee()) for one in (0.25, 0.75)]
    graph = attempts_graph(agents, Referee(), checkpointer=InMemorySaver())
    assert mode.invoke(graph, TASK, THREAD)["selection"]["index"] == 1
    result = mode.invoke(graph, {"messages": [("user", "Again.")]}, THREAD)
    assert [each.text for each in result["messages"][1:]] == ["First, worth 0.75", "Again.", "Second, worth 0.75"]
    assert graph.get_state(THREAD).values["attempts"] == {}


def test_an_interrupted_attempt_resumes_without_repeating_the_others(mode):
    other = SamplingModel(turns=["Poor, worth 0.1"])
    asking = answering("Good, worth 0.8", others=[HumanInTheLoopMiddleware({"search": True})])
    graph = attempts_graph([agent(other, Referee()), asking], Referee(), checkpointer=InMemorySaver())
    assert mode.invoke(graph, TASK, THREAD)["__interrupt__"]
    result = mode.invoke(graph, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert (result["messages"][-1].text, other.calls) == ("Good, worth 0.8", {0: 1})


@pytest.mark.parametrize("agents", [[], answering("Done."), ["agent"]])
def test_anything_but_a_list_of_agents_is_refused(agents):
    with pytest.raises(TypeError, match=r"\[agent\] \* 4"):
        attempts_graph(agents, Referee())
