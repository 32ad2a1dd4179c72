"""Where a span goes, and how it ends.

It goes under the agent's own span. Where there is none, the run gets a root of its own, which the verdict closes.
"""

import atexit
import threading
import time
from collections import OrderedDict
from functools import cache

from langgraph.errors import GraphBubbleUp
from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode

from midcourse._text import clean
from midcourse.events import Event, Stage
from midcourse.telemetry import attributes
from midcourse.telemetry._faults import harmless
from midcourse.telemetry.origin import current_origin

SCOPE = "midcourse"
MAX_OPEN_RUNS = 10_000

_open_runs: OrderedDict[str, tuple[Span, int]] = OrderedDict()
"""Each root, with the time of its run's latest event. The run that has been quiet for longest comes first."""
_lock = threading.Lock()


def start_under_agent(stage: Stage) -> Span | None:
    """None leaves it to `start_under_run`, once the event has said which run this is."""
    parent = current_origin().span if stage != "end" and _is_tracing() else None
    return _start(stage, parent) if parent else None


def start_under_run(event: Event, began: int) -> Span | None:
    if not _is_tracing():
        return None
    run_id = event.ledger.run_id
    with _lock:
        root, _ = _open_runs.pop(run_id, (None, 0))
        if event.stage == "end":
            return root or _start("end", current_origin().span, began)
        if root is None:
            root = _start("end", None, began)
            root.set_attribute("midcourse.run_id", run_id)
            _end_open_runs_at_exit()
        _open_runs[run_id] = root, time.time_ns()
    end_open_runs(keep=MAX_OPEN_RUNS)
    return _start(event.stage, root, began)


def finish(span: Span, event: Event, *, capture_content: bool) -> None:
    try:
        if span.is_recording():
            span.update_name(f"{attributes.span_name(event.stage)} {attributes.label(event)}")
            span.set_attributes(attributes.of_event(event, capture_content=capture_content))
            if cause := attributes.error_type(event):
                span.set_status(StatusCode.ERROR, cause)
    finally:
        span.end()


def abandon(span: Span, error: BaseException, *, capture_content: bool) -> None:
    """End a span whose work raised. An interrupt or a cancellation is no error, and a message may quote the run."""
    if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
        span.set_attribute("error.type", type(error).__qualname__)
        span.set_status(StatusCode.ERROR, clean(str(error)) if capture_content else type(error).__qualname__)
    span.end()


def end_open_runs(keep: int = 0) -> None:
    """Give up on runs that crashed or moved to another process, so that their roots are exported."""
    with _lock:
        stale = [_open_runs.popitem(last=False)[1] for _ in range(len(_open_runs) - keep)]
    for root, last_seen in stale:
        with harmless("end a span"):
            root.update_name(f"{attributes.span_name('end')} unfinished")
            root.end(last_seen)


@cache
def _end_open_runs_at_exit() -> None:
    """Not at import: exit handlers run last first, and this one must run before the provider's."""
    atexit.register(end_open_runs)


def _is_tracing() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _start(stage: Stage, parent: Span | None, began: int | None = None) -> Span:
    context = trace.set_span_in_context(parent or trace.INVALID_SPAN)
    return trace.get_tracer(SCOPE).start_span(
        attributes.span_name(stage), context, attributes=attributes.of_stage(stage), start_time=began
    )
