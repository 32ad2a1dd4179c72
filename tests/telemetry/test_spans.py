"""Real graphs, and real OTLP over HTTP."""

import asyncio
import json
from unittest.mock import patch

import pytest
from blockbuster import blockbuster_ctx
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from opentelemetry import trace
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import Span, Tracer

from midcourse import Budget, Event, Policy, Score, Trajectory, Usage
from midcourse.graphs import Watch
from midcourse.telemetry import export_otlp, flush, spans
from midcourse.telemetry._logs import logs_module
from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, TASK, THREAD, agent, hand_built, searches

TURNS = [*searches(3), "1969"]
USAGE = Usage(1, input_tokens=100, cached_tokens=60, output_tokens=2)
ONE_STEP = Trajectory.from_steps("Find the launch date.", [("search", "nothing")])


def names(found):
    return [span.name for span in found]


def failed(found):
    return [span for span in found if span.status.code == Status.STATUS_CODE_ERROR]


@pytest.mark.parametrize("build", [agent, hand_built])
def test_each_score_is_a_span_under_the_callers(exported, mode, build):
    answer = Score(
        0.8, method="logprobs", mass=0.97, criteria={"errors": 0.8}, jurors={"a": 0.7, "b": 0.9}, usage=USAGE
    )
    graph = build(TURNS, ScriptedVerifier([0.2, 0.4, 0.3], [answer]))
    with trace.get_tracer("app").start_as_current_span("request"):
        record = mode.invoke(graph, TASK)["verification"]

    *ours, request = exported().spans()
    assert names(ours) == [*["midcourse.step continue"] * 3, "midcourse.gate accept", "midcourse.run accepted"]
    assert {(span.trace_id, span.parent_span_id) for span in ours} == {(request.trace_id, request.span_id)}
    assert [span.attributes.get("gen_ai.evaluation.score.value") for span in ours] == [0.2, 0.4, 0.3, 0.8, None]
    assert [span.attributes["openinference.span.kind"] for span in ours] == [*["EVALUATOR"] * 3, "GUARDRAIL", "CHAIN"]
    assert ours[2].attributes["midcourse.voc"] == pytest.approx(0.5)
    gate = {
        "gen_ai.evaluation.name": "midcourse.gate",
        "gen_ai.evaluation.score.label": "accept",
        "midcourse.run_id": record["run_id"],
        "midcourse.step": 4,
        "midcourse.decision": "accept",
        "midcourse.reason": "passed",
        "midcourse.verifier": "scripted",
        "midcourse.method": "logprobs",
        "midcourse.mass": 0.97,
        "midcourse.spread": pytest.approx(0.2),
        "midcourse.criteria": json.dumps({"errors": 0.8}),
        "midcourse.usage.input_tokens": 100,
        "midcourse.usage.cached_tokens": 60,
    }
    assert {name: ours[3].attributes[name] for name in gate} == gate


def test_each_score_is_also_an_evaluation_event_on_its_span(exported, mode):
    mode.invoke(agent(TURNS, ScriptedVerifier([0.0, None, 0.3])), TASK)

    found, events = exported().spans(), exported().events()
    assert [(each.event_name, each.span_id) for each in events] == [
        ("gen_ai.evaluation.result", span.span_id) for span in found[:-1]
    ]
    assert [each.attributes.get("gen_ai.evaluation.score.value") for each in events] == [0.0, None, 0.3, 0.9]
    assert events[1].attributes["error.type"] == "unavailable"


def test_the_verdict_is_on_one_span_that_is_no_score_and_counts_no_tokens(exported):
    record = agent(LOOP, ScriptedVerifier([Score(0.03, usage=USAGE)])).invoke(TASK)["verification"]

    found = exported().spans()
    [run] = [span for span in found if "midcourse.status" in span.attributes]
    assert (run.name, run.attributes["midcourse.reason"]) == ("midcourse.run halted", "repetition")
    assert (run.attributes["midcourse.step"], run.attributes["midcourse.retries"]) == (len(record["scores"]), 2)
    assert not [name for name in run.attributes if "evaluation" in name or "usage" in name or "decision" in name]
    assert (
        sum(span.attributes.get("midcourse.usage.input_tokens", 0) for span in found) == record["usage"]["input_tokens"]
    )
    assert not [name for span in found for name in span.attributes if name.startswith(("gen_ai.usage", "llm."))]
    assert not failed(found)


def test_only_a_failed_verifier_is_an_error(exported):
    policy = Policy(every=2, budget=Budget(requests=1))
    agent(TURNS, ScriptedVerifier([None]), policy=policy).invoke(TASK)

    found = exported().spans()
    causes = [span.attributes.get("midcourse.cause") for span in found]
    assert causes == ["skipped", "unavailable", "skipped", "budget", None]
    assert failed(found) == [span for span in found if "error.type" in span.attributes] == [found[1]]
    assert [span for span in found if "gen_ai.evaluation.name" in span.attributes] == [found[1]]
    assert "gen_ai.evaluation.score.value" not in found[1].attributes
    assert len(exported().events()) == 1


def test_the_verifiers_own_spans_nest_under_the_score(exported, mode):
    class Traced(ScriptedVerifier):
        def _assess(self, trajectory, question):
            trace.get_tracer("sdk").start_span("chat").end()
            return super()._assess(trajectory, question)

    with trace.get_tracer("app").start_as_current_span("request"):
        mode.invoke(agent([*searches(1), "1969"], Traced()), TASK)

    first, step, second, gate, *_ = exported().spans()
    assert [first.parent_span_id, second.parent_span_id] == [step.span_id, gate.span_id]


