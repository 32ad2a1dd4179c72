"""The vendors' real clients, against a stand-in for their servers."""

import uuid

import langfuse
import langsmith
import phoenix.client
import pytest
from langchain.agents import create_agent
from langchain_core.tracers import LangChainTracer
from langfuse.langchain import CallbackHandler

from midcourse import VerifierCallback
from midcourse.telemetry import LangfuseObserver, LangSmithObserver, PhoenixObserver, flush
from midcourse.testing import ScriptedModel, ScriptedVerifier
from tests.agents import TASK, agent, search, searches

TURNS = [*searches(2), "1968", "1969"]
FINDING = "The year is wrong."
SCORES = [("midcourse.step", 0.0), ("midcourse.gate", 0.1), ("midcourse.gate", 0.8)]


def verifier():
    return ScriptedVerifier([0.0, None], [0.1, 0.8], finding=FINDING)


def scored(spans):
    return [span for span in spans if "gen_ai.evaluation.score.value" in span.attributes]


@pytest.mark.parametrize("capture", [False, True])
def test_phoenix_gets_an_annotation_for_each_score_and_the_verdict(exported, receiver, mode, capture):
    observer = PhoenixObserver(phoenix.client.Client(base_url=receiver.url))
    mode.invoke(agent(TURNS, verifier(), observers=[observer], capture_content=capture), TASK)

    spans = scored(exported().spans())
    marks = [body["data"][0] for body in receiver.posted("/v1/span_annotations")]
    assert [(each["name"], each["result"]["score"]) for each in marks] == SCORES
    assert [each["result"]["label"] for each in marks] == ["continue", "retry", "accept"]
    assert [each["span_id"] for each in marks] == [span.span_id for span in spans]
    assert (FINDING in str(marks)) == capture
    [[verdict]] = [body["data"] for body in receiver.posted("/v1/trace_annotations")]
    assert (verdict["trace_id"], verdict["result"]["label"]) == (spans[0].trace_id, "accepted")


def test_phoenixs_async_client_is_refused(receiver):
    with pytest.raises(TypeError, match="not its AsyncClient"):
        PhoenixObserver(phoenix.client.AsyncClient(base_url=receiver.url))


@pytest.mark.parametrize("with_handler", [False, True])
def test_langfuse_gets_every_span_and_a_score_for_each(receiver, mode, with_handler):
    key = f"pk-{uuid.uuid4()}"  # The SDK keeps one client for each key.
    client = langfuse.Langfuse(public_key=key, secret_key="secret", base_url=receiver.url, flush_interval=0.05)
    handler = CallbackHandler(public_key=key)
    handler.run_inline = True  # Otherwise, under `ainvoke`, it makes its spans current on another thread.
    config = {"callbacks": [handler] if with_handler else []}
    mode.invoke(agent(TURNS, verifier(), observers=[LangfuseObserver(client)]), TASK, config)
    assert flush()
    client.shutdown()

    spans = receiver.spans()
    kinds = [span.attributes["langfuse.observation.type"] for span in spans if "midcourse.stage" in span.attributes]
    assert kinds == ["evaluator", "evaluator", "guardrail", "guardrail", "chain"]
    [root] = [span for span in spans if not span.parent_span_id]
    assert root.name == ("LangGraph" if with_handler else "midcourse.run accepted")
    *marks, verdict = [each for body in receiver.posted("/api/public/scores") for each in body]
    assert [(each["name"], each["value"]) for each in marks] == SCORES
    assert [(each["traceId"], each["observationId"]) for each in marks] == [
        (root.trace_id, span.span_id) for span in scored(spans)
    ]
    assert (verdict["traceId"], verdict["value"], verdict["dataType"]) == (root.trace_id, "accepted", "CATEGORICAL")
    assert FINDING not in str(marks)


@pytest.fixture(params=["existing project", "new project"])
def project_id(request, receiver):
    project = {"id": str(uuid.uuid4()), "tenant_id": str(uuid.uuid4()), "reference_dataset_id": None}
    receiver.replies["GET", "/sessions"] = 200, [project] if request.param == "existing project" else []
    receiver.replies["POST", "/sessions"] = 200, project
    return project["id"]


def langsmith_tracer(receiver):
    return LangChainTracer(client=langsmith.Client(receiver.url, api_key="key", auto_batch_tracing=False))


def test_langsmith_gets_feedback_on_the_runs_that_it_traced(receiver, mode, project_id):
    config = {"run_id": uuid.uuid4(), "callbacks": [langsmith_tracer(receiver)]}
    mode.invoke(agent(TURNS, verifier(), observers=[LangSmithObserver()]), TASK, config)
    assert flush()

    nodes = {run["id"]: run["name"] for run in receiver.posted("/runs")}
    *marks, verdict = receiver.posted("/feedback")
    assert [(each["key"], each["score"]) for each in marks] == SCORES
    assert [nodes[each["run_id"]].endswith("wrap_model_call") for each in marks] == [True] * 3
    assert (verdict["run_id"], verdict["value"]) == (str(config["run_id"]), "accepted")
    assert {(each["trace_id"], each["session_id"]) for each in marks} == {(verdict["run_id"], project_id)}
    assert FINDING not in str(marks)


def test_langsmith_gets_the_callbacks_feedback_too(receiver, mode, project_id):
    callbacks = [langsmith_tracer(receiver), VerifierCallback(verifier(), observers=[LangSmithObserver()])]
    mode.invoke(create_agent(ScriptedModel(turns=TURNS), [search]), TASK, {"callbacks": callbacks})
    assert flush()

    nodes = {run["id"]: run["name"] for run in receiver.posted("/runs")}
    assert [(nodes[each["run_id"]], each["value"]) for each in receiver.posted("/feedback")] == [
        ("tools", "continue"),
        ("model", "reject"),
        ("LangGraph", "rejected"),
    ]


def test_an_untraced_run_sends_nothing(receiver, caplog):
    observers = [PhoenixObserver(phoenix.client.Client(base_url=receiver.url)), LangSmithObserver()]
    agent(TURNS, verifier(), observers=observers).invoke(TASK)

    assert flush()
    assert (receiver.requests, caplog.text) == ([], "")


def test_a_refusing_server_is_logged_and_the_run_stands(exported, receiver, caplog):
    receiver.replies["POST", "/v1/span_annotations"] = 401, {}
    observer = PhoenixObserver(phoenix.client.Client(base_url=receiver.url))
    result = agent(TURNS, verifier(), observers=[observer]).invoke(TASK)

    assert len(exported().posted("/v1/span_annotations")) == 3
    assert result["verification"]["status"] == "accepted"
    assert caplog.text.count("Observer PhoenixObserver failed") == 1
