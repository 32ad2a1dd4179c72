"""Rebuilding a run's ledger from one request, so that the proxy keeps nothing between requests.

The messages give the steps and their repeats. Scores and spend are known only if the client echoes the record.
"""

import base64
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Annotated, Literal

from pydantic import Field

from midcourse._settings import Settings
from midcourse._text import digest
from midcourse.ledger import Ledger
from midcourse.monitors.repetition import track_repeats
from midcourse.policy import replay
from midcourse.proxy.replies import ProxyError
from midcourse.records import Decision, Reading, Usage
from midcourse.supervisor import Supervisor, has_new_step
from midcourse.trajectory import Step, Trajectory

START = "start"
# With these, the header stays under 3 kB, and all the headers fit the 4 kB that reverse proxies allow by default.
_KEPT_SCORES = 256
_MAX_CHARS = 3_000
_SCALE = 100_000

Count = Annotated[int, Field(ge=0, le=100_000)]
Spend = Annotated[int, Field(ge=0, le=10**15)]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{1,32}$")]


class Record(Settings):
    """What a request cannot tell about its run. It holds no text.

    It is not signed: a client that forges one misleads only its own run, which it could also take elsewhere.

    Attributes:
        anchor: A digest of the task and the first `steps` steps, to tell this run from any other.
        scores: Those of the latest steps, times `_SCALE`.
        halted: Whether an observed run has gone past its halt.
    """

    version: Literal[1]
    run: Digest
    steps: Count
    anchor: Digest
    scores: Annotated[list[Annotated[int, Field(ge=0, le=_SCALE)] | None], Field(max_length=_KEPT_SCORES)]
    retries: Count
    last_retry: Count
    answer_retries: Count
    halted: bool
    usage: tuple[Spend, Spend, Spend, Spend]

    def values(self) -> dict[int, float]:
        numbered = enumerate(self.scores, self.steps - len(self.scores) + 1)
        return {step: score / _SCALE for step, score in numbered if score is not None}

    def decisions(self) -> Sequence[Decision]:
        """Of earlier decisions, the policy reads only how many there were and when the last retry was."""
        return [
            *[Decision(0, "retry", final=True)] * self.answer_retries,
            *[Decision(self.last_retry, "retry")] * self.retries,
            *[Decision(self.last_retry, "halt")] * self.halted,
        ]


def decode(header: str) -> Record | None:
    if header == START:
        return None
    try:
        if len(header) > _MAX_CHARS:
            raise ValueError("too long")
        return Record.model_validate_json(base64.urlsafe_b64decode(header))
    except ValueError as error:
        message = f'The midcourse-record header must be "{START}", or the one that came with the last reply.'
        raise ProxyError(400, message) from error


def encode(ledger: Ledger, trajectory: Trajectory) -> str:
    if ledger.status != "running":
        return START
    values = [reading.value for reading in ledger.scores if not reading.final]
    retries = ledger.retries(final=False)
    record = Record(
        version=1,
        run=ledger.run_id,
        steps=len(values),
        anchor=_anchor(trajectory, len(values)),
        scores=[None if value is None else round(value * _SCALE) for value in values[-_KEPT_SCORES:]],
        retries=len(retries),
        last_retry=retries[-1].step if retries else 0,
        answer_retries=len(ledger.retries(final=True)),
        halted=any(decision.action == "halt" for decision in ledger.decisions),
        usage=astuple(ledger.usage),
    )
    return base64.urlsafe_b64encode(record.model_dump_json().encode()).decode()


def resume(supervisor: Supervisor, trajectory: Trajectory, record: Record | None) -> Ledger:
    """The ledger as it stood before the step that this request brings."""
    steps = _actions(trajectory)
    if record and record.anchor != _anchor(trajectory, record.steps):
        record = None  # The user has asked something new, or the client has rewritten its history.
    # The id of the first call tells runs of the same task apart.
    run_id = record.run if record else _anchor(trajectory, 1) if steps else None
    ledger = supervisor.start(trajectory, run_id)
    values = record.values() if record else {}
    recent: tuple[str, ...] = ()
    readings = []
    for number, step in enumerate(steps[:-1] if has_new_step(ledger, trajectory) else steps, 1):
        recent, repeats = track_repeats(recent, step, supervisor.policy.exempt_tools)
        readings.append(Reading(number, values.get(number), repeats=repeats))
    decisions = record.decisions() if record else replay(supervisor.policy, readings)
    # A steered run that has ignored its halt is halted again.
    kept = (decision for decision in decisions if ledger.observe_only or decision.action != "halt")
    usage = Usage(*record.usage) if record else Usage()
    return replace(ledger, scores=tuple(readings), decisions=tuple(kept), usage=usage).with_cursor(recent=recent)


def _actions(trajectory: Trajectory) -> list[Step]:
    return [step for step in trajectory.steps if step.calls]


def _anchor(trajectory: Trajectory, steps: int) -> str:
    ids = (step.id for step in _actions(trajectory)[:steps])
    return digest("\n".join([trajectory.request_id, trajectory.task, *ids]), size=16)
