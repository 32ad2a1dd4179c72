"""Scores, decisions, verdicts and the verifier's cost as OpenTelemetry metrics."""

from collections import defaultdict
from functools import lru_cache

from opentelemetry import metrics

from midcourse.events import Event
from midcourse.records import Score
from midcourse.telemetry.attributes import error_type, is_evaluation
from midcourse.telemetry.spans import SCOPE

MAX_LABEL_VALUES = 50

_SCORE_BUCKETS = tuple(tenths / 10 for tenths in range(1, 10))
_SECONDS_BUCKETS = tuple(0.01 * 2**power for power in range(14))


def measure(event: Event, *, seconds: float) -> None:
    _instruments(metrics.get_meter_provider()).record(event, seconds)


class _Instruments:
    def __init__(self, meter: metrics.Meter) -> None:
        self._seen: dict[str, set[str]] = defaultdict(set)
        self._runs = meter.create_counter("midcourse.runs", "{run}", "Finished runs.")
        self._decisions = meter.create_counter("midcourse.decisions", "{decision}", "Decisions on steps and answers.")
        self._tokens = meter.create_counter("midcourse.verifier.tokens", "{token}", "Tokens that the verifier used.")
        self._failures = meter.create_counter("midcourse.verifier.failures", "{failure}", "Checks that gave no score.")
        self._scores = meter.create_histogram(
            "midcourse.score", "1", "Scores of steps and answers.", explicit_bucket_boundaries_advisory=_SCORE_BUCKETS
        )
        self._durations = meter.create_histogram(
            "midcourse.verifier.duration",
            "s",
            "Time a check took.",
            explicit_bucket_boundaries_advisory=_SECONDS_BUCKETS,
        )

    def record(self, event: Event, seconds: float) -> None:
        why = self._label("midcourse.reason", event.decision.reason or "none")
        why["midcourse.observe_only"] = event.ledger.observe_only
        if event.stage == "end":
            self._runs.add(1, {"midcourse.status": event.ledger.status, **why})
            return
        self._decisions.add(1, {"midcourse.stage": event.stage, "midcourse.decision": event.decision.action, **why})
        if event.score:
            self._record_score(event, event.score, seconds)

    def _record_score(self, event: Event, score: Score, seconds: float) -> None:
        labels = {"midcourse.stage": event.stage, **self._label("midcourse.verifier", event.verifier)}
        if is_evaluation(event):
            self._durations.record(seconds, labels)
        if score.value is not None:
            self._scores.record(score.value, labels)
        if cause := error_type(event):
            self._failures.add(1, labels | self._label("error.type", cause))
        # The three do not overlap, so that their sum is the total.
        usage = score.usage
        uncached = usage.input_tokens - usage.cached_tokens
        for kind, count in (("uncached", uncached), ("cached", usage.cached_tokens), ("output", usage.output_tokens)):
            if count > 0:
                self._tokens.add(count, {**labels, "midcourse.token.type": kind})

    def _label(self, name: str, value: str) -> dict[str, str | bool]:
        """Users' monitors and verifiers can make up any number of values, and each would be a new time series."""
        seen = self._seen[name]
        if len(seen) < MAX_LABEL_VALUES:
            seen.add(value)
        return {name: value if value in seen else "_OTHER"}


@lru_cache(maxsize=1)
def _instruments(provider: metrics.MeterProvider) -> _Instruments:
    return _Instruments(provider.get_meter(SCOPE))
