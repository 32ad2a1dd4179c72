import threading
from contextlib import closing
from dataclasses import replace

import pytest
from langchain_core.messages import messages_to_dict
from langchain_core.tools import tool

from midcourse import Verifier
from midcourse.ledger import Ledger
from midcourse.logs import read_runs
from midcourse.logs.cache import ScoreCache
from midcourse.logs.scoring import Scorer
from midcourse.testing import ScriptedVerifier
from tests.agents import LOOP, TASK, agent, parallel, search, searches
from tests.logs.samples import atif, chat, write


@pytest.fixture
def score(tmp_path):
    with closing(ScoreCache(tmp_path / "cache")) as cache:

        def score(verifier, *records, concurrency=1, **options):
            runs = read_runs(write(tmp_path / "runs.jsonl", *records))
            return list(Scorer(verifier, cache, **options).score_all(runs, concurrency))

        yield score


@tool(return_direct=True)
def submit(answer: str) -> str:
    """Hand in the answer."""
    return "Submitted."


@pytest.mark.parametrize(
    "turns",
    [
        [*searches(2), "Wrong.", *LOOP, "Right."],
        [*LOOP * 4, parallel(*searches(3)), "Wrong.", "Right."],
        LOOP,
        [*searches(2), ("submit", {"answer": "1969"}), "Right."],
    ],
    ids=["sent back", "nudged", "halted", "ends on a tool"],
)
def test_a_log_is_scored_as_it_was_live(score, turns):
    live, offline = (ScriptedVerifier([0.1, 0.2, None, 0.4, 0.5], [0.3, 0.8]) for _ in range(2))
    result = agent(turns, live, tools=[search, submit]).invoke(TASK)
    [rows] = score(offline, messages_to_dict(result["messages"]))
    assert tuple(row.reading for row in rows) == Ledger.from_json(result["verification"]).scores

    def shown(trajectory):
        return trajectory.task, [replace(step, id="") for step in trajectory.steps]

    assert all(shown(each) in map(shown, live.seen) for each in offline.seen)


def test_the_verifier_sees_no_label_no_info_and_no_later_step(score):
    verifier = ScriptedVerifier()
    [rows] = score(verifier, chat("a", 3, success=False, reward=0.125, task_id="t-77", info={"answer": "SECRET"}))
    assert [len(trajectory.steps) for trajectory in verifier.seen] == [1, 2, 3, 4]
    assert not any(word in repr(verifier.seen) for word in ("SECRET", "0.125", "success", "t-77"))
    assert {(row.run, row.success, row.task, row.verifier) for row in rows} == {("a", False, "t-77", "scripted")}


def test_a_conversation_is_one_run(score):
    verifier, (ask, *work) = ScriptedVerifier(), chat("a", 1)["messages"]
    said = [("assistant", "Hello."), ("assistant", "Which one?"), ("user", "The first."), ("user", "Thanks!")]
    hello, question, reply, thanks = ({"role": role, "content": text} for role, text in said)
    [rows] = score(verifier, [hello, ask, question, reply, *work, thanks])
    assert [(row.step, row.final) for row in rows] == [(1, False), (2, True)]
    judged = verifier.seen[-1]
    assert (judged.task, judged.steps[0].note, judged.answer) == ("Find a.", "The first.", "Found.")


def test_the_agents_tokens_are_carried(score):
    [rows] = score(
        ScriptedVerifier(), atif([{"tool_name": "ls"}], [], metrics={"prompt_tokens": 7, "completion_tokens": 2})
    )
    assert [row.agent_tokens for row in rows] == [9, 0]


def test_only_new_edited_and_failed_steps_are_asked_again(score):
    score(ScriptedVerifier([0.1, None, 0.3]), chat("a", 4))
    edited, again = chat("a", 4, success=True), ScriptedVerifier([0.7], [0.6])
    edited["messages"][-2]["content"] = "Another result"
    [rows] = score(again, edited, capture_content=True)
    assert [row.score for row in rows] == [0.1, 0.7, 0.3, 0.7, 0.6]
    assert len(again.seen) == 3
    assert all(row.success and row.text for row in rows)


def test_another_verifiers_scores_are_never_reused(score):
    class Other(ScriptedVerifier):
        fingerprint = "other"

    score(ScriptedVerifier([0.1], [0.1]), chat("a"))
    assert [row.score for row in score(Other([0.7], [0.7]), chat("a"))[0]] == [0.7] * 3


def test_runs_are_scored_at_once_and_kept_in_order(score):
    together = threading.Barrier(4, timeout=10)

    def meet(trajectory):
        return together.wait() / 4

    runs = score(Verifier(meet), *(chat(name, 0) for name in "abcdefgh"), concurrency=4)
    assert [rows[0].run for rows in runs] == list("abcdefgh")
    assert all(rows[0].score is not None for rows in runs)


def test_logs_are_read_no_further_ahead_than_needed(tmp_path):
    runs = read_runs(write(tmp_path / "runs.jsonl", *(chat(f"run {number}", 0) for number in range(50))))
    with closing(ScoreCache(tmp_path / "cache")) as cache:
        scored = Scorer(ScriptedVerifier(), cache).score_all(runs, 2)
        next(scored)
        scored.close()
    assert len(list(runs)) > 40
