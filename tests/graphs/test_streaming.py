import threading

import pytest
from langgraph.graph import START, StateGraph

from midcourse.testing import ScriptedModel, ScriptedVerifier
from tests.agents import LOOP, TASK, CountingModel, State, agent, feedback_in, searches


def streamed_text(mode, graph):
    return [message.text for message, _ in mode.stream(graph, TASK, stream_mode="messages") if message.type != "tool"]


def test_scores_and_decisions_reach_the_custom_stream(build, mode):
    events = mode.stream(build([*searches(2), "1969"], ScriptedVerifier([0.2, 0.4])), TASK, stream_mode="custom")
    assert [(event["stage"], event["score"], event["action"], event["status"]) for event in events] == [
        ("step", 0.2, "continue", "running"),
        ("step", 0.4, "continue", "running"),
        ("gate", 0.9, "accept", "accepted"),
        ("end", None, "accept", "accepted"),
    ]


def test_the_verifiers_words_stay_out_of_the_message_stream(build, mode):
    verifier = ScriptedVerifier(answers=[0.1, 0.9], finding="SECRET FINDING")
    assert "".join(streamed_text(mode, build([*LOOP * 4, "1968", "1969"], verifier))) == "19681969"


@pytest.mark.parametrize("bound", [False, True])
def test_withholding_streams_only_the_answer_that_passed(mode, bound):
    model = ScriptedModel(turns=[*searches(1), "1968", "1969"])
    graph = agent(model.bind(stop=["x"]) if bound else model, ScriptedVerifier(answers=[0.1, 0.9]), withhold=True)
    assert "".join(streamed_text(mode, graph)) == "1969"


def test_withholding_never_shows_a_rejected_answer(mode):
    graph = agent(["1968"], ScriptedVerifier(answers=[0.1]), withhold=True)
    assert "1968" not in "".join(streamed_text(mode, graph))
    assert [message.text for message in mode.invoke(graph, TASK)["messages"] if message.type == "ai"] == [
        "[midcourse] The answer did not pass verification. The answer scored 0.10, and needs 0.50."
    ]


def test_a_step_is_scored_while_the_model_drafts_the_next(mode):
    both_running = threading.Barrier(2, timeout=10)

    class Meets(ScriptedModel):
        def _generate(self, messages, *args, **kwargs):
            if messages[-1].type == "tool":
                both_running.wait()
            return super()._generate(messages)

    def meet(event):
        if event.stage == "step":
            both_running.wait()

    result = mode.invoke(agent(Meets(turns=[*searches(2), "1969"]), ScriptedVerifier(), on_decision=meet), TASK)
    assert result["verification"]["status"] == "accepted"


@pytest.mark.parametrize(("overlap", "drafts"), [(True, 12), (False, 9)])
def test_a_dropped_draft_runs_no_tool_and_without_overlap_there_is_none(mode, overlap, drafts):
    ran = []

    def search(query: str) -> str:
        """Search."""
        ran.append(query)
        return "nothing"

    model = CountingModel(turns=LOOP)
    mode.invoke(agent(model, ScriptedVerifier(), tools=[search], overlap=overlap), TASK)
    assert (len(ran), len(model.prompts)) == (9, drafts)


def test_the_verifiers_words_stay_out_of_a_parent_graphs_stream(build, mode):
    inner = build([*LOOP * 4, "1968", "1969"], ScriptedVerifier(answers=[0.1, 0.9], finding="SECRET FINDING"))
    parent = StateGraph(State).add_node("inner", inner).add_edge(START, "inner").compile()
    assert "".join(streamed_text(mode, parent)) == "19681969"


def test_updates_keep_their_usual_shape_on_a_retry(build, mode):
    graph = build([*LOOP * 4, "1968", "1969"], ScriptedVerifier(answers=[0.1, 0.9]))
    updates = [update for chunk in mode.stream(graph, TASK, stream_mode="updates") for update in chunk.values()]
    assert len(feedback_in(message for update in updates for message in update.get("messages", ()))) == 2
