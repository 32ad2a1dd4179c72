"""Calibrate on half the tasks of a recorded score set, and replay on the other half."""

import random

import numpy as np

from midcourse.calibration import calibrate, evaluate
from midcourse.calibration._runs import Steps, by_task, prefixes
from midcourse.tables import read_runs

BUDGET = 0.05
MOST_FALSE_HALTS = 0.055
TARGETS = {"hotpotqa": 0.11, "math": 0.13, "chess": 0.09}
SPLITS = 10


def report(folder, seed, *, with_peer):
    met = True
    for name, target in TARGETS.items():
        runs = read_runs(folder / f"{name}.csv.gz")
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
        figures |= e_valuator(seen, unseen, result.false_halt_rate)
    return figures | {f"{name}, matched": tuple(point.values()) for name, point in result.baselines.items()}


def e_valuator(seen, unseen, false_halt_rate):
    """The published package with its defaults, counted by the same rule: an alarm at the last step is no halt."""
    from evaluator import EValuator

    peer = EValuator(alphas=[BUDGET])
    peer.fit(as_frame((run, run.rows[: index + 1]) for run in seen for index in range(len(run.rows))))
    steps = ((run, run.rows[: len(scores)]) for run in unseen for _, scores in prefixes(run))
    evidence = peer.apply(as_frame(steps))["PAC_e_val"].to_numpy()

    tradeoff = Steps.of(unseen).tradeoff
    alarms = np.where(evidence > peer.thresholds[BUDGET], 1, -np.inf)
    matched = max(point for point in zip(*tradeoff(evidence), strict=True) if point[0] <= false_halt_rate)
    return {"e-valuator, same budget": [figures[-1] for figures in tradeoff(alarms)], "e-valuator, matched": matched}


def as_frame(steps):
    import pandas as pd

    records = [(run.id, rows[-1].step, int(run.success), [row.score for row in rows]) for run, rows in steps]
    return pd.DataFrame(records, columns=["uq_problem_idx", "num_steps", "solved", "judge_probability_series"])
