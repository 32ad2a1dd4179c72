import threading

import pytest
from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse
from langchain.agents.structured_output import ToolStrategy
from langgraph.types import Command
from pydantic import BaseModel

from midcourse import BestOf, Budget, Policy
from midcourse.monitors import Alarm
from tests.agents import LOOP, TASK, actions, agent, assert_valid
from tests.selection.fakes import Referee, SamplingModel

CALLS = [("search", {"query": f"worth {value}"}) for value in (0.2, 0.9, 0.4)]
ANSWERS = ["Poor, worth 0.1", "Fair, worth 0.5", "Good, worth 0.8"]
ALARM = Alarm("test", "A test alarm.")


@pytest.mark.parametrize("overlap", [True, False])
@pytest.mark.parametrize("withhold", [True, False])
def test_only_the_best_sample_runs_its_tools(mode, overlap, withhold):
    ran, referee = [], Referee()

    def search(query: str) -> str:
        """Search the archive."""
        ran.append(query)
        return "Found."

    model = SamplingModel(turns=[CALLS, ANSWERS])
    graph = agent(model, referee, tools=[search], best_of=BestOf(3), overlap=overlap, withhold=withhold)
    result = mode.invoke(graph, TASK)
    assert (ran, result["messages"][-1].text, len(result["messages"])) == (["worth 0.9"], ANSWERS[2], 4)
    assert result["messages"][-1].response_metadata["best_of"]["verified"]
    assert result["verification"]["usage"]["requests"] == 3 + 1 + 3 + 1
    assert "Found." in referee.tasks[-1]


def test_losing_samples_never_stream(mode):
    def streamed(best_of):
        graph = agent(SamplingModel(turns=[ANSWERS]), Referee(), best_of=best_of)
        return [message.text for message, _ in mode.stream(graph, TASK, stream_mode="messages") if message.text]

    assert streamed(BestOf(3)) == [ANSWERS[2]]
    assert streamed(BestOf(3, when="retry")) == ["Poor, ", "worth ", "0.1"]


def test_samples_are_drawn_at_the_same_time(mode):
    model = SamplingModel(turns=[ANSWERS], barrier=threading.Barrier(3))
    reply = mode.invoke(agent(model, Referee(), best_of=BestOf(3)), TASK)["messages"][-1]
    assert reply.response_metadata["best_of"]["samples"] == 3


@pytest.mark.parametrize("withhold", [True, False])
def test_only_after_the_gates_retry(mode, withhold):
    model = SamplingModel(turns=["Weak.", ANSWERS])
    graph = agent(model, Referee(answers=[0.1, 0.9]), best_of=BestOf(3, when="retry"), withhold=withhold)
    result = mode.invoke(graph, TASK)
    assert (result["messages"][-1].text, result["verification"]["status"]) == (ANSWERS[2], "accepted")
    assert model.calls == {0: 1, 1: 3}


@pytest.mark.parametrize("overlap", [True, False])
def test_only_the_step_after_a_midrun_retry(mode, overlap):
    policy = Policy(monitors=[lambda history: ALARM if len(history.readings) == 1 else None])
    model = SamplingModel(turns=[LOOP[0], CALLS, ANSWERS])
    graph = agent(model, Referee(), best_of=BestOf(3, when="retry"), policy=policy, overlap=overlap)
    result = mode.invoke(graph, TASK)
    assert actions(result["verification"]) == [(1, "retry"), (3, "accept")]
    assert model.calls == {0: 1, 1: 3 + overlap, 2: 1}
    assert_valid(result["messages"])


def test_samples_that_a_halt_drops_are_not_compared(mode):
    referee, policy = Referee(), Policy(monitors=[lambda history: ALARM], retries=0)
    result = mode.invoke(agent(SamplingModel(turns=[CALLS]), referee, best_of=BestOf(3), policy=policy), TASK)
    assert (result["verification"]["status"], len(referee.pairs)) == ("halted", 3)


def test_observe_only_changes_nothing(mode):
    model, referee = SamplingModel(turns=[CALLS, ANSWERS]), Referee()
    result = mode.invoke(agent(model, referee, best_of=BestOf(3), observe_only=True), TASK)
    assert (result["messages"][-1].text, model.calls, referee.pairs) == (ANSWERS[0], {0: 1, 1: 1}, [])


@pytest.mark.parametrize(("budget", "requests"), [(Budget(requests=2), 2), (Budget(tokens=300), 3)])
def test_the_budget_caps_selection_and_then_sampling(mode, budget, requests):
    model = SamplingModel(turns=[CALLS, ANSWERS])
    result = mode.invoke(agent(model, Referee(), best_of=BestOf(3), policy=Policy(budget=budget)), TASK)
    assert (result["verification"]["usage"]["requests"], model.calls) == (requests, {0: 3, 1: 1})


def test_a_failed_sample_does_not_lose_the_others(mode, caplog):
    model = SamplingModel(turns=[[ConnectionError("Dropped"), *ANSWERS[1:]]])
    assert mode.invoke(agent(model, Referee(), best_of=BestOf(3)), TASK)["messages"][-1].text == ANSWERS[2]
    assert "1 of 3 samples failed" in caplog.text


def test_when_every_sample_fails_the_models_error_gets_out(mode):
    with pytest.raises(ConnectionError, match="Dropped"):
        mode.invoke(agent(SamplingModel(turns=[ConnectionError("Dropped")]), Referee(), best_of=BestOf(3)), TASK)


def test_with_the_verifier_down_a_sample_is_kept_and_marked(mode):
    referee = Referee([None], [None], fails=lambda *pair: True)
    reply = mode.invoke(agent(SamplingModel(turns=[ANSWERS]), referee, best_of=BestOf(3)), TASK)["messages"][-1]
    assert reply.text in ANSWERS
    assert reply.response_metadata["best_of"] == {"samples": 3, "verified": False, "margin": None, "cause": "timeout"}


class Noting(AgentMiddleware):
    class state_schema(AgentState):  # noqa: N801
        note: str

    def wrap_model_call(self, request, handler):
        return ExtendedModelResponse(handler(request), Command(update={"note": "Seen."}))

    async def awrap_model_call(self, request, handler):
        return ExtendedModelResponse(await handler(request), Command(update={"note": "Seen."}))


def test_inner_middlewares_command_is_applied_once(mode):
    result = mode.invoke(agent(SamplingModel(turns=[ANSWERS]), Referee(), best_of=BestOf(3), others=[Noting()]), TASK)
    assert (result["note"], result["messages"][-1].text) == ("Seen.", ANSWERS[2])


def test_the_structured_response_is_the_winners(mode):
    class Date(BaseModel):
        text: str

    model = SamplingModel(turns=[[("Date", {"text": text}) for text in ANSWERS]])
    result = mode.invoke(agent(model, Referee(), best_of=BestOf(3), response_format=ToolStrategy(Date)), TASK)
    assert result["structured_response"].text == ANSWERS[2]


def test_bad_options_are_refused():
    for options in ({"n": 0}, {"n": 2, "when": "often"}, {"n": 2, "pivots": 0}, {"n": 2, "pivot": 1}):
        with pytest.raises(ValueError, match=list(options)[-1]):
            BestOf(**options)
    with pytest.raises(TypeError, match=r"BestOf\(3\)"):
        agent(["Done."], Referee(), best_of=3)
