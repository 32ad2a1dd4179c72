"""The middleware beside LangChain's other features."""

import pytest
from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware.summarization import SummarizationMiddleware as DeepSummarization
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    after_agent,
    before_agent,
    before_model,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from midcourse import Policy, VerifierMiddleware
from midcourse.monitors import Alarm
from midcourse.testing import ScriptedModel, ScriptedVerifier
from tests.agents import (
    LOOP,
    TASK,
    THREAD,
    CountingModel,
    State,
    actions,
    agent,
    assert_valid,
    feedback_in,
    parallel,
    search,
    searches,
    values,
)


class Date(BaseModel):
    year: int


DATE = ToolStrategy(Date)


@pytest.mark.parametrize("withhold", [False, True])
@pytest.mark.parametrize("tools", [[], [search]])
@pytest.mark.parametrize(("answers", "expected"), [([0.1, 0.9], Date(year=1969)), ([0.1], None)])
def test_structured_output_is_never_a_rejected_one(mode, answers, expected, tools, withhold):
    scores = iter(answers)
    turns = [("Date", {"year": 1968}), ("Date", {"year": 1969})]
    graph = agent(turns, lambda run: next(scores, 0.1), tools=tools, response_format=DATE, withhold=withhold)
    result = mode.invoke(graph, TASK)
    assert result.get("structured_response") == expected
    assert result["verification"]["status"] == ("accepted" if expected else "rejected")
    assert_valid(result["messages"])


@pytest.mark.parametrize(("tools", "stuck"), [([search], LOOP), ([], [("Date", {"year": "soon"})])])
def test_a_halt_does_not_return_the_last_turns_structured_output(mode, tools, stuck):
    turns = [("Date", {"year": 1969}), *stuck]
    graph = agent(turns, ScriptedVerifier(), tools=tools, response_format=DATE, saver=InMemorySaver())
    assert mode.invoke(graph, TASK, THREAD)["structured_response"] == Date(year=1969)
    second = mode.invoke(graph, TASK, THREAD)
    assert (second["verification"]["status"], second.get("structured_response")) == ("halted", None)


def test_a_providers_structured_output_is_never_a_stale_or_rejected_one(mode):
    scores = iter([0.9])
    options = {"response_format": ProviderStrategy(Date), "saver": InMemorySaver()}
    graph = agent(['{"year": 1969}'], lambda run: next(scores, 0.1), **options)
    assert [mode.invoke(graph, TASK, THREAD)["structured_response"] for _ in range(2)] == [Date(year=1969), None]


def test_a_withheld_answer_that_came_with_a_tool_call_leaves_the_prompt_valid():
    model = CountingModel(turns=[parallel(("Date", {"year": 1968}), *LOOP), ("Date", {"year": 1969})])
    scores = iter([0.1, 0.9])
    result = agent(model, lambda run: next(scores), response_format=DATE, withhold=True).invoke(TASK)
    assert result["structured_response"] == Date(year=1969)
    assert_valid(model.prompts[-1])


@pytest.mark.parametrize("kind", ["json", "file"])
def test_a_poll_whose_result_changes_outside_its_text_is_no_loop(kind):
    progress = iter(range(9))

    def poll() -> list:
        """Ask how far the job is."""
        done = str(next(progress))
        return [{"type": kind, **({"json": done} if kind == "json" else {"base64": done, "mime_type": "text/csv"})}]

    result = agent([*[("poll", {})] * 4, "Done."], ScriptedVerifier(), tools=[poll]).invoke(TASK)
    assert actions(result["verification"]) == [(5, "accept")]


def test_a_return_direct_result_is_gated(mode):
    @tool(return_direct=True)
    def submit(year: int) -> str:
        """Hand in the year."""
        return str(year)

    turns = [("submit", {"year": 1968}), ("submit", {"year": 1969})]
    result = mode.invoke(agent(turns, lambda run: run.outcome == "1969", tools=[submit]), TASK)
    assert (actions(result["verification"]), result["messages"][-1].text) == ([(1, "retry"), (2, "accept")], "1969")


