"""From labelled runs to a policy that keeps a stated error rate."""

import math
import random
from collections.abc import Sequence
from typing import Literal

from midcourse._text import digest
from midcourse.calibration._bounds import Promise
from midcourse.calibration._risk import choose_weights
from midcourse.calibration._runs import (
    Table,
    answer_score,
    by_task,
    fingerprints,
    labelled,
    prefixes,
    risks_at_steps,
    task_of,
)
from midcourse.errors import SetupError
from midcourse.monitors import Calibrated
from midcourse.policy import Gate, Policy
from midcourse.tables import ScoredRun

_HELD_OUT = 0.6


def calibrate(
    runs: Table,
    *,
    false_halts: float = 0.05,
    false_accepts: float | None = None,
    false_rejects: float | None = None,
    confidence: float | None = None,
) -> Policy:
    """Fit a policy that halts at most `false_halts` of good runs, and saves as many failed steps as it can.

    Args:
        runs: The path of a score table, or the runs read from one. Those with no outcome are left out.
        false_accepts: Set the gate so that it accepts at most this share of wrong answers.
        false_rejects: Or so that it rejects at most this share of right ones.
        confidence: Keep the budgets with this probability, rather than on average over calibration sets.

    Raises:
        SetupError: The runs are too few for a budget. The message says how many it takes.
    """
    shares = {
        "false-halt budget": false_halts,
        "false-accept budget": false_accepts,
        "false-reject budget": false_rejects,
        "confidence": confidence,
    }
    for name, share in shares.items():
        if share is not None and not 0 < share < 1:
            raise SetupError(f"The {name} must be above 0 and below 1, such as 0.05 for 5%. It is {share:g}.")
    runs = labelled(runs)
    verifiers = fingerprints(runs)
    if len(verifiers) > 1:
        raise SetupError(f"The scores come from several verifiers ({', '.join(verifiers)}). Calibrate one at a time.")
    return Policy(
        gate=_gate(runs, false_accepts, false_rejects, confidence),
        monitors=(_monitor(runs, false_halts, confidence),),
        retries=0,
        every=_schedule(runs),
        fingerprint=verifiers[0] if verifiers else None,
    )


def _monitor(runs: Sequence[ScoredRun], rate: float, confidence: float | None) -> Calibrated:
    """Split conformal: some tasks' good runs set the threshold, and all the other tasks' runs choose the weights."""
    if not any(next(prefixes(run), None) for run in runs):
        raise SetupError("No run has a score before its last step, so there is nowhere to halt.")
    tasks = by_task(run for run in runs if run.success)
    promise = _promise(tasks, rate, confidence, "good runs")
    held_out: list[ScoredRun] = []
    taken: set[str] = set()
    # Seeded by the names, so the same table gives the same policy, and another table gets a shuffle of its own.
    names = sorted(tasks)
    random.Random(digest("".join(names), 8)).shuffle(names)
    for task in names:
        if len(taken) >= _HELD_OUT * len(tasks) and promise.holds(0, len(held_out), len(taken)):
            break
        taken.add(task)
        held_out += tasks[task]

    weights = choose_weights([run for run in runs if task_of(run) not in taken], rate)
    monitor = Calibrated(false_halts=rate, confidence=confidence, threshold=0, weights=weights)
    peaks = [max(risks_at_steps(monitor, run), default=-math.inf) for run in held_out]
    threshold = promise.threshold(peaks, len(taken))
    if threshold == -math.inf:  # Good runs end before they can be halted, so any threshold keeps the promise.
        threshold = min(risk for run in runs for risk in risks_at_steps(monitor, run)) - 1
    return monitor.model_copy(update={"threshold": threshold})


def _gate(
    runs: Sequence[ScoredRun], false_accepts: float | None, false_rejects: float | None, confidence: float | None
) -> Gate:
    if false_accepts and false_rejects:
        raise SetupError("The gate has one threshold, so budget either false accepts or false rejects.")
    if not (rate := false_accepts or false_rejects):
        return Gate()
    good = bool(false_rejects)
    answers = [(run, score) for run in runs if run.success == good and (score := answer_score(run)) is not None]
    tasks = by_task(run for run, _ in answers)
    promise = _promise(tasks, rate, confidence, f"{'good' if good else 'failed'} runs that end in a `final` score")
    if good:
        return Gate(threshold=-promise.threshold([-score for _, score in answers], len(tasks)))
    highest = promise.threshold([score for _, score in answers], len(tasks))
    if highest == 1:
        raise SetupError(f"Too many wrong answers score a full 1 for any gate to accept only {rate * 100:g}% of them.")
    # Each retry would be one more chance for a wrong answer to pass.
    return Gate(threshold=math.nextafter(highest, 1), retries=0)


def _promise(tasks: dict[str, list[ScoredRun]], rate: float, confidence: float | None, kind: str) -> Promise:
    sizes = [len(runs) for runs in tasks.values()]
    promise = Promise(rate, confidence, largest=max(sizes, default=1))
    promise.require(sum(sizes), len(sizes), kind)
    return promise


def _schedule(runs: Sequence[ScoredRun]) -> int | Literal["adaptive"]:
    """Score as often as the table did: more looks at a good run would be more chances to halt it."""
    stride = math.gcd(*(row.step for run in runs for row, _ in prefixes(run)))
    skips = any(row.cause == "skipped" for run in runs for row in run.rows)
    return "adaptive" if stride == 1 and skips else stride
