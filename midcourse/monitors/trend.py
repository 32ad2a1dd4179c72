"""Monitors that read the shape of the score curve."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import correlation, fmean
from typing import Annotated, Literal

from pydantic import Field

from midcourse._settings import Fraction, Settings
from midcourse.monitors.history import Alarm, History

_FEWEST_SCORES = 4


def voc(values: Sequence[float]) -> float | None:
    """Value-order correlation: Spearman's rho of step order and score. None if the scores never differ."""
    if len(set(values)) < 2:
        return None
    ranks: dict[float, float] = {}
    below = 0
    for value, tied in groupby(sorted(values)):
        count = len(list(tied))
        ranks[value] = below + (count + 1) / 2
        below += count
    return max(-1.0, min(1.0, correlation(range(len(values)), [ranks[value] for value in values])))


class Stall(Settings):
    """The score is low and has stopped rising.

    Good runs are often low and flat for their first half, so the defaults wait long.

    Attributes:
        warmup: No alarm before this step.
        patience: The steps that a retry is given to work.
        window: The steps looked back on. A halt needs a stall over twice as many, so a pause after a rise is spared.
        ceiling: A window whose mean reaches this is healthy, rising or not.
        min_voc: A window is rising if its VOC reaches this…
        min_gain: …and its second half's mean is this much above its first half's.
    """

    kind: Literal["stall"] = "stall"
    warmup: Annotated[int, Field(ge=1)] = 32
    patience: Annotated[int, Field(ge=1)] = 12
    window: Annotated[int, Field(ge=_FEWEST_SCORES)] = 24
    ceiling: Fraction = 0.5
    min_voc: Annotated[float, Field(ge=-1, le=1)] = 0.2
    min_gain: Fraction = 0.015

    def __call__(self, history: History) -> Alarm | None:
        step, latest = history.latest.step, history.latest.value
        due = max(self.warmup, history.last_retry + self.patience if history.last_retry else 0)
        if step < due or latest is None or latest >= self.ceiling:
            return None
        if (level := self._stalled_level(history, self.window)) is None:
            return None
        detail = f"The score has stayed near {level:.2f} for {min(step, self.window)} steps."
        return Alarm("stall", detail, conclusive=self._stalled_level(history, 2 * self.window) is not None)

    def _stalled_level(self, history: History, window: int) -> float | None:
        values = history.values(after=history.latest.step - window)
        if len(values) < _FEWEST_SCORES:  # A sparse cadence must look further back.
            values = history.values()[-_FEWEST_SCORES:]
        if len(values) < _FEWEST_SCORES or (level := fmean(values)) >= self.ceiling:
            return None
        half = len(values) // 2
        gain = fmean(values[half:]) - fmean(values[:half])
        return None if gain >= self.min_gain and (voc(values) or 0) >= self.min_voc else level


class Collapse(Settings):
    """The score rose, then lost `drop` and at least half its height for two readings. It earns a retry, never a halt.

    The peak is the best mean of two neighbours in the last `window` steps, so one stray reading makes none.
    """

    kind: Literal["collapse"] = "collapse"
    drop: Fraction = 0.3
    window: Annotated[int, Field(ge=_FEWEST_SCORES)] = 24

    def __call__(self, history: History) -> Alarm | None:
        values = history.values(after=max(history.last_retry, history.latest.step - self.window))
        if len(values) < _FEWEST_SCORES or history.latest.value is None:
            return None
        peak, now = max(map(fmean, pairwise(values[:-2]))), max(values[-2:])
        if peak - now < self.drop or now > peak / 2:
            return None
        return Alarm("collapse", f"The score fell from {peak:.2f} to {values[-1]:.2f}.", conclusive=False)
