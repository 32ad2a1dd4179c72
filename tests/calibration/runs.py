"""Runs written out by hand."""

from midcourse import Policy
from midcourse.monitors import Calibrated
from midcourse.tables import Row, ScoredRun, append_rows


def run(name, success, scores, *, answer=None, task="", **columns):
    rows = [Row(name, step, score, success, task=task, **columns) for step, score in enumerate(scores, 1)]
    if answer is not None:
        rows.append(Row(name, len(rows) + 1, answer, success, task=task, final=True, **columns))
    return ScoredRun(name, tuple(rows), success, task)


def floor(level, **options):
    """A policy that halts at the first score below `level`."""
    return Policy(**{"monitors": [Calibrated(weights={"score": -1}, threshold=-level)], "retries": 0, **options})


def save(path, runs):
    append_rows(path, (row for each in runs for row in each.rows))
    return path
