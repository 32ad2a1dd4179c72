import csv
import gzip
import threading

import pytest

from midcourse import Gate, Panel, Policy, Score, SetupError, Trajectory, Usage, Verifier
from midcourse.ledger import Ledger
from midcourse.policy import decide_answer
from midcourse.testing import ScriptedVerifier
from tests.agents import TASK, actions, agent, feedback_in, searches

RUN = Trajectory.from_steps("Add 2 and 2.", [("add", "4")], "It is 4.")


def jurors(*values):
    return [ScriptedVerifier([value], [value]) for value in values]


def crash(run):
    raise OSError("pytest is not installed")


def test_mean_spread_and_usage(mode):
    score = mode.call(Panel(jurors(0.2, 0.8, 0.5)), "score", RUN)
    assert (score.value, score.spread) == pytest.approx((0.5, 0.6))
    assert score.jurors == {"scripted": 0.2, "scripted#2": 0.8, "scripted#3": 0.5}
    assert (score.method, score.usage) == ("panel", Usage(3))


def test_jurors_are_asked_at_once(mode):
    everyone = threading.Barrier(3, timeout=10)
    assert mode.call(Panel([lambda run: everyone.wait() >= 0] * 3, quorum=3), "score", RUN).value == 1


def test_a_failed_juror_is_left_out_and_named(mode):
    score = mode.call(Panel({"a": lambda run: 0.4, "b": crash, "c": lambda run: 0.8}), "score", RUN)
    assert score.value == pytest.approx(0.6)
    assert score.failures == {"b": "error"}


@pytest.mark.parametrize(
    ("values", "quorum", "expected"),
    [((0.9, None, None), None, None), ((0.9, None), None, None), ((0.9, None, None), 1, 0.9), ((1, 1, None), 3, None)],
)
def test_quorum(values, quorum, expected):
    score = Panel(jurors(*values), quorum=quorum).score(RUN)
    assert (score.value, score.cause) == (expected, None if expected else "no_quorum")
    assert len(score.failures) == values.count(None)
    assert score.usage.requests == len(values)


def test_a_jurors_set_up_mistake_is_raised(mode):
    def misconfigured(run):
        raise SetupError("bad key")

    with pytest.raises(SetupError, match="bad key"):
        mode.call(Panel([*jurors(1, 1), misconfigured]), "score", RUN)


def test_the_finding_is_the_harshest_jurors():
    panel = Panel({"mild": lambda run: Score(0.4, finding="Terse."), "harsh": lambda run: Score(0.1, finding="Wrong.")})
    assert panel.judge(RUN).finding == "harsh: Wrong."


def test_a_split_panel_is_undecided(mode):
    graph = agent(["Done."], Panel(jurors(0.1, 0.9, 0.9)), policy=Policy(gate=Gate(max_spread=0.5)))
    record = mode.invoke(graph, TASK)["verification"]
    assert (record["status"], record["reason"]) == ("unverified", "split_panel")


def test_a_veto_runs_only_at_the_gate_and_sends_the_answer_back(mode):
    checked = []

    def has_year(run):
        checked.append(run.answer)
        return "1969" in run.answer or Score(0, finding="The year is missing.")

    graph = agent([*searches(2), "July.", "July 1969."], Panel(jurors(0.9, 0.9), veto=has_year))
    result = mode.invoke(graph, TASK)
    assert checked == ["July.", "July 1969."]
    assert actions(result["verification"]) == [(3, "retry"), (4, "accept")]
    assert "veto:has_year: The year is missing." in feedback_in(result["messages"])[0]


def test_a_veto_holds_against_a_split_panel_and_costs_no_juror():
    panel = Panel(jurors(0.1, 1), veto={"schema": lambda run: True, "tests": lambda run: False})
    record = agent(["Done."], panel, policy=Policy(gate=Gate(max_spread=0.5))).invoke(TASK)["verification"]
    assert (record["status"], record["usage"]["requests"]) == ("rejected", 0)


@pytest.mark.parametrize(("threshold", "status"), [(0.5, "accepted"), (0.8, "rejected")])
def test_a_graded_veto_is_held_to_the_gates_threshold(threshold, status):
    graph = agent(["Done."], Panel(jurors(0.9), veto=lambda run: 0.7), policy=Policy(gate=Gate(threshold=threshold)))
    assert graph.invoke(TASK)["verification"]["status"] == status


@pytest.mark.parametrize("broken", [crash, lambda run: None, lambda run: "ok"])
@pytest.mark.parametrize(
    ("vote", "fail_closed", "outcome"),
    [
        (1.0, False, ("unverified", "veto_unavailable")),
        (1.0, True, ("rejected", "veto_unavailable")),
        (0.1, False, ("rejected", "low_score")),
    ],
)
def test_a_broken_veto_never_helps_an_answer(broken, vote, fail_closed, outcome):
    graph = agent(["Done."], Panel(jurors(vote), veto=broken), policy=Policy(gate=Gate(fail_closed=fail_closed)))
    record = graph.invoke(TASK)["verification"]
    assert (record["status"], record["reason"]) == outcome


def test_a_broken_veto_is_named():
    score = Panel(jurors(1), veto=crash).judge(RUN)
    assert score.failures == {"veto:crash": "error"}
    assert "pytest is not installed" in score.detail


@pytest.mark.parametrize(("members", "quorum"), [([], None), (jurors(1, 1), 0), (jurors(1, 1), 3), (jurors(1, 1), 1.5)])
def test_mistakes_are_refused_at_construction(members, quorum):
    with pytest.raises(ValueError, match=r"juror|quorum"):
        Panel(members, quorum=quorum)


def test_jurors_may_be_named():
    assert Panel(["local", crash]).name == "panel(local, crash)"


def test_the_fingerprint_follows_the_jurors_not_their_order():
    one, other = ScriptedVerifier(), Verifier(crash)
    assert Panel([one, other]).fingerprint == Panel([other, one]).fingerprint != Panel([one, one]).fingerprint


def test_three_strong_jurors_are_right_far_more_often_when_unanimous(shared):
    with gzip.open(shared / "data/scores/juror_votes.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    names = ("GPT-5.2", "Gemini-3-Flash-Preview-Thinking", "Kimi-K2.5-Thinking")
    panel = Panel({name: lambda run, name=name: rows[int(run.task)][name] == "1" for name in names})
    unanimous, split = [], []
    for index, row in enumerate(rows):
        score = panel.judge(Trajectory(str(index)))
        undecided = decide_answer(Gate(max_spread=0.5), Ledger.start(), score).reason == "split_panel"
        (split if undecided else unanimous).append((score.value >= 0.5) == (row["human"] == "1"))
    assert [round(100 * sum(right) / len(right)) for right in (unanimous, split)] == [89, 59]
