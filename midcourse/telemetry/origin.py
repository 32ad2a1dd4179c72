"""Finding the agent's place in its own trace, whoever traces it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple
from uuid import UUID

from langsmith import RunTree, get_current_run_tree
from opentelemetry import trace

from midcourse.telemetry._faults import harmless


class Origin(NamedTuple):
    span: trace.Span | None = None
    langsmith_run: RunTree | None = None


pinned: ContextVar[Origin | None] = ContextVar("midcourse_origin", default=None)


def current_origin() -> Origin:
    return pinned.get() or locate()


def locate(run_id: UUID | None = None) -> Origin:
    """Where this code is running. A callback runs outside the node, so it names the LangChain run."""
    with harmless("find the agent's span"):
        span = _openinference_span(run_id) or trace.get_current_span()
        return Origin(span if span.get_span_context().is_valid else None, get_current_run_tree())
    return Origin()


@contextmanager
def reporting_from(origin: Origin) -> Iterator[None]:
    """Report from a place that was located earlier. By the time a callback hears of an end, its span may be gone."""
    token = pinned.set(origin)
    try:
        yield
    finally:
        pinned.reset(token)


def _openinference_span(run_id: UUID | None) -> trace.Span | None:
    """OpenInference never makes its spans current, so it has to be asked."""
    module = sys.modules.get("openinference.instrumentation.langchain")
    if module is None or not (instrumentor := module.LangChainInstrumentor()).is_instrumented_by_opentelemetry:
        return None
    span: trace.Span | None = instrumentor.get_span(run_id) if run_id else module.get_current_span()
    return span
