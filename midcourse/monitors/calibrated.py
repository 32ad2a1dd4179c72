"""The monitor that `midcourse calibrate` fits: a weighted sum of signals, held against a threshold."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import fmean
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, field_validator

from midcourse._settings import Fraction, Settings
from midcourse.monitors.history import Alarm, History
from midcourse.monitors.trend import voc

# Stored policies depend on these, as on everything in `Signals`: add signals, but never change one.
_MARGIN = 0.001
_RECENT = 4
_WINDOW = 8


@lru_cache(maxsize=4096)  # Every step reads all the earlier scores again.
def logit(score: float) -> float:
    return math.log((score + _MARGIN) / (1 - score + _MARGIN))


class Signals(NamedTuple):
    """What is known of a run at one step."""

    score: float
    score_mean: float
    logit: float
    logit_first: float
    logit_previous: float
    logit_recent: float
    logit_mean: float
    logit_min: float
    logit_max: float
    logit_swing: float
    voc: float
    log_step: float
    inverse_step: float
    log_repeats: float


def signals(scores: Sequence[float], step: int, repeats: int) -> Signals:
    """The signals at a step, from the scores up to and including its own."""
    logits = list(map(logit, scores))
    return Signals(
        score=scores[-1],
        score_mean=fmean(scores),
        logit=logits[-1],
        logit_first=logits[0],
        logit_previous=logits[-2:][0],
        logit_recent=fmean(logits[-_RECENT:]),
        logit_mean=fmean(logits),
        logit_min=min(logits),
        logit_max=max(logits),
        logit_swing=fmean([abs(after - before) for before, after in pairwise(logits[-_WINDOW:])] or [0]),
        voc=voc(scores[-_WINDOW:]) or 0,
        log_step=math.log(step),
        inverse_step=1 / step,
        log_repeats=math.log1p(repeats),
    )


class Calibrated(Settings):
    """The run's risk has passed a threshold that few good runs ever pass. A step with no score raises no alarm.

    Attributes:
        false_halts: With `confidence`, the budget that the threshold was set for. Changing it changes nothing.
        weights: The risk is the sum of each named signal times its weight. It is a rank, not a probability.
        patience: The steps that a retry is given to work, in a policy that has retries.
    """

    kind: Literal["calibrated"] = "calibrated"
    false_halts: Fraction | None = None
    confidence: Fraction | None = None
    threshold: float
    weights: Annotated[dict[str, float], Field(min_length=1)]
    patience: Annotated[int, Field(ge=1)] = 3

    @field_validator("weights")
    @classmethod
    def _check_names(cls, weights: dict[str, float]) -> dict[str, float]:
        if unknown := sorted(weights.keys() - Signals._fields):
            raise ValueError(f"{unknown[0]!r} is not one of the signals {', '.join(Signals._fields)}")
        return weights

    def risk(self, known: Signals) -> float:
        """Rounded, so that a run that ties with the threshold does so on every machine."""
        return round(sum(weight * float(getattr(known, name)) for name, weight in self.weights.items()), 6)

    def __call__(self, history: History) -> Alarm | None:
        latest = history.latest
        if latest.value is None or (history.last_retry and latest.step < history.last_retry + self.patience):
            return None
        risk = self.risk(signals(history.values(), latest.step, latest.repeats))
        if risk <= self.threshold:
            return None
        return Alarm("risk", f"Few good runs have looked like this (risk {risk:.2f}, limit {self.threshold:.2f}).")
