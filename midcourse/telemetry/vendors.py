"""Observers that write a tracing tool's own kind of score, which none of these tools makes from OTLP."""

import contextvars
import inspect
from typing import Any, NamedTuple
from uuid import UUID

from langsmith import RunTree
from langsmith.utils import LangSmithNotFoundError

from midcourse.events import Event
from midcourse.telemetry import attributes
from midcourse.telemetry.origin import current_origin, pinned

_capture_content = contextvars.ContextVar("midcourse_capture_content", default=False)


def observer_context(*, capture_content: bool) -> contextvars.Context:
    """The caller's context variables, for use later. The origin is pinned, because LangSmith holds its run weakly."""
    context = contextvars.copy_context()
    context.run(pinned.set, current_origin())
    context.run(_capture_content.set, capture_content)
    return context


class _Mark(NamedTuple):
    """A score, or with no value, the run's verdict."""

    name: str
    value: float | None
    label: str
    comment: str
    metadata: dict[str, Any]


def _mark(event: Event) -> _Mark | None:
    value = event.score.value if event.score else None
    if value is None and event.stage != "end":
        return None
    return _Mark(
        "midcourse.verdict" if value is None else attributes.span_name(event.stage),
        value,
        attributes.label(event),
        attributes.explanation(event, capture_content=_capture_content.get()),
        {"run_id": event.ledger.run_id, "step": event.decision.step, "reason": event.decision.reason},
    )


class PhoenixObserver:
    """Annotates each span with its score, and the trace with the verdict. `client` is a `phoenix.client.Client`."""

    def __init__(self, client: Any) -> None:
        if inspect.iscoroutinefunction(client.spans.add_span_annotation):
            raise TypeError("Observers run on a thread of their own, so pass Phoenix's Client, not its AsyncClient.")
        self._client = client

    def __call__(self, event: Event) -> None:
        if not (event.span_id and (mark := _mark(event))):
            return
        # The span may not have been exported yet. Phoenix holds an annotation until it is, unless given `sync=True`.
        fields = {"annotation_name": mark.name, "label": mark.label, "explanation": mark.comment}
        if mark.value is None:
            self._client.traces.add_trace_annotation(
                trace_id=event.trace_id,
                annotator_kind="CODE",
                identifier=event.span_id,
                metadata=mark.metadata,
                **fields,
            )
        else:
            self._client.spans.add_span_annotation(
                span_id=event.span_id, annotator_kind="LLM", score=mark.value, metadata=mark.metadata, **fields
            )


class LangfuseObserver:
    """Scores each observation, and the trace with the verdict. `client` is a `langfuse.Langfuse`."""

    def __init__(self, client: Any) -> None:
        self._create_score = client.create_score

    def __call__(self, event: Event) -> None:
        if not (event.span_id and (mark := _mark(event))):
            return
        fields = {"name": mark.name, "trace_id": event.trace_id, "comment": mark.comment, "metadata": mark.metadata}
        if mark.value is None:
            self._create_score(value=mark.label, data_type="CATEGORICAL", **fields)
        else:
            self._create_score(value=mark.value, data_type="NUMERIC", observation_id=event.span_id, **fields)


class LangSmithObserver:
    """Adds each score as feedback on the current run, and the verdict on the trace, through the run's own client."""

    def __init__(self) -> None:
        self._project_ids: dict[tuple[object, str], UUID] = {}

    def __call__(self, event: Event) -> None:
        if not ((run := current_origin().langsmith_run) and (mark := _mark(event))):
            return
        run.client.create_feedback(
            run.trace_id if mark.value is None else run.id,
            mark.name,
            score=mark.value,
            value=mark.label,
            comment=mark.comment,
            source_info=mark.metadata,
            feedback_source_type="model",
            trace_id=run.trace_id,
            session_id=None if run.address else run.session_id or self._project_id(run),
            address=run.address,
            # By default, feedback moves its trace to a longer tier of retention, and every trace gets feedback here.
            extend_trace_retention=False,
        )

    def _project_id(self, run: RunTree) -> UUID:
        key = run.client, run.session_name or ""
        if key not in self._project_ids:
            try:
                project = run.client.read_project(project_name=key[1])
            except LangSmithNotFoundError:  # A new project does not exist until its first run has been taken in.
                project = run.client.create_project(key[1], upsert=True)
            self._project_ids[key] = project.id
        return self._project_ids[key]
