"""Nodes and a router for hand-built graphs."""

from collections.abc import Callable
from typing import Any, Literal, Unpack

from midcourse._plans import Plan
from midcourse.errors import SetupError
from midcourse.graphs._runtime import as_node
from midcourse.graphs._steering import Steering, SteeringOptions, feedback_messages
from midcourse.graphs.state import KEY, read_key, read_ledger
from midcourse.ledger import Ledger
from midcourse.supervisor import follow, has_new_step, request_id
from midcourse.trajectory import Run, Trajectory, as_message, as_trajectory
from midcourse.verifiers import VerifierLike

_NO_KEY = f"The graph's state has no '{KEY}' key. Add midcourse.graphs.VerificationState to the state's bases."


class VerifierNodes:
    """A `monitor` node to put after the tools, and a `gate` node to put after the answer. Follow each with `route`.

    Args:
        extract: For state that keeps no `messages`: a function from the state to a `Trajectory`. The nodes then
            write only the record, and the agent's node reads `feedback(state)`.
        options: As for `VerifierMiddleware`.
    """

    def __init__(
        self,
        verifier: VerifierLike,
        *,
        extract: Callable[[Any], Trajectory] | None = None,
        **options: Unpack[SteeringOptions],
    ) -> None:
        if extract and options.get("rollback"):
            raise ValueError("rollback=True deletes messages, so it cannot be used with `extract`.")
        self._steering, self._extract = Steering(verifier, **options), extract
        self.monitor = as_node("monitor", self._monitor)
        self.gate = as_node("gate", self._gate)

    def _monitor(self, state: Any) -> Plan[dict[str, Any]]:
        ledger, trajectory = self._read(state)
        if trajectory.steps and any(call.result is None for call in trajectory.steps[-1].calls):
            raise SetupError("The monitor node ran before the tools did. Put it after the node that runs them.")
        if not has_new_step(ledger, trajectory):
            return {KEY: ledger.to_json()}
        ledger = yield from self._steering.before_review(self._steering.supervisor.check_step(ledger, trajectory))
        return self._act(state, ledger, trajectory)

    def _gate(self, state: Any) -> Plan[dict[str, Any]]:
        ledger, trajectory = self._read(state)
        if not trajectory.steps or any(call.result is None for call in trajectory.steps[-1].calls):
            raise SetupError("The gate node found no answer to judge. Put it after the agent's final answer.")
        ledger = yield from self._steering.before_review(self._steering.supervisor.check_answer(ledger, trajectory))
        return self._act(state, ledger, trajectory)

    def _read(self, state: Any) -> tuple[Ledger, Trajectory]:
        """A new request starts a new run, as does any step after a run has ended."""
        if read_key(state, KEY) is None:
            raise SetupError(_NO_KEY)
        ledger, thread = read_ledger(state), self._thread(state)
        trajectory = as_trajectory(thread)
        if ledger and ledger.cursor and not trajectory.task:
            return ledger, follow(ledger, thread)
        if ledger and ledger.cursor and ledger.cursor.request_id == request_id(trajectory):
            return ledger, trajectory
        return self._steering.start(trajectory), trajectory

    def _thread(self, state: Any) -> Run:
        if self._extract is None:
            messages: list[Any] | None = read_key(state, "messages")
            if not messages:
                raise SetupError("The graph's state has no messages. Pass `extract=` to read the run from other keys.")
            if self._steering.rollback and not all(as_message(message).id for message in messages):
                raise SetupError("rollback=True needs the `add_messages` reducer on the state's `messages`.")
            return messages
        trajectory = self._extract(state)
        if not isinstance(trajectory, Trajectory):
            raise SetupError(f"`extract` must return a Trajectory, not {type(trajectory).__name__}.")
        return trajectory

    def _act(self, state: Any, ledger: Ledger, trajectory: Trajectory) -> dict[str, Any]:
        ledger = self._steering.review(ledger, trajectory)
        messages: list[Any] = []
        if ledger.status in ("halted", "rejected"):
            messages = [self._steering.last_word(ledger)]
        elif ledger.last_decision.action == "retry" and not ledger.observe_only:
            messages = [*self._steering.removals(ledger, state), *feedback_messages(ledger.last_decision)]
        if ledger.status != "running":
            ledger = self._steering.close(ledger, trajectory)
        if self._extract or ledger.observe_only or not messages:
            return {KEY: ledger.to_json()}
        return {KEY: ledger.to_json(), "messages": messages}


# LangGraph narrows the state to the annotation of a node's or router's argument, so these stay `Any`.
def route(state: Any) -> Literal["continue", "end"]:
    """After either node: "continue" leads back to the agent, and "end" out of the loop."""
    record = read_key(state, KEY)
    if not record:
        raise SetupError(_NO_KEY if record is None else "`route` must follow the monitor node or the gate node.")
    return "continue" if record["status"] == "running" else "end"


def feedback(state: Any) -> str:
    """What to tell the agent after a retry; otherwise empty. For graphs that use `extract`."""
    ledger = read_ledger(state)
    if ledger is None or ledger.observe_only or ledger.last_decision.action != "retry":
        return ""
    return ledger.last_decision.message
