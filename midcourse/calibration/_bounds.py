"""How many errors a threshold may make on a sample and still keep its promise on new runs.

Tasks are taken to be independent draws. Runs of one task may be as alike as they please.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, betaincinv, rel_entr

from midcourse.errors import SetupError

_SLACK = 1e-9  # 0.05 * 20 must count as 1.


@dataclass(frozen=True)
class Promise:
    """An error rate of at most `rate`: on average over calibration sets, or with probability `confidence`.

    Attributes:
        largest: The most runs that one task contributes.
    """

    rate: float
    confidence: float | None
    largest: int

    def holds(self, errors: int, runs: float, tasks: int) -> bool:
        # A task's loss, (its errors - rate * its runs) / largest + rate, lies between 0 and 1, and its mean is at most
        # `rate` just when the error rate over runs is. With one run to a task, this sum is the count of errors.
        loss = (errors - self.rate * runs) / self.largest + self.rate * tasks
        if self.confidence is None:  # Conformal risk control: allow for a next task with the worst loss.
            return loss + 1 <= self.rate * (tasks + 1) + _SLACK
        if errors >= self.rate * runs:
            return False
        chance = float(bdtr(math.ceil(loss - _SLACK), tasks, self.rate))
        if self.largest > 1:  # The binomial tail is exact only for losses of 0 or 1. This is Hoeffding-Bentkus.
            mean = max(loss / tasks, 0)
            divergence = rel_entr(mean, self.rate) + rel_entr(1 - mean, 1 - self.rate)
            chance = min(math.e * chance, math.exp(-tasks * divergence))
        return chance <= 1 - self.confidence

    def threshold(self, values: Sequence[float], tasks: int) -> float:
        """The lowest of the values that few enough others exceed. `require` must have passed."""
        too_many = bisect_left(range(len(values)), True, key=lambda errors: not self.holds(errors, len(values), tasks))
        return sorted(values, reverse=True)[too_many - 1]

    def require(self, runs: int, tasks: int, kind: str) -> None:
        """Say how many runs it takes, if even a threshold that makes no error on these would promise too little."""
        if self.holds(0, runs, tasks):
            return
        each = runs / tasks if tasks else 1
        needed = bisect_left(range(2**31 - 1), True, key=lambda count: self.holds(0, count * each, count))
        confidence = f" with {self.confidence * 100:g}% confidence" if self.confidence else ""
        shared = f" Runs of one task count for less, and one task here has {self.largest}." if self.largest > 1 else ""
        raise SetupError(
            f"A budget of {self.rate * 100:g}%{confidence} needs at least {math.ceil(needed * each):,} {kind}, and "
            f"there are {runs:,}.{shared} Label more runs, of new tasks, or raise the budget."
        )


def rate_interval(errors: Sequence[int], runs: Sequence[int]) -> tuple[float, float]:
    """A 95% Clopper-Pearson interval from each task's counts, with the sample shrunk by how alike a task's runs are."""
    total, rate = sum(runs), sum(errors) / sum(runs)
    if 0 < rate < 1 and len(runs) > 1:
        spread = float(np.square(np.subtract(errors, np.multiply(runs, rate))).sum())
        size = total / max(1, spread / (total * rate * (1 - rate)))
    else:  # There is no telling how alike they are, so assume the worst.
        size = total**2 / float(np.square(runs).sum())
    hits, misses = size * rate, size * (1 - rate)
    return (
        float(betaincinv(hits, misses + 1, 0.025)) if hits else 0.0,
        float(betaincinv(hits + 1, misses, 0.975)) if misses else 1.0,
    )
