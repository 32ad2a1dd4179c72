"""What the report says about good runs against failed ones."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import quantiles
from typing import Any

from midcourse.calibration import _require_extra
from midcourse.errors import SetupError
from midcourse.policy import Policy
from midcourse.report.runs import Judged
from midcourse.tables import ScoredRun

_FEWEST_RUNS = 5


def compare(judged: Sequence[Judged], policy: Policy | None) -> dict[str, Any] | None:
    """None unless there are both good and failed runs."""
    good = [each for each in judged if each.run.success]
    failed = [each for each in judged if each.run.success is False]
    if not good or not failed:
        return None
    halted = sum(each.halt is not None for each in good)
    saved = sum(each.run.steps - each.halt for each in failed if each.halt)
    failed_steps = sum(each.run.steps for each in failed)
    curves, missing = _savings([each.run for each in good + failed], policy)
    return {
        "good": {"runs": len(good), "halted": halted, "quartiles": _quartiles(good)},
        "failed": {"runs": len(failed), "steps": failed_steps, "saved": saved, "quartiles": _quartiles(failed)},
        "point": [halted / len(good), saved / failed_steps],
        "curves": curves,
        "missing": missing,
    }


def _quartiles(judged: Sequence[Judged]) -> list[list[float]]:
    """[step, lower quartile, median, upper quartile] of mid-run scores, at each step that enough runs reach."""
    scores = defaultdict(list)
    for row in (row for each in judged for row in each.run.rows):
        if row.score is not None and not row.final:
            scores[row.step].append(row.score)
    return [
        [step, *(quantiles(values, method="inclusive") if len(values) > 1 else values * 3)]
        for step, values in sorted(scores.items())
        if len(values) >= min(_FEWEST_RUNS, (len(judged) + 1) // 2)
    ]


def _savings(runs: Sequence[ScoredRun], policy: Policy | None) -> tuple[dict[str, Any], str]:
    """The curves, or why there are none: the rest of the report needs no extra."""
    try:
        _require_extra()
    except SetupError as error:
        return {}, str(error)
    from midcourse.calibration._curves import savings_curves

    return savings_curves(runs, policy), ""
