"""Calibrate on half the tasks of a recorded score set, and replay on the other half."""

import random

import numpy as np

from midcourse.calibration import calibrate, evaluate
from midcourse.calibration._runs import by_task
from midcourse.tables import read_table

BUDGET = 0.05
MOST_FALSE_HALTS = 0.055
TARGETS = {"hotpotqa": 0.11, "math": 0.13, "chess": 0.09}
SPLITS = 10


def report(folder, seed, *, with_peer):
    met = True
    for name, target in TARGETS.items():
        runs = read_table(folder / f"{name}.csv.gz")
        splits = [measure(*halves(runs, f"{seed} {split}"), with_peer) for split in range(SPLITS)]
        print(f"\n{name}: mean ± standard error over {SPLITS} splits\n{'':28}{'false halts':>14}{'steps saved':>16}")
        for method in splits[0]:
            figures = np.array([split[method] for split in splits])
            means, errors = figures.mean(axis=0), figures.std(axis=0, ddof=1) / SPLITS**0.5
            print(f"{method:28}{means[0]:7.2%} ± {errors[0]:.2%}{means[1]:8.2%} ± {errors[1]:.2%}")
        halted, saved = np.mean([split["midcourse"] for split in splits], axis=0)
        reached = halted <= MOST_FALSE_HALTS and saved >= target
        print(f"{'target':28}{MOST_FALSE_HALTS:7.2%}{target:16.2%}   {'met' if reached else 'MISSED'}", flush=True)
        met &= reached
    return met


def halves(runs, seed):
    tasks = list(by_task(runs).values())
    random.Random(seed).shuffle(tasks)
    middle = len(tasks) // 2
    return ([run for task in half for run in task] for half in (tasks[:middle], tasks[middle:]))


def measure(seen, unseen, with_peer):
    """Each method's (false halts, steps saved). A "matched" one has its threshold set on `unseen`, in hindsight."""
    result = evaluate(unseen, calibrate(seen, false_halts=BUDGET))
    figures = {"midcourse": (result.false_halt_rate, result.failed_steps_saved)}
    if with_peer:
        from benchmarks.calibration.peer import e_valuator

        figures |= e_valuator(seen, unseen, BUDGET, result.false_halt_rate)
    return figures | {f"{name}, matched": tuple(point.values()) for name, point in result.baselines.items()}
