"""The supervisor's one outlet: a span, metrics and a log event for each `Event`, then the observers."""

import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from opentelemetry import trace

from midcourse.events import Event, Stage
from midcourse.telemetry import attributes, spans
from midcourse.telemetry._faults import harmless
from midcourse.telemetry._logs import logs
from midcourse.telemetry.dispatch import Observer as Observer
from midcourse.telemetry.dispatch import dispatch
from midcourse.telemetry.metrics import measure
from midcourse.telemetry.vendors import observer_context

_EVALUATION_EVENT = "gen_ai.evaluation.result"


class Reporter:
    def __init__(self, observers: Sequence[Observer] = (), *, capture_content: bool = False) -> None:
        if callable(observers):
            raise TypeError("`observers` takes a list of functions, not one function.")
        self._observers, self._capture_content = tuple(observers), capture_content
        for observer in self._observers:
            if not callable(observer) or isinstance(observer, type) or _is_async(observer):
                raise TypeError(f"An observer is a plain function or object to call with each Event, not {observer!r}.")

    @contextmanager
    def reporting(self, stage: Stage) -> Iterator[Callable[[Event], None]]:
        """Time and trace the work that leads to one event, and give the function that reports it."""
        began = time.time_ns()
        span = None
        with harmless("start a span"):
            span = spans.start_under_agent(stage)
        reported: list[Event] = []
        try:
            # Current, so that the spans of the verifier's own SDK nest under it.
            with trace.use_span(span, record_exception=False, set_status_on_exception=False) if span else nullcontext():
                yield reported.append
        except BaseException as error:
            if span:
                with harmless("end a span"):
                    spans.abandon(span, error, capture_content=self._capture_content)
            raise
        [event] = reported
        self._publish(event, span, began)

    def _publish(self, event: Event, span: trace.Span | None, began: int) -> None:
        with harmless("record metrics"):
            measure(event, seconds=(time.time_ns() - began) / 1e9)
        with harmless("record a span"):
            if span := span or spans.start_under_run(event, began):
                event = _with_ids(event, span)
                spans.finish(span, event, capture_content=self._capture_content)
        with harmless("emit an evaluation event"):
            self._emit_evaluation(event, span)
        for observer in self._observers:
            with harmless("reach an observer"):
                dispatch(observer, event, observer_context(capture_content=self._capture_content))

    def _emit_evaluation(self, event: Event, span: trace.Span | None) -> None:
        logger = logs.get_logger(spans.SCOPE)
        if attributes.is_evaluation(event) and logger.enabled(event_name=_EVALUATION_EVENT):
            logger.emit(
                event_name=_EVALUATION_EVENT,
                timestamp=time.time_ns(),
                attributes=attributes.of_log_event(event, capture_content=self._capture_content),
                context=trace.set_span_in_context(span) if span else None,
            )


def _is_async(observer: Observer) -> bool:
    return inspect.iscoroutinefunction(observer) or inspect.iscoroutinefunction(type(observer).__call__)


def _with_ids(event: Event, span: trace.Span) -> Event:
    """A span that was sampled out gives no ids, since nothing could be attached to it."""
    ids = span.get_span_context()
    if not (span.is_recording() and ids.trace_flags.sampled):
        return event
    return replace(event, trace_id=trace.format_trace_id(ids.trace_id), span_id=trace.format_span_id(ids.span_id))
