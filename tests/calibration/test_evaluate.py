from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midcourse import Budget, Policy, Usage
from midcourse.calibration import evaluate
from midcourse.calibration._curves import savings_curves
from midcourse.calibration._replay import halt_step
from midcourse.testing import ScriptedVerifier
from tests.agents import TASK, agent, searches
from tests.calibration.runs import floor, run

COST = {"usage": Usage(1, 9, 5, 1), "agent_tokens": 100}
RUNS = [
    run("halted by mistake", True, [0.1, 0.9], answer=0.9, **COST),
    run("rejected by mistake", True, [0.6, 0.8], answer=0.4, **COST),
    run("caught", False, [0.6, 0.2, 0.2, 0.2], answer=0.1, **COST),
    run("missed", False, [0.9, 0.8], answer=0.5, **COST),
    run("unlabelled", None, [0.0] * 9, **COST),
]


def test_the_figures_are_those_worked_out_by_hand():
    result = evaluate(RUNS, floor(0.5))
    assert (result.good_runs, result.failed_runs) == (2, 2)
    assert (result.false_halt_rate, result.failed_runs_halted, result.failed_steps_saved) == (1 / 2, 1 / 2, 3 / 8)
    assert (result.false_accept_rate, result.false_reject_rate) == (1 / 2, 1 / 2)
    assert result.baselines["step_cap"] == {"false_halt_rate": 0, "failed_steps_saved": 2 / 8}
    assert result.baselines["floor"] == {"false_halt_rate": 1 / 2, "failed_steps_saved": 4 / 8}
    assert asdict(result.cost) == {
        "agent_tokens": 1400,
        "agent_tokens_saved": 200,
        "verifier": asdict(Usage(9, 81, 45, 9)),
        "net_tokens_saved": (200 - 90) / 1400,
        "break_even_price": 200 / 90,
    }
    assert asdict(result.quality) == pytest.approx(
        {
            "auc": 3.5 / 4,
            "first_auc": 0.5 / 4,
            "gate_auc": 3 / 4,
            "tie_rate": 1 / 4,
            "signal_to_noise": 0.35 / (0.05**2 + 0.3**2) ** 0.5,
            "voc_good": 1,
            "voc_failed": (-1 - 0.6**0.5) / 2,
        }
    )


def test_an_alarm_at_the_last_step_is_no_halt():
    result = evaluate([run("a", True, [0.9, 0.1]), run("b", False, [0.9, 0.1])], floor(0.5))
    assert (result.false_halt_rate, result.failed_runs_halted) == (0, 0)


@pytest.mark.parametrize("success", [True, False])
def test_what_the_runs_cannot_show_is_left_blank(success):
    result = evaluate([run("a", success, [None, None])], Policy())
    assert (result.failed_steps_saved if success else result.false_halt_rate) is None
    assert (result.cost, result.beats_step_cap, result.false_accept_rate, result.quality.auc) == (None,) * 4
    assert "has retries" in result.warnings[0]


@pytest.mark.parametrize("options", [{"every": 3}, {"every": "adaptive"}, {"budget": Budget(requests=3)}])
def test_the_replay_skips_the_scores_that_the_live_policy_skips(options):
    scores, policy = [0.9, 0.9, 0.9, 0.1, 0.1, 0.1, 0.1], floor(0.5, **options)
    record = agent([*searches(7), "Done."], ScriptedVerifier(scores), policy=policy).invoke(TASK)["verification"]
    result = evaluate([run("a", False, scores, answer=0.9, usage=Usage(1))], policy)
    assert result.failed_steps_saved == (8 - len(record["scores"])) / 8 < 4 / 8


LEVELS = [0.0, 0.25, 0.5, 1.0]
SCORES = st.lists(st.sampled_from([None, *LEVELS]), min_size=1, max_size=6)


@given(st.lists(SCORES, min_size=1, max_size=4), st.lists(SCORES, min_size=1, max_size=4))
def test_the_curves_are_what_replaying_each_threshold_gives(good, failed):
    good, failed = [run("g", True, each) for each in good], [run("f", False, each) for each in failed]

    def point(halt):
        saved = sum(each.steps - (halt(each) or each.steps) for each in failed) / sum(each.steps for each in failed)
        return sum(bool(halt(each)) for each in good) / len(good), saved

    def best(points):
        return sorted({a for a in points if not any(b != a and b[0] <= a[0] and b[1] >= a[1] for b in points)})

    floors = [point(lambda each, level=level: halt_step(floor(level), each)) for level in [*LEVELS, 2]]
    caps = [point(lambda each, cap=cap: cap if cap < each.steps else None) for cap in range(1, 7)]
    curves = savings_curves(good + failed, floor(0.5))
    assert (curves["policy"], curves["step_cap"]) == (best(floors), best(caps))
