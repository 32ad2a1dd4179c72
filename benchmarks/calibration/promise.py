"""Calibrate on many simulated samples, and measure each policy's false halts on a large fresh one."""

from itertools import product

import numpy as np

from benchmarks.calibration.simulated import simulate
from midcourse import SetupError
from midcourse.calibration import calibrate
from midcourse.calibration._runs import Steps, known_at_steps
from midcourse.monitors.calibrated import Signals

BUDGET = 0.05
CONFIDENCE = 0.9
TRIALS = {50: 400, 200: 100, 2000: 30}
TASK_SIZES = {"1": (1,), "1 to 4": (1, 2, 3, 4)}
FRESH_RUNS = 50_000


class FreshRuns:
    """Good runs with their signals worked out once, since replaying each policy on them all would take hours."""

    def __init__(self, runs):
        good = [run for run in runs if run.success]
        self.known = np.array([each for run in good for each in known_at_steps(run)])
        self.starts = np.flatnonzero(np.diff(Steps.of(good).owner, prepend=-1))

    def false_halt_rate(self, policy):
        (monitor,) = policy.monitors
        risks = (self.known @ [monitor.weights.get(name, 0) for name in Signals._fields]).round(6)
        return np.mean(np.maximum.reduceat(risks, self.starts) > monitor.threshold)


def false_halt_rates(fresh, samples, **options):
    """One rate for each sample that is not refused as too small."""
    rates = []
    for sample in samples:
        try:
            rates.append(fresh.false_halt_rate(calibrate(sample, **options)))
        except SetupError:
            continue
    return np.array(rates)


def report(seed):
    print(f"\nSimulated runs, {BUDGET:.0%} budget")
    print("runs  to a task  confidence  accepted  mean false halts  policies over budget")
    met = True
    for label, per_task in TASK_SIZES.items():
        fresh = FreshRuns(simulate(FRESH_RUNS, f"{seed} fresh", per_task=per_task))
        for (count, trials), confidence in product(TRIALS.items(), (None, CONFIDENCE)):
            samples = (simulate(count, f"{seed} {count} {trial}", per_task=per_task) for trial in range(trials))
            rates = false_halt_rates(fresh, samples, false_halts=BUDGET, confidence=confidence)
            line = f"{count:4}  {label:9}  {confidence or '':10}  {len(rates):4}/{trials:<3}"
            if len(rates) > 1:
                outcomes, limit = (rates > BUDGET, 1 - confidence) if confidence else (rates, BUDGET)
                kept = outcomes.mean() <= limit + 2 * standard_error(outcomes)
                line += f"  {rates.mean():8.2%} ± {standard_error(rates):.2%}  {np.mean(rates > BUDGET):6.1%}"
                line += "  kept" if kept else "  BROKEN"
                met &= kept
            print(line, flush=True)
    return met


def standard_error(values):
    return values.std(ddof=1) / len(values) ** 0.5
