import random

import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.calibration.promise import FreshRuns, false_halt_rates, standard_error
from benchmarks.calibration.simulated import simulate
from midcourse.calibration import calibrate
from midcourse.calibration._bounds import Promise, rate_interval
from tests.calibration.runs import run


@pytest.mark.parametrize(("count", "exceeding"), [(19, 0), (38, 0), (39, 1), (99, 4), (1999, 99)])
def test_the_threshold_is_the_conformal_quantile(count, exceeding):
    assert Promise(0.05, None, 1).threshold(range(count), count) == count - 1 - exceeding


@pytest.mark.parametrize("count", [59, 200, 2000])
def test_with_confidence_it_is_the_most_that_an_exact_binomial_test_allows(count):
    exceeding = count - 1 - Promise(0.05, 0.95, 1).threshold(range(count), count)
    within, beyond = (binomtest(errors, count, 0.05, "less").pvalue for errors in (exceeding, exceeding + 1))
    assert within <= 0.05 < beyond


@pytest.mark.parametrize("confidence", [None, 0.9])
def test_runs_that_share_a_task_need_the_allowance_they_get(confidence):
    """At the worst, a task's runs are identical. Values are uniform, so a threshold's true error rate is known."""
    rng, tasks, size, aware, naive = random.Random(0), 50, 10, [], []
    for _ in range(500):
        values = [rng.random() for _ in range(tasks)] * size
        aware.append(1 - Promise(0.05, confidence, size).threshold(values, tasks))
        naive.append(1 - Promise(0.05, confidence, 1).threshold(values, tasks * size))
    if confidence:
        assert np.mean(np.greater(aware, 0.05)) <= 0.1 < np.mean(np.greater(naive, 0.05))
    else:
        assert 0.03 < np.mean(aware) <= 0.05 < np.mean(naive)


@pytest.mark.parametrize(("count", "per_task", "trials"), [(50, (1,), 200), (150, (1, 2, 3, 4), 20)])
def test_the_budget_is_kept_and_used_on_fresh_runs(count, per_task, trials):
    fresh = FreshRuns(simulate(2000, "fresh", per_task=per_task))
    rates = false_halt_rates(fresh, (simulate(count, seed, per_task=per_task) for seed in range(trials)))
    assert len(rates) == trials
    assert 0.015 < rates.mean() <= 0.05 + 2 * standard_error(rates)


def test_no_run_of_a_task_that_sets_the_threshold_is_fitted_to(monkeypatch):
    seen = {}

    def choose(runs, budget):
        seen["fitted"] = {each.task for each in runs}
        return {"score": -1}

    def risks(monitor, each):
        seen.setdefault("held out", set()).add(each.task)
        return [0.0]

    monkeypatch.setattr("midcourse.calibration._calibrate.choose_weights", choose)
    monkeypatch.setattr("midcourse.calibration._calibrate.risks_at_steps", risks)
    calibrate([run(f"r{i}", i % 3 > 0, [0.5, 0.5], task=f"t{i // 3}") for i in range(300)])
    assert len(seen["fitted"]) == 40
    assert len(seen["held out"] - seen["fitted"]) == 60


@pytest.mark.parametrize("errors", [0, 7, 100])
def test_the_interval_is_exact_for_independent_runs_and_counts_copies_once(errors):
    exact = tuple(binomtest(errors, 100).proportion_ci())
    counts = [1] * errors + [0] * (100 - errors)
    assert rate_interval(counts, [1] * 100) == pytest.approx(exact)
    assert rate_interval([count * 5 for count in counts], [5] * 100) == pytest.approx(exact)
