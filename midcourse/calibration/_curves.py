"""What each rule saves, and at what cost in good runs, at every setting of its threshold."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from midcourse.calibration._runs import Counts, Floats, Steps, Table, labelled, prefixes, risks_at_steps
from midcourse.monitors import Calibrated, voc
from midcourse.policy import Policy

_WARMUPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_VOC_SCORES = 100


class Point(NamedTuple):
    false_halt_rate: float
    failed_steps_saved: float


def savings_curves(runs: Table, policy: Policy | None = None) -> dict[str, list[Point]]:
    """Savings against false halts for "step_cap", "floor" and "voc", and for a calibrated policy's risk as "policy".

    Each curve starts at no false halts, and rises in both. The floor and VOC get their best warm-up at every point.
    """
    runs = labelled(runs)
    steps = Steps.of(runs)
    readings = [
        (row.step, -scores[-1], -rho if (rho := voc(scores[-_VOC_SCORES:])) is not None else -np.inf)
        for run in runs
        for row, scores in prefixes(run)
    ]
    numbers, lowness, decline = np.array(readings).reshape(-1, 3).T
    lengths, good = np.array([(run.steps, run.success) for run in runs]).T
    curves = {"step_cap": _frontier([step_cap_tradeoff(lengths, good, 1 - good)])}
    for name, risks in (("floor", lowness), ("voc", decline)):
        curves[name] = _frontier(steps.tradeoff(np.where(numbers < warmup, -np.inf, risks)) for warmup in _WARMUPS)
    for monitor in policy.monitors if policy else ():
        if isinstance(monitor, Calibrated):
            risks = np.array([risk for run in runs for risk in risks_at_steps(monitor, run)])
            curves["policy"] = _frontier([steps.tradeoff(risks)])
    return curves


def step_cap_tradeoff(lengths: Counts, good: Counts, failed: Counts) -> tuple[Floats, Floats]:
    """As `Steps.tradeoff`, for a cap that falls from the longest run's length to 1. It needs no scores.

    `good` and `failed` say how many times each run counts as one.
    """
    good_reaching, failed_reaching = (np.bincount(lengths, side)[:0:-1].cumsum() for side in (good, failed))
    halted, saved = np.append(0, good_reaching), np.append(0, failed_reaching.cumsum())
    return halted[:-1] / max(halted[-1], 1), saved[:-1] / max(saved[-1], 1)


def _frontier(tradeoffs: Iterable[tuple[Floats, Floats]]) -> list[Point]:
    """The points that no other beats."""
    halted, saved = np.concatenate(list(tradeoffs), axis=1)
    order = np.lexsort((-saved, halted))
    best = order[np.diff(np.maximum.accumulate(saved[order]), prepend=-1) > 0]
    return list(map(Point, halted[best].tolist(), saved[best].tolist()))
