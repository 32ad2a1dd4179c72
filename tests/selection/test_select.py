import math
import threading

import pytest
from langchain_core.messages import AIMessage

import midcourse
from midcourse import SetupError, Trajectory, Usage, Verifier, compare, select
from midcourse._plans import call
from midcourse.testing import ScriptedVerifier
from tests.selection.fakes import Referee, candidates, worth

BY_ANSWER = Verifier(lambda run: worth(run.outcome))


def calling(query, call_id="1"):
    return AIMessage("", tool_calls=[{"name": "search", "args": {"query": query}, "id": call_id}])


def result(text, call_id="1"):
    return {"role": "tool", "content": text, "tool_call_id": call_id}


def test_ranking_margin_and_usage(mode):
    selection = mode.call(midcourse, "select", "Task", candidates(0.2, 0.9, 0.5), Referee())
    assert (selection.index, selection.ranking, selection.verified, selection.cause) == (1, (1, 2, 0), True, None)
    assert selection.margin == pytest.approx(selection.scores[1] - selection.scores[2])
    assert selection.usage == Usage(3, 300, 120, 30)


def test_compare(mode):
    comparison = mode.call(midcourse, "compare", "Task", *candidates(0.9, 0.2), Referee())
    assert (comparison.first, comparison.second, comparison.usage.requests) == (0.9, 0.2, 2)
    assert comparison.probability == pytest.approx(1 / (1 + math.exp(-0.7)))


def test_identical_candidates_are_merged():
    poor, good = candidates(0.2, 0.9)
    selection = select("Task", [poor, good, poor, good, good], Referee())
    assert (selection.ranking, selection.comparisons) == ((1, 3, 4, 0, 2), 1)
    assert selection.scores[1] == selection.scores[4]
    assert selection.margin > 0.3


def test_calls_that_differ_only_in_their_ids_are_identical():
    referee = Referee()
    selection = select("Task", [calling("x", "a"), calling("x", "b")], referee)
    assert (selection.index, selection.verified, selection.cause, referee.pairs) == (0, False, "no_choice", [])


def test_comparing_a_candidate_with_itself():
    assert compare("Task", "Same", "Same", Referee()).probability == 0.5


def test_a_tie_goes_to_the_candidate_with_more_copies():
    assert select("Task", ["a", "b", "c", "b"], Referee()).ranking == (1, 3, 0, 2)


def test_a_failed_comparison_is_left_out_and_is_no_tie(mode):
    texts = candidates(0.9, 0.2, 0.5)
    referee = Referee(fails=lambda *pair: set(pair) == set(texts[:2]))
    selection = mode.call(midcourse, "select", "Task", texts, referee)
    assert selection.scores[0] == pytest.approx(1 / (1 + math.exp(-0.4)))
    assert [(set(pair), cause) for pair, cause in selection.failures.items()] == [({0, 1}, "timeout")]
    assert (selection.verified, selection.comparisons, selection.usage.requests) == (True, 2, 3)


def test_a_failed_repeat_leaves_the_other():
    selection = select("Task", candidates(0.2, 0.9), Referee(fails=lambda first, _: worth(first) == 0.9))
    assert (selection.index, selection.verified, selection.failures) == (1, True, {(1, 0): "timeout"})


def test_a_candidate_that_was_never_read_ranks_last():
    selection = select("Task", candidates(0.9, 0.2, 0.5), Referee(fails=lambda *pair: 0.9 in map(worth, pair)))
    assert (selection.ranking, selection.scores[0]) == ((2, 1, 0), None)


def test_an_outage_gives_an_unverified_index_after_one_round(mode):
    referee = Referee(fails=lambda *pair: True)
    selection = mode.call(midcourse, "select", "Task", candidates(*[0.5] * 8), referee)
    assert (selection.index, selection.verified, selection.cause, selection.detail) == (
        0,
        False,
        "timeout",
        "Too slow.",
    )
    assert (selection.scores, selection.margin, len(referee.pairs)) == ((None,) * 8, None, 8)
    comparison = mode.call(midcourse, "compare", "Task", "a", "b", referee)
    assert (comparison.first, comparison.second, comparison.probability, comparison.cause) == (*[None] * 3, "timeout")


