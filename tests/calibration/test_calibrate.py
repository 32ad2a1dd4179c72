import random
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.calibration.simulated import simulate
from midcourse import Policy, SetupError
from midcourse.calibration import calibrate, evaluate
from midcourse.calibration._replay import halt_step
from midcourse.calibration._runs import prefixes, risks_at_steps
from midcourse.monitors import Calibrated
from midcourse.monitors.calibrated import signals
from midcourse.policy import replay
from midcourse.tables import read_table
from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, TASK, agent, searches
from tests.calibration.runs import floor, run


@pytest.fixture(scope="module")
def policy():
    return calibrate(simulate(400, "seen"))


def good(count, scores=(0.5, 0.5), **options):
    return [run(f"good {i}", True, scores, **options) for i in range(count)]


def test_the_model_saves_more_than_any_simple_rule_on_new_runs(policy):
    result = evaluate(simulate(600, "unseen"), policy)
    assert result.failed_steps_saved > max(point["failed_steps_saved"] for point in result.baselines.values())
    assert result.beats_step_cap
    assert policy.retries == 0


def test_a_verifier_that_knows_nothing_is_said_to_be_no_better_than_a_step_cap():
    result = evaluate(simulate(600, "unseen", signal=0), calibrate(simulate(300, "seen", signal=0)))
    assert result.beats_step_cap is False
    assert "no better than a step cap" in result.warnings[0]


def test_the_fit_the_replay_and_the_live_agent_halt_at_the_same_step(policy, mode, tmp_path):
    policy.save(tmp_path / "policy.json")
    (monitor,), halts = policy.monitors, []
    for recorded in simulate(14, "live"):
        scores = [None if row.step == 2 else row.score for row in recorded.rows[:-1]]
        recorded = run("r", False, scores, answer=0.9)
        risks = zip(prefixes(recorded), risks_at_steps(monitor, recorded), strict=True)
        fitted = next((row.step for (row, _), risk in risks if risk > monitor.threshold), None)

        graph = agent([*searches(len(scores)), "Done."], ScriptedVerifier(scores), policy=tmp_path / "policy.json")
        record = mode.invoke(graph, TASK)["verification"]
        live = record["decisions"][-1]["step"] if record["status"] == "halted" else None

        assert fitted == halt_step(policy, recorded) == live
        halts.append(live)
    assert None in halts
    assert len(set(halts)) > 2


def test_repetition_is_learnt_where_the_scores_say_nothing():
    def looping(name, success):
        rows = run(name, success, [0.5] * 8).rows
        return replace(
            run(name, success, []), rows=tuple(replace(r, repeats=0 if success else r.step - 1) for r in rows)
        )

    policy = calibrate([looping(f"r{i}", i % 2 == 0) for i in range(120)])
    record = agent(LOOP, ScriptedVerifier([0.5]), policy=policy).invoke(TASK)["verification"]
    assert (record["status"], record["reason"], len(record["scores"])) == ("halted", "risk", 2)


def test_the_order_of_the_runs_does_not_matter(policy):
    runs = simulate(400, "seen")
    random.Random(0).shuffle(runs)
    assert calibrate(runs) == policy


def test_with_few_runs_it_picks_the_simple_rule_that_fits():
    rng = random.Random(0)
    runs = [run(f"r{i}", i < 30, [rng.random() for _ in range(4 if i < 30 else 20)]) for i in range(40)]
    assert calibrate(runs).monitors[0].weights == {"log_step": 1}


def test_a_low_score_at_a_good_runs_last_step_costs_no_savings():
    failed = [run(f"failed {i}", False, [0.3, 0.3, 0.3]) for i in range(40)]
    runs = good(60, [0.8, 0.8, 0.0]) + failed
    result = evaluate(runs, calibrate(runs))
    assert (result.false_halt_rate, result.failed_steps_saved) == (0, pytest.approx(2 / 3))


def test_a_low_score_just_before_the_answer_counts():
    runs = good(19, [0.8, 0.1], answer=0.9)
    assert evaluate(runs, calibrate(runs)).false_halt_rate == 0


def test_good_runs_that_all_end_at_once_still_give_a_policy(tmp_path):
    runs = [*good(19, [0.9]), run("failed", False, [0.9] * 4)]
    calibrate(runs).save(tmp_path / "policy.json")
    assert evaluate(runs, tmp_path / "policy.json").failed_steps_saved == 0.75


