import asyncio

import pytest

from midcourse import Recorder, SetupError
from midcourse.calibration import calibrate
from midcourse.ledger import Ledger
from midcourse.tables import read_table
from midcourse.telemetry import flush
from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, TASK, agent, searches


@pytest.fixture
def table(tmp_path):
    return tmp_path / "scores.csv"


def recorded(table, outcomes=None):
    assert flush()
    return read_table(table, outcomes)


def test_the_table_holds_what_the_run_reported(mode, table):
    verifier = ScriptedVerifier([0.2, None, 0.4], [0.1, 0.8])
    graph = agent([*LOOP * 3, "1968", "1969"], verifier, observers=[Recorder(table)])
    ledger = Ledger.from_json(mode.invoke(graph, TASK)["verification"])
    [run] = recorded(table)
    assert run.id == ledger.run_id
    assert tuple(row.reading for row in run.rows) == ledger.scores
    assert [row.action for row in run.rows] == ["continue", "continue", "retry", "retry", "accept"]
    assert sum(row.usage.requests for row in run.rows) == ledger.usage.requests
    assert {row.verifier for row in run.rows} == {verifier.fingerprint}


def test_text_is_stored_only_on_opt_in(table, tmp_path):
    verifier, full = ScriptedVerifier(answers=[0.1], finding="=The launch date is wrong."), tmp_path / "full.csv"
    observers = [Recorder(table), Recorder(full, capture_content=True)]
    agent([*LOOP, "The launch was in 1968."], verifier, observe_only=True, observers=observers).invoke(TASK)
    first, answer = recorded(full)[0].rows
    assert first.text == 'Task: Find the launch date.\n→ search(query="launch")\nResults for launch'
    assert (answer.text, answer.finding) == ("The launch was in 1968.", "=The launch date is wrong.")
    assert ",'=The launch" in full.read_text(encoding="utf-8")
    assert "launch" not in table.read_text(encoding="utf-8")


def test_concurrent_runs_are_joined_to_outcomes_and_calibrated(table, tmp_path):
    def graph(score):
        verifier = ScriptedVerifier([score])
        return agent([*searches(2), "Done."], verifier, observe_only=True, observers=[Recorder(table)])

    async def run_all():
        tasks = [{"messages": [("user", f"Task {number}")]} for number in range(30)]
        return await asyncio.gather(graph(0.9).abatch(tasks), graph(0.1).abatch(tasks))

    good, failed = asyncio.run(run_all())
    labels = [f"{result['verification']['run_id']},{result in good}" for result in good + failed]
    (tmp_path / "outcomes.csv").write_text("\n".join(["run,success", *labels]))
    runs = recorded(table, tmp_path / "outcomes.csv")
    assert sorted((run.success, run.rows[0].score, len(run.rows)) for run in runs) == (
        [(False, 0.1, 3)] * 30 + [(True, 0.9, 3)] * 30
    )
    assert len({run.task for run in runs}) == 30
    assert calibrate(runs, false_halts=0.1).fingerprint == "scripted"


def test_a_wrong_path_fails_at_set_up(tmp_path):
    with pytest.raises(SetupError, match="Cannot record runs"):
        Recorder(tmp_path / "absent" / "scores.csv")
    (tmp_path / "notes.csv").write_text("name,age\n")
    with pytest.raises(SetupError, match="no header"):
        Recorder(tmp_path / "notes.csv")
    assert (tmp_path / "notes.csv").read_text() == "name,age\n"