def test_only_a_setup_mistake_gets_out(mode):
    def raising(error):
        def fails(*pair):
            raise error

        return Referee(fails=fails)

    assert mode.call(midcourse, "select", "Task", ["a", "b"], raising(KeyError("bug"))).cause == "error"
    with pytest.raises(SetupError, match="Bad key"):
        mode.call(midcourse, "select", "Task", ["a", "b"], raising(SetupError("Bad key")))


def test_a_verifier_that_cannot_compare_scores_each_alone(mode):
    selection = mode.call(midcourse, "select", "Task", candidates(0.2, 0.9, 0.5), BY_ANSWER)
    assert (selection.ranking, selection.scores, selection.comparisons) == ((1, 2, 0), (0.2, 0.9, 0.5), 0)
    assert mode.call(midcourse, "compare", "Task", *candidates(0.2, 0.9), BY_ANSWER).second == 0.9


def test_one_score_alone_verifies_no_choice():
    selection = select("Task", ["a", "b"], Verifier(lambda run: 0.1 if run.answer == "b" else None))
    assert (selection.index, selection.verified, selection.failures) == (1, False, {(0,): "no_opinion"})


@pytest.mark.parametrize("verifier", [Referee(), BY_ANSWER], ids=["side by side", "alone"])
def test_forms_of_candidate_can_be_mixed(verifier):
    forms = [
        "worth 0.1",
        {"role": "assistant", "content": "worth 0.2"},
        [("user", "Task"), calling("x"), result("worth 0.9")],
        Trajectory.from_steps("Task", [("ls", "a.txt")], "worth 0.4"),
        [],
    ]
    assert select("Task", forms, verifier, pivots=5).ranking == (2, 3, 1, 0, 4)


def test_every_turn_of_a_conversation_is_read():
    def talk(refund):
        return [("user", "Refund me."), ("ai", refund), ("user", "Thanks."), ("ai", "Bye.")]

    referee = Referee()
    assert select("Serve the customer.", [talk("worth 0.1"), talk("worth 0.8")], referee).index == 1
    assert "Thanks." in referee.pairs[0][0]


def test_next_steps_share_the_run_so_far():
    so_far = [("system", "Be brief."), ("user", "Find the date."), calling("first"), result("A clue.")]
    steps, referee, alone = [calling("worth 0.1"), calling("worth 0.8")], Referee(), ScriptedVerifier()
    assert select(so_far, steps, referee).index == 1
    assert all(part in referee.tasks[0] for part in ("Be brief.", "Find the date.", "A clue.", "have not run yet"))
    assert "A clue." not in "".join(referee.pairs[0])
    select(so_far, steps, alone)
    assert [(run.task, len(run.steps)) for run in alone.seen] == [("Find the date.", 2)] * 2


def test_concurrency_is_used_and_limited(mode):
    together, running, peaks = threading.Barrier(3), [], []

    class Slow(Referee):
        def _compare(self, *args, **kwargs):
            running.append(1)
            peaks.append(len(running))
            yield from call(together.wait, 5)
            running.pop()
            return (yield from super()._compare(*args, **kwargs))

    selection = mode.call(midcourse, "select", "Task", candidates(0.1, 0.2, 0.3), Slow(repeats=2), concurrency=3)
    assert (selection.failures, max(peaks)) == ({}, 3)


@pytest.mark.parametrize(
    ("given", "options", "error", "words"),
    [
        ([], {}, ValueError, "no candidates"),
        ("abc", {}, TypeError, "list of candidates"),
        (["a", None], {}, TypeError, "not NoneType"),
        (["a", b"b"], {}, TypeError, "not bytes"),
        (["a", "b"], {"pivots": 0}, ValueError, "pivots"),
        (["a", "b"], {"concurrency": 1.5}, ValueError, "concurrency"),
    ],
)
def test_bad_input_is_refused(given, options, error, words):
    with pytest.raises(error, match=words):
        select("Task", given, Referee(), **options)
