"""Runs that go wrong in ways that are not the verifier's business. They must end no worse than a bare agent's."""

import asyncio
import itertools

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphRecursionError

from midcourse.testing import ScriptedModel, ScriptedVerifier
from tests.agents import LOOP, TASK, THREAD, actions, agent, search, searches, values

MALFORMED = {"name": "search", "args": "{oops", "id": "bad", "error": None}
SOUND = {"name": "search", "args": {"query": "launch"}, "id": "good"}


class Fake(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


@pytest.mark.parametrize("arguments", ["{oops", "", None])
def test_a_run_that_ends_on_a_malformed_call_is_unverified(build, arguments):
    reply = AIMessage("", invalid_tool_calls=[{**MALFORMED, "args": arguments}])
    result = build([reply], ScriptedVerifier(answers=[0.1])).invoke(TASK)
    assert (result["verification"]["reason"], len(result["messages"])) == ("no_answer", 2)


def test_a_step_with_a_malformed_call_beside_a_sound_one_is_scored(build):
    reply = AIMessage("", tool_calls=[SOUND], invalid_tool_calls=[MALFORMED])
    verification = build([reply, "1969"], ScriptedVerifier([0.4])).invoke(TASK)["verification"]
    assert values(verification) == [0.4, 0.9]


def test_a_rollback_leaves_no_result_without_its_malformed_call():
    reply = AIMessage("", tool_calls=[SOUND], invalid_tool_calls=[MALFORMED])
    graph = agent([*LOOP * 2, reply, "1969"], ScriptedVerifier(), rollback=True, on_decision=retry_at_step_3)
    messages = graph.invoke(TASK)["messages"]
    called = {call["id"] for m in messages if m.type == "ai" for call in m.tool_calls + m.invalid_tool_calls}
    assert {message.tool_call_id for message in messages if message.type == "tool"} == called


def retry_at_step_3(event):
    return "retry" if event.decision.step == 3 else None


def test_a_reused_call_id_does_not_hide_a_loop(build):
    model = Fake(messages=(AIMessage("", tool_calls=[SOUND]) for _ in itertools.count()))
    assert actions(build(model, ScriptedVerifier()).invoke(TASK)["verification"])[-1] == (9, "halt")


def test_a_reused_message_id_does_not_break_the_next_turn(build):
    model = Fake(messages=itertools.repeat(AIMessage("1969", id="same")))
    graph = build(model, ScriptedVerifier(), saver=InMemorySaver())
    first, second = (graph.invoke(TASK, THREAD)["verification"] for _ in range(2))
    assert second["run_id"] != first["run_id"]


def test_the_turn_after_a_crash_is_a_run_of_its_own(build, mode):
    saver = InMemorySaver()
    with pytest.raises(GraphRecursionError):
        mode.invoke(build(searches(9), ScriptedVerifier(), saver=saver), TASK, {**THREAD, "recursion_limit": 7})
    graph = build(["Welcome."], ScriptedVerifier(), saver=saver)
    verification = mode.invoke(graph, {"messages": ["Thanks."]}, {**THREAD, "recursion_limit": 7})["verification"]
    assert (actions(verification), "cursor" in verification) == ([(1, "accept")], False)


def test_cancelling_a_run_cancels_its_verifier_and_the_run_can_be_resumed(build):
    saver, turns = InMemorySaver(), [*searches(2), "1969"]

    async def cancel_while_scoring():
        async def hangs(run):
            task.cancel()
            await asyncio.Event().wait()

        task = asyncio.create_task(build(turns, hangs, saver=saver).ainvoke(TASK, THREAD))
        with pytest.raises(asyncio.CancelledError):
            await task
        result = await build(turns, ScriptedVerifier(), saver=saver).ainvoke(None, THREAD)
        return values(result["verification"]), len(asyncio.all_tasks())

    assert asyncio.run(cancel_while_scoring()) == ([0.9] * 3, 1)


def test_odd_text_goes_through_a_checkpoint(build):
    odd = "a\ud800\0b"
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph = build([("search", {"query": odd}), odd], ScriptedVerifier(answers=[0.1], finding=odd), saver=saver)
        graph.invoke({"messages": [odd]}, THREAD)
        assert graph.get_state(THREAD).values["verification"]["best_attempt"]["answer"] == "ab"


def test_the_middleware_takes_two_steps_of_the_recursion_limit_however_long_the_run():
    turns = [*searches(10), "1969"]
    bare = create_agent(ScriptedModel(turns=turns), [search])
    for graph, needed in ((bare, 22), (agent(turns, ScriptedVerifier()), 24)):
        assert graph.invoke(TASK, {"recursion_limit": needed})["messages"][-1].text == "1969"
        with pytest.raises(GraphRecursionError):
            graph.invoke(TASK, {"recursion_limit": needed - 1})
