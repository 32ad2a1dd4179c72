"""An event in the words of tracing tools. All that `capture_content` lets out of a run is chosen here."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import TypeAlias

from midcourse._text import clean, clip
from midcourse.events import Event, Stage
from midcourse.records import Score

Attributes: TypeAlias = dict[str, str | float | bool]

_CONTENT_CHARS = 4_000
_KINDS: dict[Stage, str] = {"step": "EVALUATOR", "gate": "GUARDRAIL", "review": "GUARDRAIL", "end": "CHAIN"}
_NOT_ASKED = ("skipped", "budget")


def span_name(stage: Stage) -> str:
    return "midcourse.run" if stage == "end" else f"midcourse.{stage}"


def label(event: Event) -> str:
    return event.ledger.status if event.stage == "end" else event.decision.action


def is_evaluation(event: Event) -> bool:
    """Whether the verifier was asked for a score. Cadence and budget can spare it."""
    return event.score is not None and event.score.cause not in _NOT_ASKED


def error_type(event: Event) -> str | None:
    return event.score.cause if event.score and event.score.value is None and is_evaluation(event) else None


def explanation(event: Event, *, capture_content: bool) -> str:
    """Such as "Step 9 scored 0.03: retry (stall). The score has not risen for 8 steps." """
    decision, score = event.decision, event.score
    headline = f"Step {decision.step}"
    if score:
        headline += f" has no score ({score.cause})" if score.value is None else f" scored {score.value:.2f}"
    headline += f": {label(event)}" + (f" ({decision.reason})." if decision.reason else ".")
    lines = [f"{headline} {decision.detail}".strip()]
    if capture_content:
        lines += [decision.finding or score.finding, score.detail] if score else [decision.finding]
    return _excerpt("\n".join(filter(None, lines)))


def of_stage(stage: Stage) -> Attributes:
    """What is known when a span starts."""
    return {
        "midcourse.stage": stage,
        "openinference.span.kind": _KINDS[stage],
        "langfuse.observation.type": _KINDS[stage].lower(),
        # Langfuse drops a span that has no `gen_ai.*` attribute, and the verdict's has no other.
        "gen_ai.operation.name": "verify",
    }


def of_event(event: Event, *, capture_content: bool) -> Attributes:
    ledger, is_end = event.ledger, event.stage == "end"
    return _present(
        {
            **of_log_event(event, capture_content=capture_content),
            **(_of_score(event.score) if event.score else {}),
            "midcourse.decision": None if is_end else event.decision.action,
            "midcourse.status": ledger.status if is_end else None,
            "midcourse.retries": sum(each.action == "retry" for each in ledger.decisions) if is_end else None,
            "midcourse.reason": event.decision.reason,
            "midcourse.voc": event.voc,
            "midcourse.observe_only": ledger.observe_only,
            "midcourse.verifier": event.verifier,
            "midcourse.fingerprint": event.fingerprint,
            "input.value": _excerpt(_subject(event)) if capture_content else None,
            "output.value": explanation(event, capture_content=capture_content),
        }
    )


def of_log_event(event: Event, *, capture_content: bool) -> Attributes:
    """The attributes of `gen_ai.evaluation.result`, which the span repeats for tools that take no logs."""
    place: Attributes = {"midcourse.run_id": event.ledger.run_id, "midcourse.step": event.decision.step}
    if not (event.score and is_evaluation(event)):
        return place
    evaluation = {
        "gen_ai.evaluation.name": span_name(event.stage),
        "gen_ai.evaluation.score.value": None if event.score.value is None else float(event.score.value),
        "gen_ai.evaluation.score.label": label(event),
        "gen_ai.evaluation.explanation": explanation(event, capture_content=capture_content),
        "error.type": error_type(event),
    }
    return place | _present(evaluation)


def _of_score(score: Score) -> Mapping[str, str | float | None]:
    parts = {"criteria": score.criteria, "jurors": score.jurors, "failures": score.failures}
    return {
        "midcourse.cause": score.cause,
        "midcourse.method": score.method,
        "midcourse.mass": score.mass,
        "midcourse.stderr": score.stderr,
        "midcourse.spread": score.spread,
        # As JSON, because users choose the names, and tools index every attribute name that they see.
        **{f"midcourse.{name}": json.dumps(dict(part), default=float) for name, part in parts.items() if part},
        # Not `gen_ai.usage.*`: the verifier's SDK may report these tokens on its own span, and tools add those up.
        **{f"midcourse.usage.{name}": count for name, count in asdict(score.usage).items()},
    }


def _subject(event: Event) -> str:
    """The text that the event is about: the task, the answer or the latest step."""
    trajectory = event.trajectory
    if event.stage == "end" or not trajectory.steps:
        return trajectory.task
    step = trajectory.steps[-1]
    calls = (f"{call.name}({call.arguments})\n{call.result or ''}" for call in step.calls)
    return "\n\n".join(filter(None, [step.text, *calls]))


def _excerpt(text: str) -> str:
    return clean(clip(text, _CONTENT_CHARS))


def _present(values: Mapping[str, str | float | None]) -> Attributes:
    return {name: value for name, value in values.items() if value not in (None, "")}
