"""Graphs and loops that are not message-and-tool agents, and graphs that are wired wrongly."""

import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from midcourse import SetupError, Trajectory
from midcourse.graphs import VerificationState, VerifierNodes, Watch, feedback, route
from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, TASK, THREAD, State, actions, hand_built, parallel, searches


class Research(BaseModel):
    goal: str
    notes: list[tuple[str, str]] = []
    heard: list[str] = []
    verification: dict = {}


def test_state_without_messages_is_served_through_extract(mode):
    nodes = VerifierNodes(ScriptedVerifier(), extract=lambda state: Trajectory.from_steps(state.goal, state.notes))
    graph = StateGraph(Research)
    graph.add_node("dig", lambda s: {"notes": [*s.notes, ("dig", "rock")], "heard": [*s.heard, feedback(s)]})
    graph.add_node("monitor", nodes.monitor).add_edge(START, "dig").add_edge("dig", "monitor")
    graph.add_conditional_edges("monitor", route, {"continue": "dig", "end": END})
    result = mode.invoke(graph.compile(), {"goal": "Find gold."})
    assert actions(result["verification"]) == [(3, "retry"), (6, "retry"), (9, "halt")]
    assert [step for step, text in enumerate(result["heard"]) if text] == [3, 6]


def test_state_without_the_mixin_is_an_error():
    with pytest.raises(SetupError, match="VerificationState"):
        hand_built(["1969"], ScriptedVerifier(), state=MessagesState).invoke(TASK)


def test_messages_without_a_reducer_are_an_error_and_the_last_checkpoint_keeps_them():
    class Replacing(VerificationState):
        messages: list

    graph = StateGraph(Replacing).add_node("gate", VerifierNodes(ScriptedVerifier(answers=[0.1])).gate)
    graph.add_edge(START, "gate").add_conditional_edges("gate", route, {"continue": END, "end": END})
    graph = graph.compile(InMemorySaver())
    with pytest.raises(SetupError, match="reducer"):
        graph.invoke({"messages": ["Date it.", ("ai", "1968")]}, THREAD)
    assert len(graph.checkpointer.get(THREAD)["channel_values"]["messages"]) == 2


@pytest.mark.parametrize("marks", [{}, {"lc_source": "summarization"}])
def test_a_summary_in_place_of_the_request_does_not_start_a_new_run(marks):
    def work(state):
        kept = state["messages"]
        if len(kept) > 4:
            kept = [
                RemoveMessage(REMOVE_ALL_MESSAGES),
                HumanMessage("So far, no.", additional_kwargs=marks),
                *kept[-3:],
            ]
        call = {"name": "dig", "args": {}, "id": "c"}
        return {"messages": [*kept, AIMessage("", tool_calls=[call]), ToolMessage("rock", tool_call_id="c")]}

    verifier = ScriptedVerifier()
    graph = StateGraph(State).add_node(work).add_node("monitor", VerifierNodes(verifier).monitor)
    graph.add_edge(START, "work").add_edge("work", "monitor")
    graph.add_conditional_edges("monitor", route, {"continue": "work", "end": END})
    result = graph.compile().invoke(TASK, {"recursion_limit": 30})
    assert actions(result["verification"]) == [(3, "retry"), (6, "retry"), (9, "halt")]
    assert ({run.task for run in verifier.seen}, verifier.seen[-1].summary) == (
        {"Find the launch date."},
        "So far, no.",
    )


def test_rollback_without_add_messages_is_an_error():
    class Appending(VerificationState):
        messages: Annotated[list, operator.add]

    with pytest.raises(SetupError, match="add_messages"):
        hand_built(LOOP, ScriptedVerifier(), state=Appending, rollback=True).invoke(TASK)


@pytest.mark.parametrize(
    ("node", "messages", "error"),
    [
        ("monitor", [], "extract="),
        ("monitor", ["task", parallel(*searches(1))], "before the tools"),
        ("gate", ["task"], "no answer"),
    ],
)
def test_a_misplaced_node_is_an_error(node, messages, error):
    graph = StateGraph(State).add_node(node, getattr(VerifierNodes(ScriptedVerifier()), node)).add_edge(START, node)
    with pytest.raises(SetupError, match=error):
        graph.compile().invoke({"messages": messages})


def test_a_router_that_follows_neither_node_is_an_error():
    graph = StateGraph(State).add_node("work", lambda state: {}).add_edge(START, "work")
    with pytest.raises(SetupError, match="must follow"):
        graph.add_conditional_edges("work", route, {"continue": "work", "end": END}).compile().invoke(TASK)


def test_a_plain_loop_can_store_its_record_between_steps(mode):
    messages, record, heard = [{"role": "user", "content": "Find gold."}], None, []
    while not record or record["status"] == "running":
        call = {"id": "c", "type": "function", "function": {"name": "dig", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "no"},
        ]
        watch = Watch(ScriptedVerifier(), verification=record)
        decision = mode.call(watch, "step", messages)
        if decision.action == "retry":
            messages.append({"role": "user", "content": decision.message})
        record, heard = watch.verification, [*heard, decision.action]
    assert heard == ["continue", "continue", "retry"] * 2 + ["continue", "continue", "halt"]
    with pytest.raises(SetupError, match="has ended"):
        watch.step(messages)


def test_a_resumed_entrypoint_does_not_pay_again(mode):
    verifier = ScriptedVerifier()
    run = Trajectory.from_steps("Find gold.", [("dig", "gold")], answer="Found.")

    def blocking(_):
        return Watch(verifier).gate(run).action, interrupt("Go on?")

    async def awaitable(_):
        return (await Watch(verifier).agate(run)).action, interrupt("Go on?")

    workflow = entrypoint(checkpointer=InMemorySaver())(awaitable if mode.is_async else blocking)
    mode.invoke(workflow, "", THREAD)
    assert (mode.invoke(workflow, Command(resume="yes"), THREAD), len(verifier.seen)) == (("accept", "yes"), 1)