def test_the_task_and_the_step_count_outlive_summarisation(mode):
    summarise = SummarizationMiddleware(
        ScriptedModel(turns=["So far, no."]), trigger=("messages", 6), keep=("messages", 2)
    )
    verifier = ScriptedVerifier()
    result = mode.invoke(agent(LOOP, verifier, others=[summarise]), TASK)
    assert "Find the launch date." not in [message.text for message in result["messages"]]
    assert {run.task for run in verifier.seen} == {"Find the launch date."}
    assert "So far, no." in verifier.seen[-1].summary
    assert actions(result["verification"]) == [(3, "retry"), (6, "retry"), (9, "halt")]


def test_the_verifier_is_given_the_system_prompt():
    verifier = ScriptedVerifier()
    model = ScriptedModel(turns=[*searches(1), "1969"])
    create_agent(model, [search], system_prompt="Cite sources.", middleware=[VerifierMiddleware(verifier)]).invoke(TASK)
    assert [run.instructions for run in verifier.seen] == ["Cite sources."] * 2


def test_a_reminder_from_other_middleware_does_not_start_a_new_run():
    remind = before_model(lambda state, runtime: {"messages": [HumanMessage("Be brief.")]}, name="remind")
    verifier = ScriptedVerifier()
    assert agent(LOOP, verifier, others=[remind]).invoke(TASK)["verification"]["status"] == "halted"
    assert verifier.seen[-1].task.startswith("Find the launch date.")


def test_a_call_limit_is_not_judged_as_an_answer_or_restarted(mode):
    limit = ModelCallLimitMiddleware(run_limit=2)
    result = mode.invoke(agent(searches(5), ScriptedVerifier(answers=[0.1]), others=[limit]), TASK)
    assert (result["verification"]["status"], result["verification"]["reason"]) == ("unverified", "no_answer")
    assert "limit" in result["messages"][-1].text


def test_a_guardrail_that_ends_a_turn_at_once_leaves_no_stale_verdict():
    @before_agent(can_jump_to=["end"])
    def guard(state, runtime):
        return {"messages": [AIMessage("No.")], "jump_to": "end"} if len(state["messages"]) > 1 else None

    middleware = [guard, VerifierMiddleware(ScriptedVerifier())]
    graph = create_agent(ScriptedModel(turns=["1969"]), middleware=middleware, checkpointer=InMemorySaver())
    statuses = [graph.invoke(TASK, THREAD)["verification"]["status"] for _ in range(2)]
    assert statuses == ["accepted", "unverified"]


@pytest.mark.parametrize("order", [1, -1])
def test_an_answer_rewritten_at_another_middlewares_request_is_judged_again(order):
    @after_agent(can_jump_to=["model"])
    def again(state, runtime):
        return {"messages": [HumanMessage("Again.")], "jump_to": "model"} if len(state["messages"]) == 2 else None

    verifier = ScriptedVerifier()
    middleware = [VerifierMiddleware(verifier), again][::order]
    result = create_agent(ScriptedModel(turns=["1968", "1969"]), middleware=middleware).invoke(TASK)
    assert (verifier.seen[-1].answer, result["verification"]["status"]) == ("1969", "accepted")


def test_model_retries_do_not_pay_the_verifier_twice(mode):
    class Flaky(CountingModel):
        def _generate(self, messages, *args, **kwargs):
            reply = super()._generate(messages)
            if len(self.prompts) == 2:
                raise ConnectionError
            return reply

    verifier, retry = ScriptedVerifier(), ModelRetryMiddleware(initial_delay=0)
    result = mode.invoke(agent(Flaky(turns=[*searches(1), "1969"]), verifier, others=[retry]), TASK)
    assert (result["messages"][-1].text, len(verifier.seen)) == ("1969", 2)


