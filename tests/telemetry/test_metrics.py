from midcourse import Policy, Score, Usage
from midcourse.telemetry.metrics import MAX_LABEL_VALUES
from midcourse.testing import ScriptedVerifier
from tests.agents import TASK, agent, searches


def totals(points, *labels):
    return {tuple(point.attributes[label] for label in labels): point.as_int for point in points}


def test_metrics_count_scores_decisions_failures_and_tokens_once(exported, mode):
    usage = Usage(1, input_tokens=100, cached_tokens=60, output_tokens=2)
    verifier = ScriptedVerifier([0.9, Score(0.25, usage=usage), 0.9, None], [0.1, 0.7])
    mode.invoke(agent([*searches(4), "1968", "1969"], verifier, policy=Policy(every=2)), TASK)

    points = exported().points
    scores = {
        point.attributes["midcourse.stage"]: (point.count, round(point.sum, 2)) for point in points("midcourse.score")
    }
    assert scores == {"step": (1, 0.25), "gate": (2, 0.8)}
    assert totals(points("midcourse.decisions"), "midcourse.decision", "midcourse.reason") == {
        ("continue", "none"): 4,
        ("retry", "low_score"): 1,
        ("accept", "passed"): 1,
    }
    assert totals(points("midcourse.runs"), "midcourse.status") == {("accepted",): 1}
    assert totals(points("midcourse.verifier.failures"), "error.type") == {("unavailable",): 1}
    tokens = totals(points("midcourse.verifier.tokens"), "midcourse.token.type")
    assert tokens == {("uncached",): 40, ("cached",): 60, ("output",): 2}
    assert [point.count for point in points("midcourse.verifier.duration")] == [2, 2]


def test_made_up_causes_cannot_multiply_time_series(exported):
    count = MAX_LABEL_VALUES + 10
    verifier = ScriptedVerifier([Score(None, cause=f"cause {number}") for number in range(count)])
    agent([*searches(count), "1969"], verifier).invoke(TASK)

    failures = totals(exported().points("midcourse.verifier.failures"), "error.type")
    assert (len(failures), failures["_OTHER",]) == (MAX_LABEL_VALUES + 1, 10)
