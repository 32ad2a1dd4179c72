"""Labelled runs, and the steps at which they could have been halted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from midcourse.errors import SetupError
from midcourse.monitors.calibrated import Calibrated, Signals, signals
from midcourse.tables import Row, ScoredRun, read_table

Table: TypeAlias = str | PathLike[str] | Sequence[ScoredRun]
Floats: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.int_]
Flags: TypeAlias = NDArray[np.bool_]


def labelled(table: Table) -> list[ScoredRun]:
    runs = read_table(table) if isinstance(table, str | PathLike) else table
    if not runs:
        raise SetupError("The score table has no runs.")
    if all(run.success is None for run in runs):
        raise SetupError("No run has an outcome. Fill in `success`, or join a `run,success` table with --outcomes.")
    return [run for run in runs if run.success is not None]


def task_of(run: ScoredRun) -> str:
    """A run that names no task is a task of its own."""
    return f"task {run.task}" if run.task else f"run {run.id}"


def by_task(runs: Iterable[ScoredRun]) -> dict[str, list[ScoredRun]]:
    tasks = defaultdict(list)
    for run in runs:
        tasks[task_of(run)].append(run)
    return dict(tasks)


def fingerprints(runs: Iterable[ScoredRun]) -> list[str]:
    return sorted({row.verifier for run in runs for row in run.rows if row.verifier and row.score is not None})


def answer_score(run: ScoredRun) -> float | None:
    """The outcome belongs to the last answer, not to those that were sent back."""
    return run.rows[-1].score if run.rows[-1].final else None


def prefixes(run: ScoredRun) -> Iterator[tuple[Row, list[float]]]:
    """Each step at which an alarm would be a halt, with the scores so far. At the last step nothing is left to halt."""
    scores: list[float] = []
    for row in run.rows:
        if row.score is not None and not row.final and row.step < run.steps:
            scores.append(row.score)
            yield row, scores


def known_at_steps(run: ScoredRun) -> Iterator[Signals]:
    return (signals(scores, row.step, row.repeats) for row, scores in prefixes(run))


def risks_at_steps(monitor: Calibrated, run: ScoredRun) -> Iterator[float]:
    """By the very code that runs live, so that no rounding can part the two."""
    return map(monitor.risk, known_at_steps(run))


@dataclass(frozen=True)
class Steps:
    """The `prefixes` of some runs, end to end. A rule is an array with a risk for each.

    Attributes:
        owner: The index of the step's run.
        good: Whether that run succeeded.
        remaining: The steps that a halt here would spare.
    """

    runs: Sequence[ScoredRun]
    owner: Counts
    good: Flags
    remaining: Counts

    @classmethod
    def of(cls, runs: Sequence[ScoredRun]) -> Self:
        steps = [(i, run.success, run.steps - row.step) for i, run in enumerate(runs) for row, _ in prefixes(run)]
        owner, good, remaining = np.array(steps, dtype=int).reshape(-1, 3).T
        return cls(runs, owner, good.astype(bool), remaining)

    def tradeoff(self, risks: Floats) -> tuple[Floats, Floats]:
        """The false-halt rate and the share of failed steps saved, as the threshold falls past each good run's peak."""
        levels, ranks = np.unique(risks, return_inverse=True)
        offsets = self.owner * len(levels)  # Lifts each run above the last, so one running maximum serves them all.
        peaks = levels[np.maximum.accumulate(ranks + offsets) - offsets]
        is_last = np.diff(self.owner, append=-1) != 0
        until_next = self.remaining - np.where(is_last, 0, np.roll(self.remaining, -1))

        good_peaks = peaks[is_last & self.good]
        thresholds = np.unique([-np.inf, *good_peaks])[::-1]
        halted = _weight_above(thresholds, good_peaks, np.ones_like(good_peaks))
        saved = _weight_above(thresholds, peaks[~self.good], until_next[~self.good].astype(float))
        good_runs = sum(bool(run.success) for run in self.runs)
        failed_steps = sum(run.steps for run in self.runs if not run.success)
        return halted / max(good_runs, 1), saved / max(failed_steps, 1)


def _weight_above(thresholds: Floats, values: Floats, weights: Floats) -> Floats:
    order = np.argsort(-values)
    return np.append(0, np.cumsum(weights[order]))[np.searchsorted(-values[order], -thresholds)]
