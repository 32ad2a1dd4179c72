"""What a policy would have done to recorded runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar

from midcourse.calibration._bounds import rate_interval
from midcourse.calibration._curves import Point, savings_curves, step_cap_tradeoff
from midcourse.calibration._quality import Quality, by_outcome, mean, measure_quality
from midcourse.calibration._replay import as_scheduled, halt_step
from midcourse.calibration._runs import Floats, Table, answer_score, by_task, fingerprints, labelled, task_of
from midcourse.policy import Policy
from midcourse.records import Usage
from midcourse.tables import ScoredRun

Halts: TypeAlias = Mapping[str, int]
"""The step at which each halted run is halted, by its id."""

_RESAMPLES = 200
_STEEPEST = 1_000


@dataclass(frozen=True)
class Cost:
    """Tokens, over all the runs.

    Attributes:
        agent_tokens: What the agent spent with no policy.
        agent_tokens_saved: Of that, what halts in failed runs spare.
        verifier: What the verifier spends, up to each halt.
        net_tokens_saved: The saving less the verifier's tokens, as a share of `agent_tokens`.
        break_even_price: The policy pays if a verifier's token costs less than this many of the agent's.
    """

    agent_tokens: int
    agent_tokens_saved: int
    verifier: Usage
    net_tokens_saved: float
    break_even_price: float


@dataclass(frozen=True)
class Evaluation:
    """A figure is None where the runs cannot give it.

    Attributes:
        false_halt_interval: A 95% interval that allows for runs that share a task.
        failed_steps_saved: The steps after the halt in failed runs, as a share of all their steps.
        baselines: The best that each simple rule can do on these very runs, with no more false halts than the policy.
        beats_step_cap: Whether the policy saves more than a step cap with as many false halts, beyond chance.
        false_accept_rate: Of the failed runs' scored answers, the share that reach the gate's threshold.
        false_reject_rate: Of the good runs' scored answers, the share that do not.
        warnings: What a reader must know before relying on the figures.
    """

    good_runs: int
    failed_runs: int
    false_halt_rate: float | None
    false_halt_interval: tuple[float, float] | None
    failed_runs_halted: float | None
    failed_steps_saved: float | None
    baselines: dict[str, dict[str, float]]
    beats_step_cap: bool | None
    false_accept_rate: float | None
    false_reject_rate: float | None
    cost: Cost | None
    quality: Quality
    warnings: list[str]


def evaluate(runs: Table, policy: Policy | str | PathLike[str]) -> Evaluation:
    """Replay a policy on labelled runs. For a fair measure, use runs of other tasks than it was calibrated on."""
    policy = policy if isinstance(policy, Policy) else Policy.load(policy)
    recorded = labelled(runs)
    runs = [as_scheduled(policy, run) for run in recorded]
    halts = {run.id: step for run in runs if (step := halt_step(policy, run))}
    good, failed = [run for run in runs if run.success], [run for run in runs if not run.success]
    false_halt_rate = mean([run.id in halts for run in good])
    baselines, beats_step_cap = {}, None
    if failed and false_halt_rate is not None:
        baselines = {name: _best_within(curve, false_halt_rate) for name, curve in savings_curves(recorded).items()}
        beats_step_cap = _beats_step_cap(runs, halts)
    right, wrong = by_outcome(runs, answer_score)
    return Evaluation(
        good_runs=len(good),
        failed_runs=len(failed),
        false_halt_rate=false_halt_rate,
        false_halt_interval=_interval(good, halts) if good else None,
        failed_runs_halted=mean([run.id in halts for run in failed]),
        failed_steps_saved=_steps_saved(failed, halts) if failed else None,
        baselines=baselines,
        beats_step_cap=beats_step_cap,
        false_accept_rate=mean([score >= policy.gate.threshold for score in wrong]),
        false_reject_rate=mean([score < policy.gate.threshold for score in right]),
        cost=_cost(runs, halts),
        quality=measure_quality(recorded),
        warnings=list(_warnings(policy, recorded, beats_step_cap)),
    )


def _spared(run: ScoredRun, halts: Halts) -> int:
    return run.steps - halts.get(run.id, run.steps)


def _steps_saved(failed: Sequence[ScoredRun], halts: Halts) -> float:
    return sum(_spared(run, halts) for run in failed) / sum(run.steps for run in failed)


def _interval(good: Sequence[ScoredRun], halts: Halts) -> tuple[float, float]:
    tasks = by_task(good).values()
    return rate_interval([sum(run.id in halts for run in task) for task in tasks], [len(task) for task in tasks])


def _best_within(curve: Sequence[Point], false_halt_rate: float) -> dict[str, float]:
    return max(point for point in curve if point.false_halt_rate <= false_halt_rate)._asdict()


def _beats_step_cap(runs: Sequence[ScoredRun], halts: Halts) -> bool:
    """Whether it leads in 95% of resamples of the tasks.

    The rival may give each run a cap at random. Otherwise scores that are mere noise could win, by halting a few
    runs at their first step.
    """
    tasks, task = np.unique([task_of(run) for run in runs], return_inverse=True)
    good, lengths, spared = np.array([(run.success, run.steps, _spared(run, halts)) for run in runs]).T
    random, wins = np.random.default_rng(0), 0
    for _ in range(_RESAMPLES):
        counts = np.bincount(random.integers(len(tasks), size=len(tasks)), minlength=len(tasks))[task]
        good_counts, failed_counts = counts * good, counts * (1 - good)
        halted = good_counts @ (spared > 0) / max(good_counts.sum(), 1)
        saved = failed_counts @ spared / max(failed_counts @ lengths, 1)
        wins += saved > _best_mix(halted, *step_cap_tradeoff(lengths, good_counts, failed_counts))
    return bool(wins >= 0.95 * _RESAMPLES)


def _best_mix(rate: float, halted: Floats, saved: Floats) -> float:
    """The height at `rate` of the lowest straight line that no point of the curve is above."""
    lowest = minimize_scalar(lambda slope: (saved + slope * (rate - halted)).max(), bounds=(0, _STEEPEST))
    return float(lowest.fun)


def _cost(runs: Sequence[ScoredRun], halts: Halts) -> Cost | None:
    total, saved, usage = 0, 0, Usage()
    for run in runs:
        halt = halts.get(run.id, run.steps)
        total += sum(row.agent_tokens for row in run.rows)
        usage = sum((row.usage for row in run.rows if row.step <= halt), usage)
        if not run.success:  # The step after a halt is not saved: it is being drafted while the verifier reads.
            saved += sum(row.agent_tokens for row in run.rows if row.step > halt + 1)
    spent = usage.input_tokens + usage.output_tokens
    return Cost(total, saved, usage, (saved - spent) / total, saved / spent) if total and spent else None


def _warnings(policy: Policy, runs: Sequence[ScoredRun], beats_step_cap: bool | None) -> Iterator[str]:
    if policy.fingerprint and (others := [each for each in fingerprints(runs) if each != policy.fingerprint]):
        yield (
            f"The policy was calibrated on verifier {policy.fingerprint}, and these scores come from "
            f"{', '.join(others)}, so its false-halt budget does not hold."
        )
    if beats_step_cap is False:
        yield "On these runs the verifier does no better than a step cap, on all runs or on a random share of them."
    if policy.retries:
        yield "The policy has retries. The replay takes them to change nothing, which live they would."
