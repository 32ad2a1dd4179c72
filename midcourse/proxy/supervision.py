"""One request's share of a run: the supervisor's checks, and what the headers say of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from langchain_core.messages import BaseMessage, HumanMessage

from midcourse._plans import Plan, arun
from midcourse.errors import SetupError
from midcourse.events import Event
from midcourse.monitors import Repetition
from midcourse.policy import Policy
from midcourse.proxy import record
from midcourse.records import Decision, Score
from midcourse.selection.choice import choose
from midcourse.supervisor import Supervisor, has_new_step
from midcourse.trajectory import FEEDBACK_SOURCE, Trajectory
from midcourse.verifiers.base import BaseVerifier, Question

logger = logging.getLogger("midcourse.proxy")

_PICKED = "picked"


@dataclass(frozen=True)
class Supervisors:
    """One for clients that echo the record, and one for the rest, whose earlier scores no monitor can read."""

    verifier: BaseVerifier
    echoed: Supervisor
    plain: Supervisor

    @classmethod
    def build(cls, verifier: BaseVerifier, policy: Policy, *, steer: bool) -> Self:
        loops = [monitor for monitor in policy.monitors if isinstance(monitor, Repetition)]
        scoreless = policy.model_copy(update={"monitors": loops, "fingerprint": None})
        echoed, plain = (
            Supervisor(_Forgiving(verifier), policy=each, observe_only=not steer) for each in (policy, scoreless)
        )
        return cls(verifier, echoed, plain)


class Supervision:
    """Construction reads the whole history, so it belongs in a thread."""

    def __init__(self, supervisors: Supervisors, messages: list[BaseMessage], echo: str | None) -> None:
        self.echoes = echo is not None
        self._verifier = supervisors.verifier
        self._supervisor = supervisors.echoed if self.echoes else supervisors.plain
        for message in messages:
            message.id = None  # LangChain makes up random ones, and the same history must read the same every time.
        self._messages = messages
        self._trajectory = Trajectory.from_messages(messages)
        self.ledger = record.resume(self._supervisor, self._trajectory, record.decode(echo) if echo else None)
        self._events: list[Event] = []
        self._cause = self._choice = ""

    async def check_step(self) -> Decision | None:
        """Score the step whose results this request brings, if it brings any."""
        if not has_new_step(self.ledger, self._trajectory):
            return None
        return await self._check(self._supervisor.check_step(self.ledger, self._trajectory))

    async def check_answer(self, answer: BaseMessage) -> Decision:
        trajectory = Trajectory.from_messages([*self._messages, answer])
        decision = await self._check(self._supervisor.check_answer(self.ledger, trajectory))
        if decision.action == "retry":
            self._messages = [*self._messages, answer, HumanMessage(decision.message, name=FEEDBACK_SOURCE)]
        return decision

    async def choose(self, candidates: Sequence[BaseMessage]) -> int:
        budget, spent = self._supervisor.policy.budget, self.ledger.usage
        try:
            selection = await arun(choose(self._messages, candidates, self._verifier, budget=budget, spent=spent))
        except SetupError:
            _log_setup_error(self._verifier)
            self._choice = "setup"
            return 0
        self.ledger = self.ledger.with_usage(selection.usage)
        self._choice = selection.cause or _PICKED
        return selection.index

    def marks(self) -> dict[str, str]:
        """The response headers, less their prefix. They are codes and numbers, never text from the run."""
        failed = self._cause or self._choice not in ("", _PICKED, "no_choice")
        status = self.ledger.status
        marks: dict[str, str] = {"status": "unverified" if status == "running" and failed else status}
        for event in self._events:
            marks |= {"run": self.ledger.run_id, "step": str(event.decision.step)}
            marks |= {"action": event.decision.action, "reason": event.decision.reason}
            if event.score and event.score.value is not None:
                marks["answer-score" if event.decision.final else "score"] = f"{event.score.value:.4f}"
        marks |= {"cause": self._cause, "selection": self._choice}
        if self.echoes:
            marks["record"] = record.encode(self.ledger, self._trajectory)
        return {name: value for name, value in marks.items() if value}

    async def _check(self, plan: Plan[Event]) -> Decision:
        event = await arun(plan)
        self._events.append(event)
        self.ledger = event.ledger
        cause = event.score.cause if event.score else None
        self._cause = "" if cause in (None, "skipped") else str(cause)
        if self.ledger.status != "running":
            self.ledger = self._supervisor.close(self.ledger, event.trajectory).ledger
        return event.decision


class _Forgiving(BaseVerifier):
    """A revoked key is the operator's to fix. Until then, clients get their replies, unverified."""

    def __init__(self, verifier: BaseVerifier) -> None:
        self._verifier = verifier

    @property
    def name(self) -> str:
        return self._verifier.name

    @property
    def fingerprint(self) -> str:
        return self._verifier.fingerprint

    def _assess(self, trajectory: Trajectory, question: Question) -> Plan[Score]:
        try:
            return (yield from self._verifier._assess(trajectory, question))
        except SetupError:
            _log_setup_error(self)
            return Score(None, cause="setup")


def _log_setup_error(verifier: BaseVerifier) -> None:
    """Not the error's text, in which a provider may quote the key or the prompt."""
    logger.error("Verifier %s is set up wrongly. `midcourse check` says how.", verifier.name)
