import threading
from decimal import Decimal
from functools import partial

import numpy as np
import pytest

from midcourse import Score, SetupError, Trajectory, Verifier
from tests.agents import TASK, actions, agent

RUN = Trajectory.from_steps("Add 2 and 2.", [("add", "4")], "It is 4.")


@pytest.mark.parametrize(
    ("returned", "value"),
    [(0.25, 0.25), (True, 1), (False, 0), (1, 1), (np.float32(0.5), 0.5), (np.bool_(True), 1), (Decimal("0.5"), 0.5)],
)
def test_numbers_and_bools_are_scores(mode, returned, value):
    score = mode.call(Verifier(lambda run: returned), "score", RUN)
    assert (score.value, type(score.value), score.method) == (value, float, "function")


@pytest.mark.parametrize("junk", ["0.9", "pass", 1.01, -0.1, 7, float("nan"), float("inf"), [1], {"score": 1}])
def test_junk_is_no_score(junk):
    score = Verifier(lambda run: junk).score(RUN)
    assert (score.value, score.cause) == (None, "unreadable")
    assert repr(junk) in score.detail


def test_none_is_no_opinion():
    assert Verifier(lambda run: None).score(RUN).cause == "no_opinion"


async def has_four(run, digit="4"):
    return digit in run.answer


class HasFour:
    async def __call__(self, run):
        return await has_four(run)


@pytest.mark.parametrize("function", [has_four, partial(has_four, digit="4"), HasFour(), lambda run: has_four(run)])
def test_async_functions_work_from_either_side(mode, function):
    assert mode.call(Verifier(function), "judge", RUN).value == 1


def test_the_name_is_the_functions():
    functions = (has_four, partial(has_four), HasFour())
    assert [Verifier(each).name for each in functions] == ["has_four", "has_four", "HasFour"]


def test_an_exception_is_no_score(mode):
    score = mode.call(Verifier(lambda run: 1 / 0), "score", RUN)
    assert (score.value, score.cause) == (None, "error")


def test_a_hang_is_no_score():
    released = threading.Event()
    score = Verifier(lambda run: released.wait(), timeout=0.01).score(RUN)
    released.set()
    assert (score.value, score.cause) == (None, "timeout")


def test_its_finding_reaches_the_agent(mode):
    def has_year(run):
        return "1969" in run.answer or Score(0, finding="The year is missing.")

    result = mode.invoke(agent(["In July.", "In July 1969."], Verifier(has_year)), TASK)
    assert actions(result["verification"]) == [(1, "retry"), (2, "accept")]
    assert "The year is missing." in result["messages"][2].text


def test_mistakes_are_refused_at_construction():
    with pytest.raises(SetupError, match="or a function"):
        Verifier("pytest")
    with pytest.raises(ValueError, match="timeout"):
        Verifier(has_four, timeout=0)


def test_a_function_that_raises_stop_iteration_is_an_error_like_any_other(mode):
    assert mode.call(Verifier(lambda run: next(iter(()))), "score", RUN).cause == "error"
