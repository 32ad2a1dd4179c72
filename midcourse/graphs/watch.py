"""Supervision as a plain object, for the functional API and for loops with no framework."""

from collections.abc import Mapping
from typing import Any, Unpack

from midcourse._plans import Plan, arun, run
from midcourse.errors import SetupError
from midcourse.graphs._runtime import can_resume, paid_once, publish
from midcourse.ledger import Ledger
from midcourse.records import Decision
from midcourse.supervisor import Options, Supervisor, follow, has_new_step
from midcourse.trajectory import Run, as_trajectory
from midcourse.verifiers import VerifierLike


class Watch:
    """Follows one run. Call `step` after each round of tools and `gate` on the answer, and act on the decision.

    Inside a checkpointed `@entrypoint`, a resumed run replays its scores and does not pay for them again.

    Args:
        verification: A stored `verification`, to go on with a run that began elsewhere.
        options: As for `VerifierCallback`.
    """

    def __init__(
        self,
        verifier: VerifierLike,
        *,
        verification: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._supervisor = Supervisor(verifier, **options)
        self._ledger = Ledger.from_json(verification) if verification else None

    @property
    def verification(self) -> dict[str, Any]:
        """The run's record so far, as plain JSON."""
        if self._ledger is None:
            raise SetupError("There is no record until `step` or `gate` has been called.")
        return self._ledger.to_json()

    def step(self, messages: Run) -> Decision:
        """Continue, retry or halt. With `observe_only`, always continue."""
        return run(self._decide(messages, final=False))

    async def astep(self, messages: Run) -> Decision:
        return await arun(self._decide(messages, final=False))

    def gate(self, messages: Run) -> Decision:
        """Accept, retry, reject or abstain. With `observe_only`, never retry."""
        return run(self._decide(messages, final=True))

    async def agate(self, messages: Run) -> Decision:
        return await arun(self._decide(messages, final=True))

    def _decide(self, messages: Run, *, final: bool) -> Plan[Decision]:
        ledger = self._ledger = self._ledger or self._supervisor.start(as_trajectory(messages))
        trajectory = follow(ledger, messages)
        if not final and not has_new_step(ledger, trajectory):
            return Decision(ledger.step, "continue")

        def check() -> Plan[Ledger]:
            method = self._supervisor.check_answer if final else self._supervisor.check_step
            checked = publish((yield from method(ledger, trajectory)))
            return checked if checked.status == "running" else publish(self._supervisor.close(checked, trajectory))

        after = self._ledger = yield from paid_once(check()) if can_resume() else check()
        return Decision(after.step, "continue") if after.observe_only and not final else after.last_decision
