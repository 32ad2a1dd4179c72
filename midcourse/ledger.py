"""One run's record. It is stored in checkpoints and returned as `result["verification"]`."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import TypeAdapter

from midcourse.errors import SetupError
from midcourse.records import Decision, Reading, Status, Usage

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Attempt:
    """An answer that the gate did not accept."""

    step: int
    score: float | None
    answer: str


@dataclass(frozen=True)
class Cursor:
    """Where an open run stands. Message counts cannot tell, because summarisation deletes messages.

    Attributes:
        request_id: The user's message that began the run.
        task: Its text, clipped, for when that message is gone.
        step_id: A digest of the id of the step scored last.
        best_step_id: The same for the step with the highest score, to roll back to.
        recent: Digests of the latest actions and their results.
        judged: Whether the gate has judged an answer and its decision is still to be acted on.
        withheld: That answer, if it was kept out of the thread.
    """

    request_id: str
    task: str
    step_id: str = ""
    best_step_id: str = ""
    recent: tuple[str, ...] = ()
    judged: bool = False
    withheld: str | None = None


@dataclass(frozen=True)
class Ledger:
    """A run's scores, and every decision other than "continue". `cursor` is dropped when the run is closed."""

    run_id: str
    status: Status
    reason: str
    scores: tuple[Reading, ...]
    decisions: tuple[Decision, ...]
    usage: Usage
    observe_only: bool = False
    best_attempt: Attempt | None = None
    cursor: Cursor | None = None

    @classmethod
    def start(cls, cursor: Cursor | None = None, *, run_id: str | None = None, observe_only: bool = False) -> Self:
        return cls(run_id or uuid.uuid4().hex, "running", "", (), (), Usage(), observe_only, cursor=cursor)

    @property
    def step(self) -> int:
        return self.scores[-1].step if self.scores else 0

    @property
    def last_decision(self) -> Decision:
        """The decision on the latest step."""
        if self.decisions and self.decisions[-1].step == self.step:
            return self.decisions[-1]
        return Decision(self.step, "continue")

    @property
    def place(self) -> Cursor:
        """The cursor of a run that must still be open."""
        if self.cursor is None:
            raise SetupError(f"Run {self.run_id} has ended. Start a new one to score more steps.")
        return self.cursor

    def retries(self, *, final: bool) -> list[Decision]:
        return [decision for decision in self.decisions if decision.action == "retry" and decision.final == final]

    def with_reading(self, reading: Reading) -> Self:
        return replace(self, scores=(*self.scores, reading))

    def with_decision(self, decision: Decision) -> Self:
        if decision.action == "continue":
            return self
        return replace(self, decisions=(*self.decisions, decision))

    def with_usage(self, usage: Usage) -> Self:
        return replace(self, usage=self.usage + usage)

    def with_cursor(self, **changes: Any) -> Self:
        return replace(self, cursor=replace(self.place, **changes))

    def to_json(self) -> dict[str, Any]:
        """Defaults are left out, because every checkpoint holds a copy."""
        record = _SCHEMA.dump_python(self, mode="json", exclude_defaults=True)
        return {"version": FORMAT_VERSION, **record, "usage": {**vars(self.usage)}}

    @staticmethod
    def from_json(record: Mapping[str, Any]) -> "Ledger":
        if record.get("version") != FORMAT_VERSION:
            raise SetupError(
                f"This verification record has format version {record.get('version')!r}, and this midcourse reads "
                f"version {FORMAT_VERSION}. Upgrade midcourse, or check that nothing else writes to 'verification'."
            )
        return _SCHEMA.validate_python(record)


_SCHEMA = TypeAdapter(Ledger)
