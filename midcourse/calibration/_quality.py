"""How well a verifier's scores tell good runs from failed ones, whatever the policy."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, pvariance

from sklearn.metrics import roc_auc_score

from midcourse.calibration._runs import answer_score
from midcourse.monitors import voc
from midcourse.tables import ScoredRun


@dataclass(frozen=True)
class Quality:
    """A figure is None where the runs cannot give it.

    Attributes:
        auc: The chance that a good run's last mid-run score is above a failed run's. A tie counts as half.
        first_auc: The same for the first score.
        gate_auc: The same for the answer's score.
        tie_rate: The chance that the two last mid-run scores are equal.
        signal_to_noise: The mean of their difference, over its standard deviation.
        voc_good: The mean VOC of good runs.
    """

    auc: float | None
    first_auc: float | None
    gate_auc: float | None
    tie_rate: float | None
    signal_to_noise: float | None
    voc_good: float | None
    voc_failed: float | None


def measure_quality(runs: Sequence[ScoredRun]) -> Quality:
    good, failed = by_outcome(runs, lambda run: next(reversed(_scores(run)), None))
    good_vocs, failed_vocs = by_outcome(runs, lambda run: voc(_scores(run)))
    tie_rate = signal_to_noise = None
    if good and failed:
        tie_rate = sum(map(Counter(good).__getitem__, failed)) / (len(good) * len(failed))
        if noise := math.sqrt(pvariance(good) + pvariance(failed)):
            signal_to_noise = (fmean(good) - fmean(failed)) / noise
    return Quality(
        auc=_auc(good, failed),
        first_auc=_auc(*by_outcome(runs, lambda run: next(iter(_scores(run)), None))),
        gate_auc=_auc(*by_outcome(runs, answer_score)),
        tie_rate=tie_rate,
        signal_to_noise=signal_to_noise,
        voc_good=mean(good_vocs),
        voc_failed=mean(failed_vocs),
    )


def by_outcome(runs: Sequence[ScoredRun], read: Callable[[ScoredRun], float | None]) -> tuple[list[float], list[float]]:
    """The good runs' values and the failed runs', where they have one."""
    good: list[float] = []
    failed: list[float] = []
    for run in runs:
        if (value := read(run)) is not None:
            (good if run.success else failed).append(value)
    return good, failed


def mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _scores(run: ScoredRun) -> list[float]:
    return [row.score for row in run.rows if row.score is not None and not row.final]


def _auc(good: list[float], failed: list[float]) -> float | None:
    return float(roc_auc_score([1] * len(good) + [0] * len(failed), good + failed)) if good and failed else None
