import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midcourse import Budget, Gate, Policy, Score, SetupError
from midcourse.ledger import Ledger
from midcourse.monitors import Alarm, Stall
from midcourse.policy import decide_answer, replay
from midcourse.records import Reading

GOOD_CURVE = [0.03, 0.02, 0.02, 0.02, 0.03, 0.06, 0.04, 0.04, 0.13, 0.17, 0.23, 0.39, 0.35, 0.37, 0.45, 0.86]
maybe_scores = st.none() | st.floats(0, 1)


def decisions(values, policy=None):
    found = replay(policy or Policy(), (Reading(step, value) for step, value in enumerate(values, 1)))
    return [(decision.step, decision.action) for decision in found]


def noisy(values, spread, seed):
    rng = random.Random(seed)
    return [min(1, max(0, value + rng.gauss(0, spread))) for value in values]


@pytest.mark.parametrize("stretch", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("spread", [0, 0.02, 0.05])
def test_curves_like_a_good_runs_are_never_halted(stretch, spread):
    curve = [value for value in GOOD_CURVE for _ in range(stretch)]
    for seed in range(20):
        assert "halt" not in dict(decisions(noisy(curve, spread, seed))).values()


def test_a_slow_climb_and_a_high_plateau_are_left_alone():
    assert decisions([step / 300 for step in range(300)]) == []
    assert decisions([0.8] * 300) == []


def test_a_low_flat_score_is_halted_by_step_60_even_with_jitter():
    for seed in range(20):
        step, action = decisions(noisy([0.03] * 60, 0.01, seed))[-1]
        assert action == "halt"
        assert step <= 60


def test_a_stall_is_seen_at_a_sparse_cadence():
    assert decisions([None if step % 10 else 0.03 for step in range(1, 101)])[-1] == (80, "halt")


def test_one_stray_reading_is_no_collapse():
    assert decisions([0.8, 0.8, 0.8, 0.1, 0.8, 0.8]) == []
    assert decisions([0.1, 0.1, 0.6, 0.1, 0.1, 0.1]) == []


def test_missing_scores_raise_no_alarm():
    assert decisions([0.03] * 20 + [None] * 100) == []


@given(st.lists(st.tuples(maybe_scores, st.integers(0, 10)), max_size=90), st.integers(0, 4))
def test_mid_run_retries_stay_in_budget_and_a_halt_comes_only_after_them(steps, retries):
    readings = [Reading(step, value, repeats=repeats) for step, (value, repeats) in enumerate(steps, 1)]
    actions = [decision.action for decision in replay(Policy(retries=retries), readings)]
    assert actions == (["retry"] * retries + ["halt"])[: len(actions)]


@given(st.integers(0, 6))
def test_a_lasting_alarm_always_ends_the_run(retries):
    policy = Policy(monitors=[lambda history: Alarm("always")], retries=retries)
    assert decisions([0.5] * 10, policy)[-1] == (retries + 1, "halt")


@given(st.lists(maybe_scores, min_size=5), st.builds(Gate, threshold=st.floats(0, 1), retries=st.integers(0, 4)))
def test_the_gate_always_ends_within_its_budget_and_accepts_only_a_real_pass(values, gate):
    ledger = Ledger.start()
    for step, value in enumerate(values, 1):
        ledger = ledger.with_reading(Reading(step, value, final=True))
        decision = decide_answer(gate, ledger, Score(value, cause="timeout" if value is None else None))
        assert (decision.action == "accept") == (value is not None and value >= gate.threshold)
        if decision.action != "retry":
            break
        ledger = ledger.with_decision(decision)
    assert decision.action != "retry"
    assert len(ledger.decisions) <= gate.retries


@pytest.mark.parametrize(
    "build",
    [
        lambda: Gate(threshold=1.5),
        lambda: Gate(threshold=float("nan")),
        lambda: Policy(retries=-1),
        lambda: Policy(every=0),
        lambda: Policy(exempt_tools="poll"),
        lambda: Policy(retry=1),
        lambda: Policy(monitors=[Stall]),
        lambda: Budget(requests=0),
    ],
)
def test_nonsense_is_refused_at_construction(build):
    with pytest.raises(ValueError, match="validation error"):
        build()


def test_a_policy_survives_its_file(tmp_path):
    policy = Policy(monitors=[Stall(warmup=5)], gate=Gate(threshold=0.7), every="adaptive", exempt_tools=["wait"])
    policy.save(tmp_path / "policy.json")
    assert Policy.load(tmp_path / "policy.json") == policy


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "line 1"),
        ('{"version": 2}', '"version": 1'),
        ('{"version": 1, "gate": {"threshold": 7}}', "gate.threshold"),
    ],
)
def test_a_bad_policy_file_names_its_cause(tmp_path, text, cause):
    (tmp_path / "policy.json").write_text(text)
    with pytest.raises(SetupError, match=cause):
        Policy.load(tmp_path / "policy.json")
