"""Noticing loops. It needs no model."""

import json
from collections.abc import Collection, Sequence
from typing import Annotated, Literal

from pydantic import Field

from midcourse._settings import Settings
from midcourse._text import digest
from midcourse.monitors.history import Alarm, History
from midcourse.trajectory import Step

MEMORY = 32


class Repetition(Settings):
    """The agent does the same thing and gets the same result, once or in a short cycle.

    Any new action or result ends the count, so polling a job whose output changes is never a loop.

    Attributes:
        nudge_at: The repeats that earn a retry; 2 is the third time round.
        halt_at: The repeats that can halt a run whose retries are spent.
        patience: The steps that a retry is given to work.
    """

    kind: Literal["repetition"] = "repetition"
    nudge_at: Annotated[int, Field(ge=1, lt=MEMORY)] = 2
    halt_at: Annotated[int, Field(ge=1, lt=MEMORY)] = 7
    patience: Annotated[int, Field(ge=1)] = 3

    def __call__(self, history: History) -> Alarm | None:
        step, repeats = history.latest.step, history.latest.repeats
        if repeats < self.nudge_at or (history.last_retry and step < history.last_retry + self.patience):
            return None
        detail = f"The same action has given the same result {repeats + 1} times."
        return Alarm("repetition", detail, conclusive=repeats >= self.halt_at)


def track_repeats(recent: Sequence[str], step: Step, exempt: Collection[str] = ()) -> tuple[tuple[str, ...], int]:
    """Add a step to the digests of recent ones, and count its repeats. Calls to exempt tools are passed over.

    The count is how often the step was seen before, but no more than the steps since anything new happened.
    """
    calls = sorted(json.dumps(call, sort_keys=True, default=str) for call in step.calls if call.name not in exempt)
    if not calls:
        return tuple(recent), 0
    seen = (*recent, digest("".join([*calls, *step.images]), size=3))[-MEMORY:]
    newest = max(map(seen.index, seen))
    return seen, min(seen.count(seen[-1]) - 1, len(seen) - 1 - newest)
