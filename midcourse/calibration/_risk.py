"""Choosing the weights of the risk, by cross-validation. The threshold is set later, on runs that are not seen here."""

import warnings
from collections.abc import Sequence
from itertools import product

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from midcourse._text import digest
from midcourse.calibration._runs import Counts, Flags, Floats, Steps, by_task, known_at_steps, task_of
from midcourse.monitors.calibrated import Signals
from midcourse.tables import ScoredRun

# With too few runs to compare them, the first is used.
_SIMPLE_RULES = (
    {"logit_recent": -1.0, "log_step": 1.0},
    {"log_step": 1.0},
    {"logit": -1.0},
    {"logit_mean": -1.0},
    {"logit_recent": -1.0, "log_step": 1.0, "log_repeats": 2.0},
    {"voc": -1.0, "log_step": 1.0},
)
_TASKS_TO_COMPARE = 5
_TASKS_TO_FIT = 15
_FOLDS = 5
_URGENCIES = (0.25, 0.5, 1.0)
_PENALTIES = (10.0, 100.0)


def choose_weights(runs: Sequence[ScoredRun], budget: float) -> dict[str, float]:
    """The weights that save most at about this budget: a logistic model's or, with few runs, a simple rule's."""
    steps = Steps.of(runs)
    tasks = min(len(by_task(runs[i] for i in np.unique(steps.owner[side]))) for side in (steps.good, ~steps.good))
    if tasks < _TASKS_TO_COMPARE:
        return _SIMPLE_RULES[0]
    known = np.array([each for run in runs for each in known_at_steps(run)])
    # The model can express every simple rule, so a rule that beats it on many runs mostly does so by luck.
    if tasks >= _TASKS_TO_FIT and (weights := _best_model(steps, known, budget)):
        return weights
    return max(
        _SIMPLE_RULES, key=lambda rule: _merit(steps, known @ [rule.get(name, 0) for name in Signals._fields], budget)
    )


def _best_model(steps: Steps, known: Floats, budget: float) -> dict[str, float]:
    scaler = StandardScaler().fit(known)
    scaled, folds = scaler.transform(known), _folds(steps)
    best = max(
        product(_URGENCIES, _PENALTIES),
        key=lambda setting: _merit(steps, _out_of_fold(steps, scaled, folds, *setting), budget),
    )
    weights = (_fit(steps, scaled, folds >= 0, *best).coef_[0] / scaler.scale_).round(4).tolist()
    return {name: weight for name, weight in zip(Signals._fields, weights, strict=True) if weight}


def _merit(steps: Steps, risks: Floats, budget: float) -> float:
    """The mean saving from half the budget to one and a half times it. At one rate alone it is mostly luck."""
    halted, saved = steps.tradeoff(risks)
    return float(saved[np.searchsorted(halted, budget * np.linspace(0.5, 1.5, 21), side="right") - 1].mean())


def _folds(steps: Steps) -> Counts:
    """Each step's fold. A task stays in one, and each gets its share of the tasks with good and with failed runs."""
    tasks = by_task(steps.runs[i] for i in np.unique(steps.owner))
    order = sorted(tasks, key=lambda task: (sorted({bool(run.success) for run in tasks[task]}), digest(task)))
    fold_of = {task: place % _FOLDS for place, task in enumerate(order)}
    return np.array([fold_of.get(task_of(run), 0) for run in steps.runs])[steps.owner]


def _out_of_fold(steps: Steps, scaled: Floats, folds: Counts, urgency: float, penalty: float) -> Floats:
    risks = np.empty(len(scaled))
    for fold in range(_FOLDS):
        model = _fit(steps, scaled, folds != fold, urgency, penalty)
        risks[folds == fold] = model.decision_function(scaled[folds == fold])
    return risks


def _fit(steps: Steps, scaled: Floats, chosen: Flags, urgency: float, penalty: float) -> LogisticRegression:
    """A failed run's step weighs more the more is left to save: `remaining ** urgency`.

    The weights add up to the number of runs, not steps, because one run's steps are far from independent.
    """
    failed = ~steps.good[chosen]
    weights = np.where(failed, steps.remaining[chosen] ** urgency, 1)
    for side in (failed, ~failed):
        weights[side] *= len(np.unique(steps.owner[chosen])) / 2 / weights[side].sum()
    # The solver complains when there is nothing to learn, but gives the right weights: zeros.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LogisticRegression(C=1 / penalty, solver="newton-cholesky").fit(scaled[chosen], failed, weights)
