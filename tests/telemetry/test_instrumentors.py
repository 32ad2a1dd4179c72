"""Each instrumentor patches LangChain for good, so each gets a process of its own."""

import asyncio
import importlib
import multiprocessing
from typing import NamedTuple

import pytest
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph
from opentelemetry import trace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from midcourse import Trajectory, VerifierCallback
from midcourse.testing import ScriptedModel, ScriptedVerifier
from tests.agents import TASK, agent, hand_built, search, searches

TURNS = [*searches(2), "1969"]
EXPECTED = ["midcourse.step continue", "midcourse.step continue", "midcourse.gate accept", "midcourse.run accepted"]
INSTRUMENTORS = {
    "openinference": ("openinference.instrumentation.langchain", "LangChainInstrumentor"),
    "opentelemetry": ("opentelemetry.instrumentation.genai.langchain", "LangChainInstrumentor"),
    "traceloop": ("opentelemetry.instrumentation.langchain", "LangchainInstrumentor"),
}


class Seen(NamedTuple):
    name: str
    trace_id: int
    parent_scope: str | None


def watched():
    graph = create_agent(ScriptedModel(turns=TURNS), [search])
    return graph.with_config(callbacks=[VerifierCallback(ScriptedVerifier())])


def watched_plain_functions():
    """No model or tool event tells the callback where this graph is."""

    def extract(state):
        notes = [message.text for message in state["messages"][1:]]
        return Trajectory.from_steps("task", [(note, "done") for note in notes[:2]], *notes[2:])

    nodes = [(name, lambda state, name=name: {"messages": [("ai", name)]}) for name in ("plan", "draft", "answer")]
    graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "plan").compile()
    return graph.with_config(callbacks=[VerifierCallback(ScriptedVerifier(), extract=extract)])


ADAPTERS = {
    "middleware": lambda: agent(TURNS, ScriptedVerifier()),
    "nodes": lambda: hand_built(TURNS, ScriptedVerifier()),
    "callback": watched,
    "callback-plain": watched_plain_functions,
}


def trace_every_adapter(instrumentor):
    exporter = InMemorySpanExporter()
    # OpenInference has its own provider, which `phoenix.otel.register` installs.
    package = "openinference.instrumentation" if instrumentor == "openinference" else "opentelemetry.sdk.trace"
    provider = importlib.import_module(package).TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    module, name = INSTRUMENTORS[instrumentor]
    getattr(importlib.import_module(module), name)().instrument()

    def seen(invoke):
        exporter.clear()
        invoke()
        spans = exporter.get_finished_spans()
        scopes = {span.context.span_id: span.instrumentation_scope.name for span in spans}
        return [
            Seen(span.name, span.context.trace_id, span.parent and scopes.get(span.parent.span_id))
            for span in spans
            if span.instrumentation_scope.name == "midcourse" or not span.parent
        ]

    traces = {}
    for adapter, build in ADAPTERS.items():
        traces[adapter, False] = seen(lambda build=build: build().invoke(TASK))
        traces[adapter, True] = seen(lambda build=build: asyncio.run(build().ainvoke(TASK)))
    return traces


@pytest.fixture(scope="module", params=INSTRUMENTORS)
def traces(request):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with context.Pool(1) as pool:
        return pool.apply_async(trace_every_adapter, [request.param]).get(300)


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_spans_nest_under_the_instrumentors(traces, adapter, mode):
    ours = [span for span in traces[adapter, mode.is_async] if span.name.startswith("midcourse.")]
    roots = [span.trace_id for span in traces[adapter, mode.is_async] if span not in ours]

    assert [span.name for span in ours] == EXPECTED
    assert {span.trace_id for span in ours} == {roots[-1]}
    assert all(span.parent_scope not in (None, "midcourse") for span in ours)
