import gc
import weakref

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphDrained
from langgraph.graph import END, START, MessagesState, StateGraph

from midcourse import SetupError, Trajectory, VerifierCallback
from midcourse.testing import ScriptedModel, ScriptedVerifier
from tests.agents import (
    LOOP,
    TASK,
    THREAD,
    actions,
    agent,
    assert_valid,
    hand_built,
    parallel,
    search,
    searches,
    values,
)


def bare(turns, tools=(search,), **options):
    return create_agent(ScriptedModel(turns=turns), tools, **options)


def watching(verifier, **options):
    results = []
    return {**THREAD, "callbacks": [VerifierCallback(verifier, on_result=results.append, **options)]}, results


def test_middleware_nodes_and_callback_agree(mode):
    turns = [*searches(4), parallel(*searches(2)), *LOOP * 10, "Done!"]
    verifier = ScriptedVerifier([0.2, 0.5, 0.8, 0.7, 0.1, None, 0.1, 0.3], [0.2])
    config, records = watching(verifier)
    mode.invoke(bare(turns), TASK, config)
    for build in (agent, hand_built):
        records.append(mode.invoke(build(turns, verifier, observe_only=True), TASK)["verification"])
    first, *others = ({**record, "run_id": ""} for record in records)
    assert actions(first) == [(7, "retry"), (10, "retry"), (13, "halt"), (16, "reject")]
    assert others == [first, first]

    steered = [mode.invoke(build(turns, verifier), TASK)["verification"] for build in (agent, hand_built)]
    assert steered[0]["decisions"] == steered[1]["decisions"]
    assert (actions(steered[0]), steered[0]["scores"]) == (actions(first)[:3], first["scores"][:13])


def test_stopping_leaves_a_valid_thread_that_can_be_resumed(mode):
    graph = bare([*LOOP * 11, "1969"], checkpointer=InMemorySaver())
    config, results = watching(ScriptedVerifier(), stop=True)
    with pytest.raises(GraphDrained, match="stopped at step 9"):
        mode.invoke(graph, TASK, config)
    messages = graph.get_state(THREAD).values["messages"]
    assert_valid(messages)
    assert len(messages) == 19
    assert mode.invoke(graph, None, config)["messages"][-1].text == "1969"
    assert [result["status"] for result in results] == ["halted", "accepted"]


def test_a_graph_of_plain_functions_can_be_stopped_too(mode):
    def work(state):
        call = {"name": "poke", "args": {}, "id": "c"}
        return {"messages": [AIMessage("", tool_calls=[call]), ToolMessage("no", tool_call_id="c")]}

    graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work")
    graph.add_conditional_edges("work", lambda state: "work" if len(state["messages"]) < 23 else END)
    graph = graph.compile(checkpointer=InMemorySaver())
    config, results = watching(ScriptedVerifier(), stop=True)
    with pytest.raises(GraphDrained):
        mode.invoke(graph, TASK, config)
    assert (results[0]["status"], len(graph.get_state(THREAD).values["messages"])) == ("halted", 19)
    assert len(mode.invoke(graph, None, config)["messages"]) == 23


def test_an_agent_inside_a_graph_is_judged_once(mode):
    outer = StateGraph(MessagesState).add_node("inner", bare([*searches(2), "1969"])).add_edge(START, "inner")
    config, results = watching(ScriptedVerifier())
    mode.invoke(outer.compile(), TASK, config)
    assert [values(result) for result in results] == [[0.9, 0.9, 0.9]]


def test_subagents_are_runs_of_their_own(mode):
    def delegate(job: str) -> str:
        """Hand a job to a subagent."""
        return bare([*searches(2), "dug"]).invoke({"messages": [job]})["messages"][-1].text

    config, results = watching(ScriptedVerifier())
    mode.invoke(
        bare([parallel(("delegate", {"job": "a"}), ("delegate", {"job": "b"})), "1969"], [delegate]), TASK, config
    )
    assert [len(values(result)) for result in results] == [3, 3, 2]


def test_a_paused_run_is_not_judged_as_finished(mode):
    config, results = watching(ScriptedVerifier())
    mode.invoke(bare(LOOP, checkpointer=InMemorySaver(), interrupt_after=["tools"]), TASK, config)
    assert (results[0]["status"], values(results[0])) == ("unverified", [0.9])


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_is_held_after_a_run(mode, fails):
    messages = []

    def work(state):
        messages.append(weakref.ref(state["messages"][0]))
        return 1 / 0 if fails else {"messages": [AIMessage("1969")]}

    config, results = watching(lambda run: 0.9)
    try:
        mode.invoke(StateGraph(MessagesState).add_node(work).add_edge(START, "work").compile(), TASK, config)
    except ZeroDivisionError:
        assert fails
    gc.collect()
    assert (messages[0](), results[0]["status"]) == (None, "unverified" if fails else "accepted")


def test_state_without_messages_needs_extract(mode):
    graph = (
        StateGraph(dict).add_node("work", lambda state: {**state, "report": "1969"}).add_edge(START, "work").compile()
    )
    with pytest.warns(UserWarning, match="extract"):
        mode.invoke(graph, {"goal": "Date it."}, watching(ScriptedVerifier())[0])
    config, results = watching(
        ScriptedVerifier(), extract=lambda state: Trajectory.from_steps(state["goal"], answer=state.get("report"))
    )
    mode.invoke(graph, {"goal": "Date it."}, config)
    assert results[0]["status"] == "accepted"


def test_a_set_up_mistake_is_loud_and_any_other_error_is_not(mode):
    def no_key(run):
        raise SetupError("No key.")

    with pytest.raises(SetupError, match="No key"):
        mode.invoke(bare([*searches(1), "1969"]), TASK, watching(no_key)[0])
    config, _ = watching(ScriptedVerifier(), on_decision=lambda event: 1 / 0)
    assert mode.invoke(bare([*searches(1), "1969"]), TASK, config)["messages"][-1].text == "1969"
