"""What a monitor is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeAlias

from midcourse.records import Reading


@dataclass(frozen=True)
class History:
    """A run's mid-run readings so far, oldest first, and the step of its last retry (0 for none)."""

    readings: Sequence[Reading]
    last_retry: int = 0

    @property
    def latest(self) -> Reading:
        return self.readings[-1]

    def values(self, after: int = 0) -> list[float]:
        """The scores of the steps after step `after`. Steps with no score are left out."""
        tail = takewhile(lambda reading: reading.step > after, reversed(self.readings))
        return [reading.value for reading in tail if reading.value is not None][::-1]


@dataclass(frozen=True)
class Alarm:
    """A sign that the run is going wrong. One that is not `conclusive` can earn a retry, but never a halt."""

    reason: str
    detail: str = ""
    conclusive: bool = True


Monitor: TypeAlias = Callable[[History], Alarm | None]