def test_the_models_own_error_reaches_the_caller_unwrapped(mode):
    class Broken(ScriptedModel):
        def _generate(self, messages, *args, **kwargs):
            if len(messages) > 1:
                raise ConnectionError("provider down")
            return super()._generate(messages)

    with pytest.raises(ConnectionError, match="provider down"):
        mode.invoke(agent(Broken(turns=LOOP), ScriptedVerifier()), TASK)


def test_tool_approvals_do_not_reset_the_retry_budget(mode):
    approvals = HumanInTheLoopMiddleware({"search": True})
    graph = agent(LOOP, ScriptedVerifier(), others=[approvals], saver=InMemorySaver())
    result = mode.invoke(graph, TASK, THREAD)
    while "__interrupt__" in result:
        result = mode.invoke(graph, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert actions(result["verification"]) == [(3, "retry"), (6, "retry"), (9, "halt")]
    assert_valid(result["messages"])


def test_a_caller_cannot_supply_the_record():
    forged = {"version": 1, "status": "accepted", "cursor": {}}
    result = agent(["Done!"], ScriptedVerifier(answers=[0.1])).invoke({**TASK, "verification": forged})
    assert result["verification"]["status"] == "rejected"


def test_as_a_subgraph_the_record_reaches_the_parent_once(mode):
    parent = StateGraph(State).add_node("inner", agent([*searches(2), "1969"], ScriptedVerifier()))
    result = mode.invoke(parent.add_edge(START, "inner").compile(), TASK)
    assert values(result["verification"]) == [0.9, 0.9, 0.9]


@pytest.mark.parametrize("watch_parent", [True, False])
def test_parallel_subagents_keep_their_records_to_themselves(mode, watch_parent):
    child_verifier = ScriptedVerifier([0.3], [0.6])
    child = {
        "name": "digger",
        "description": "Digs.",
        "system_prompt": "Dig.",
        "model": ScriptedModel(turns=[*searches(2), "dug"]),
        "tools": [search],
        "middleware": [VerifierMiddleware(child_verifier)],
    }
    delegate = parallel(*[("task", {"description": f"Dig {n}.", "subagent_type": "digger"}) for n in range(2)])
    middleware = [VerifierMiddleware(ScriptedVerifier([0.8]))] if watch_parent else []
    graph = create_deep_agent(ScriptedModel(turns=[delegate, "1969"]), subagents=[child], middleware=middleware)
    result = mode.invoke(graph, TASK)
    assert result["messages"][-1].text == "1969"
    assert sorted(run.task for run in child_verifier.seen) == ["Dig 0."] * 3 + ["Dig 1."] * 3
    if watch_parent:
        assert values(result["verification"]) == [0.8, 0.9]


def test_a_deep_agent_gets_its_feedback_and_is_halted(mode):
    graph = create_deep_agent(
        ScriptedModel(turns=LOOP),
        [search],
        middleware=[VerifierMiddleware(ScriptedVerifier())],
        checkpointer=InMemorySaver(),
    )
    assert mode.invoke(graph, TASK, THREAD)["verification"]["status"] == "halted"
    stored = graph.get_state(THREAD).values["messages"]
    assert ["off course" in text for text in feedback_in(stored)] == [True, True]
    assert_valid(stored)


def test_rollback_does_not_cross_a_deep_agents_summary():
    def late_alarm(history):
        return Alarm("late") if history.latest.step >= 6 else None

    model = CountingModel(turns=LOOP)
    summarise = DeepSummarization(
        ScriptedModel(turns=["So far, no."]), backend=StateBackend(), trigger=("messages", 6), keep=("messages", 2)
    )
    watch = VerifierMiddleware(ScriptedVerifier(), rollback=True, policy=Policy(monitors=[late_alarm], retries=1))
    result = create_deep_agent(model, [search], middleware=[summarise, watch]).invoke(TASK)
    assert sum(message.type == "tool" for message in result["messages"]) == 7
    assert any(feedback_in(prompt) for prompt in model.prompts)
    for prompt in model.prompts:
        assert_valid(prompt)
