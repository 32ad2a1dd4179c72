"""Reading agent runs that were logged elsewhere."""

from midcourse.logs.files import BadRecord
from midcourse.logs.runs import RecordedRun, read_runs

__all__ = ["BadRecord", "RecordedRun", "read_runs"]