@pytest.mark.parametrize(("options", "needed"), [({}, 19), ({"false_halts": 0.01}, 99), ({"confidence": 0.95}, 59)])
def test_it_says_how_many_runs_it_needs_and_that_many_are_enough(options, needed):
    with pytest.raises(SetupError, match=f"needs at least {needed} good runs, and there are {needed - 1}"):
        calibrate(good(needed - 1), **options)
    assert calibrate(good(needed), **options).monitors


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        ([], {}, "has no runs"),
        ([run("a", None, [0.5, 0.5])], {}, "No run has an outcome"),
        ([run("a", False, [0.5, 0.5])], {}, "at least 19 good runs, and there are 0"),
        (good(30, [None, None]), {}, "nowhere to halt"),
        (good(30, task="same"), {}, "at least 570 good runs.*one task here has 30"),
        (good(30), {"false_halts": 5}, "such as 0.05 for 5%. It is 5"),
        (good(30), {"false_halts": float("nan")}, "above 0 and below 1"),
        (good(30), {"false_halts": 1e-300}, "needs at least"),
        ([*good(30, verifier="one"), run("b", False, [0.1], verifier="two")], {}, r"several verifiers \(one, two\)"),
        (good(30), {"false_rejects": 0.1}, "9 good runs that end in a `final` score, and there are 0"),
        (good(30), {"false_rejects": 0.1, "false_accepts": 0.1}, "one threshold"),
        ([run(f"r{i}", False, [], answer=1.0) for i in range(30)], {"false_accepts": 0.1}, "score a full 1"),
    ],
)
def test_what_cannot_be_calibrated_is_refused_with_the_cause(runs, options, message):
    with pytest.raises(SetupError, match=message):
        calibrate(runs, **options)


def test_the_gate_is_set_for_either_kind_of_error():
    runs = [run(f"{ok} {i}", ok, [0.5], answer=(i + 40 * ok) / 200) for ok in (True, False) for i in range(99)]
    lenient, strict = calibrate(runs, false_rejects=0.1), calibrate(runs, false_accepts=0.1)
    assert evaluate(runs, lenient).false_reject_rate == evaluate(runs, strict).false_accept_rate == 9 / 99
    assert (lenient.gate.retries, strict.gate.retries) == (2, 0)


def test_the_policy_is_bound_to_the_verifier():
    policy = calibrate(good(19, verifier="earlier"))
    with pytest.warns(UserWarning, match="calibrated on verifier earlier, not scripted"):
        agent(["Done."], ScriptedVerifier(), policy=policy)
    assert "earlier, and these scores come from later" in evaluate(good(1, verifier="later"), policy).warnings[0]


@pytest.mark.parametrize(
    ("scores", "cause", "every"),
    [([None, 0.5] * 3, "skipped", 2), ([0.5, 0.5, None, 0.5], "skipped", "adaptive"), ([0.5, None, 0.5], "timeout", 1)],
)
def test_the_policy_scores_as_often_as_the_table_did(scores, cause, every):
    assert calibrate(good(19, scores, cause=cause)).every == every


def test_a_retry_is_given_time_to_work():
    decisions = replay(floor(0.5, retries=1), (row.reading for row in run("r", False, [0.1] * 9).rows))
    assert [(each.step, each.action) for each in decisions] == [(1, "retry"), (4, "halt")]


def test_signals_keep_the_meaning_that_stored_policies_rely_on():
    high, low = 1.3826, -2.1884  # ln(0.801 / 0.201) and ln(0.101 / 0.901)
    assert signals([0.5, 0.8, 0.5, 0.8, 0.1], step=6, repeats=1)._asdict() == pytest.approx(
        {
            "score": 0.1,
            "score_mean": 0.54,
            "logit": low,
            "logit_first": 0,
            "logit_previous": high,
            "logit_recent": (2 * high + low) / 4,
            "logit_mean": (2 * high + low) / 5,
            "logit_min": low,
            "logit_max": high,
            "logit_swing": (4 * high - low) / 4,
            "voc": -0.3162,
            "log_step": 1.7918,
            "inverse_step": 1 / 6,
            "log_repeats": 0.6931,
        },
        abs=1e-4,
    )


def test_a_misspelt_signal_in_a_policy_file_is_named(tmp_path):
    path = tmp_path / "policy.json"
    Policy(monitors=[Calibrated(weights={"logit": -1}, threshold=0)]).save(path)
    path.write_text(path.read_text().replace("logit", "logits"))
    with pytest.raises(SetupError, match="'logits' is not one of the signals"):
        Policy.load(path)


def test_a_policy_runs_without_the_extra(policy, tmp_path):
    policy.save(tmp_path / "policy.json")
    script = """
import sys
sys.modules.update(numpy=None, scipy=None, sklearn=None)
from midcourse.policy import Policy, Reading, replay
print(replay(Policy.load(sys.argv[1]), [Reading(step, 0.9**step) for step in range(1, 99)])[0].action)
from midcourse.calibration import calibrate
"""
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "policy.json"], capture_output=True, text=True)
    assert result.stdout == "halt\n"
    assert "SetupError: Calibration needs the extra `midcourse[calibrate]`" in result.stderr


def test_it_pays_on_recorded_scores(shared):
    runs = read_table(shared / "data/scores/math.csv.gz")
    result = evaluate(runs[1::4], calibrate(runs[::4]))
    assert result.false_halt_interval[0] <= 0.05
    assert result.failed_steps_saved > max(point["failed_steps_saved"] for point in result.baselines.values())
