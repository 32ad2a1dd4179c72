"""The supervisor's one outlet: a span for each event, then the observers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from opentelemetry import trace

from midcourse.events import Event, Stage
from midcourse.telemetry.dispatch import Observer as Observer
from midcourse.telemetry.dispatch import dispatch


class Reporter:
    def __init__(self, observers: Sequence[Observer] = (), *, capture_content: bool = False) -> None:
        self._observers, self._capture_content = observers, capture_content

    @contextmanager
    def reporting(self, stage: Stage) -> Iterator[Callable[[Event], None]]:
        """Open a span around the work that leads to an event, and give the function that reports it."""
        with trace.get_tracer("midcourse").start_as_current_span(f"midcourse.{stage}") as span:

            def report(event: Event) -> None:
                span.set_attribute("midcourse.step", event.decision.step)
                for observer in self._observers:
                    dispatch(observer, event)

            yield report