def test_with_no_parent_each_run_is_one_trace_with_the_verdict_at_its_root(exported, mode):
    mode.call(agent(TURNS, ScriptedVerifier()), "batch", [TASK] * 3)

    found = exported().spans()
    roots = [span for span in found if not span.parent_span_id]
    assert names(roots) == ["midcourse.run accepted"] * 3
    for root in roots:
        children = [span for span in found if span.trace_id == root.trace_id and span is not root]
        assert [(span.parent_span_id, span.attributes["midcourse.run_id"]) for span in children] == [
            (root.span_id, root.attributes["midcourse.run_id"])
        ] * 4
        assert root.start_time_unix_nano <= children[0].start_time_unix_nano


def test_roots_of_runs_that_never_end_are_not_held_for_ever(exported, monkeypatch):
    monkeypatch.setattr(spans, "MAX_OPEN_RUNS", 2)
    for _ in range(5):
        Watch(ScriptedVerifier()).step(ONE_STEP)

    assert names(exported().spans()).count("midcourse.run unfinished") == 3


def test_a_run_is_sampled_whole_or_not_at_all(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{receiver.url}/v1/traces")
    export_otlp()
    events = []
    for _ in range(40):
        watch = Watch(ScriptedVerifier(), observers=[events.append])
        watch.step(ONE_STEP)
        watch.gate(ONE_STEP)

    assert flush()
    trace.get_tracer_provider().force_flush()
    found = receiver.spans()
    assert 0 < len(found) == 3 * len({span.trace_id for span in found}) < len(events)
    assert [(each.trace_id, each.span_id) for each in events if each.span_id] == [
        (span.trace_id, span.span_id) for span in found
    ]


def test_a_review_is_a_span_in_the_same_trace(exported, mode):
    graph = agent(["1968"], ScriptedVerifier(answers=[0.1]), saver=InMemorySaver(), review="rejection")
    mode.invoke(graph, TASK, THREAD)
    mode.invoke(graph, Command(resume="approve"), THREAD)

    found = exported().spans()
    assert names(found)[-3:] == ["midcourse.gate reject", "midcourse.review accept", "midcourse.run accepted"]
    assert len({span.trace_id for span in found}) == 1


def test_an_interrupt_is_no_error(exported):
    graph = agent(["1969"], ScriptedVerifier(), saver=InMemorySaver(), on_decision=lambda event: interrupt("Go on?"))
    with trace.get_tracer("app").start_as_current_span("request"):
        assert "__interrupt__" in graph.invoke(TASK, THREAD)

    found = exported().spans()
    assert (names(found), failed(found)) == (["midcourse.gate", "request"], [])


@pytest.mark.parametrize("capture", [False, True])
def test_text_leaves_only_on_request(exported, capture):
    def hook(event):
        if event.stage == "gate" and event.decision.step == 4:
            raise RuntimeError("said-by-exception")

    def lookup(query: str) -> str:
        """Look up."""
        return "said-by-tool \ud800\x1b[31m" + "x" * 100_000

    turns = [("lookup", {"query": "said-by-call"})] * 2 + ["said-by-answer"]
    verifier = ScriptedVerifier(
        [Score(None, cause="refusal", detail="said-by-detail"), Score(0.5, finding="said-by-score")],
        [0.1],
        finding="said-by-finding",
    )
    options = {"tools": [lookup], "capture_content": capture}
    agent(turns, verifier, **options).invoke({"messages": [("user", "said-by-task")]})
    with trace.get_tracer("app").start_as_current_span("request"), pytest.raises(RuntimeError):
        agent(turns, verifier, on_decision=hook, **options).invoke(TASK)

    sent = b"".join(request.body for request in exported().requests)
    sources = ["task", "call", "tool", "answer", "detail", "score", "finding", "exception"]
    assert [source for source in sources if f"said-by-{source}".encode() in sent] == (sources if capture else [])
    assert failed(exported().spans())[-1].attributes["error.type"] == "RuntimeError"
    assert len(sent) < 100_000


@pytest.mark.parametrize(
    "part",
    [
        (Tracer, "start_span"),
        (Span, "end"),
        (MeterProvider, "get_meter"),
        (logs_module("opentelemetry.sdk.logs").LoggerProvider, "get_logger"),
    ],
)
@pytest.mark.parametrize("has_parent", [False, True])
def test_a_broken_sdk_harms_neither_the_run_nor_its_observers(exported, part, has_parent, caplog):
    parent = trace.get_tracer("app").start_span("request") if has_parent else trace.INVALID_SPAN
    events = []
    with trace.use_span(parent), patch.object(*part, side_effect=RuntimeError):
        result = agent(TURNS, ScriptedVerifier(), observers=[events.append]).invoke(TASK)

    assert flush()
    assert (result["verification"]["status"], len(events)) == ("accepted", 5)
    assert "The run goes on" in caplog.text


def test_with_no_provider_none_is_installed_and_voc_is_not_computed(monkeypatch):
    computed, events = [], []
    monkeypatch.setattr(Event, "voc", property(computed.append))
    agent(TURNS, ScriptedVerifier(), observers=[events.append]).invoke(TASK)

    assert flush()
    assert not computed
    assert [(each.trace_id, each.span_id) for each in events] == [("", "")] * 5
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def test_reporting_does_not_block_the_event_loop(exported, caplog):
    events = []
    graph = agent(TURNS, ScriptedVerifier(), observers=[events.append])
    with blockbuster_ctx():
        asyncio.run(graph.ainvoke(TASK))

    assert len(exported().spans()) == len(events) == 5
    assert not caplog.records
