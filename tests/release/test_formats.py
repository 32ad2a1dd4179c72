"""What users stored with a release opens whole in every later one. Never edit a sample; add one for a new format."""

import json
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from midcourse import Policy, SetupError, Usage
from midcourse.graphs import Watch
from midcourse.policy import replay
from midcourse.records import Reading
from midcourse.tables import read_table
from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, THREAD, actions, agent, values

SAMPLES = Path(__file__).with_name("samples")
CHECKPOINT = json.loads((SAMPLES / "checkpoint-v1.json").read_text())


def test_a_record_opens_whole():
    assert Watch(ScriptedVerifier(), verification=CHECKPOINT["verification"]).verification == CHECKPOINT["verification"]


def test_a_run_stored_part_way_goes_on_with_its_scores_budget_and_loop_count():
    graph = agent(LOOP, ScriptedVerifier(), saver=InMemorySaver())
    graph.update_state(THREAD, CHECKPOINT, as_node="model")
    verification = graph.invoke(None, THREAD)["verification"]
    assert values(verification) == [0.4, None, 0.3, 0.2, 0.3, 0.9, 0.9, 0.9, 0.9]
    assert actions(verification) == [(3, "retry"), (4, "retry"), (6, "retry"), (9, "halt")]


def test_a_record_from_a_later_release_is_refused_by_name():
    with pytest.raises(SetupError, match="Upgrade midcourse"):
        Watch(ScriptedVerifier(), verification={**CHECKPOINT["verification"], "version": 99})


def test_a_policy_file_opens_whole_and_decides_as_it_did():
    stored, policy = json.loads((SAMPLES / "policy-v1.json").read_text()), Policy.load(SAMPLES / "policy-v1.json")
    assert {"version": 1, **policy.model_dump(mode="json", exclude_unset=True)} == stored
    decisions = replay(policy, (Reading(step, 0.5) for step in range(1, 20)))
    assert [(each.step, each.action, each.reason) for each in decisions] == [(4, "retry", "risk"), (7, "halt", "risk")]


def test_a_score_table_opens_whole():
    [run] = read_table(SAMPLES / "scores-v1.csv")
    assert [(row.score, row.cause, row.repeats, row.final, row.action) for row in run.rows] == [
        (0.4, "", 0, False, "continue"),
        (None, "unavailable", 1, False, "continue"),
        (0.3, "", 2, False, "retry"),
        (0.2, "", 0, True, "retry"),
        (0.3, "", 3, False, "continue"),
    ]
    assert (run.rows[0].usage, run.rows[0].verifier, run.rows[3].text) == (Usage(1, 900, 800, 1), "scripted", "1968")
    assert run.rows[2].finding == '=Step 3 repeats step 1, "launch".\nTry another query.'
