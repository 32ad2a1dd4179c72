import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from midcourse.monitors import voc
from midcourse.monitors.repetition import track_repeats
from midcourse.trajectory import Step, ToolCall


@given(st.lists(st.sampled_from([0.0, 0.25, 0.5, 1.0]) | st.floats(0, 1), max_size=40))
def test_voc_is_spearmans_rho_with_ties(values):
    expected = pytest.approx(spearmanr(range(len(values)), values).statistic) if len(set(values)) > 1 else None
    assert voc(values) == expected


def repeats(actions, exempt=()):
    """Each action is a tool's name and its result, such as "poll:3"."""
    recent, counts = (), []
    for action in actions:
        name, _, result = action.partition(":")
        recent, count = track_repeats(recent, Step(calls=[ToolCall(name, {}, result)]), exempt)
        counts.append(count)
    return counts


def test_a_loop_and_a_cycle_count_their_rounds():
    assert repeats("aaaa") == [0, 1, 2, 3]
    assert repeats("abababa") == [0, 0, 1, 1, 2, 2, 3]


def test_anything_new_ends_the_count():
    assert repeats("aaaba") == [0, 1, 2, 0, 1]


def test_polling_a_job_whose_output_changes_is_no_loop():
    assert max(repeats(action for percent in range(50) for action in (f"poll:{percent}%", "sleep:ok"))) == 1


def test_an_exempt_tool_neither_counts_nor_hides_a_loop():
    assert repeats("wwww", exempt={"w"}) == [0, 0, 0, 0]
    assert repeats("awawa", exempt={"w"}) == [0, 0, 1, 0, 2]


def test_the_order_of_arguments_and_of_parallel_calls_does_not_matter():
    one, other = ToolCall("a", {"x": 1, "y": 2}, "r"), ToolCall("b", {}, "\ud800")
    recent, _ = track_repeats((), Step(calls=[one, other]))
    assert track_repeats(recent, Step(calls=[other, ToolCall("a", {"y": 2, "x": 1}, "r")]))[1] == 1
