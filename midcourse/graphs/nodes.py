"""Nodes and a router for hand-built graphs."""

from collections.abc import Callable
from typing import Any, Literal, Unpack

from langchain_core.messages import BaseMessage

from midcourse._plans import Plan
from midcourse._text import digest
from midcourse.errors import SetupError
from midcourse.graphs._runtime import as_node
from midcourse.graphs._steering import Steering, SteeringOptions, feedback_messages
from midcourse.graphs.state import KEY, own_record, read_key, read_ledger
from midcourse.ledger import Ledger
from midcourse.supervisor import awaits_tools, follow, has_new_step, request_id
from midcourse.trajectory import FEEDBACK_SOURCE, Run, Trajectory, as_message, as_trajectory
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
        if awaits_tools(trajectory):
            raise SetupError("The monitor node ran before the tools did. Put it after the node that runs them.")
        if not has_new_step(ledger, trajectory):
            return own_record(state, ledger)
        ledger = yield from self._steering.before_review(self._steering.supervisor.check_step(ledger, trajectory))
        return self._act(state, ledger, trajectory)

    def _gate(self, state: Any) -> Plan[dict[str, Any]]:
        ledger, trajectory = self._read(state)
        if awaits_tools(trajectory) or not (trajectory.steps or trajectory.earlier):
            raise SetupError("The gate node found no answer to judge. Put it after the agent's final answer.")
        if not trajectory.steps or any(call.result is None for call in trajectory.steps[-1].calls):
            # The model gave no reply, or a malformed call, after which feedback would make the thread invalid.
            return own_record(state, self._steering.close(ledger, trajectory))
        ledger = yield from self._steering.before_review(self._steering.supervisor.check_answer(ledger, trajectory))
        return self._act(state, ledger, trajectory)

    def _read(self, state: Any) -> tuple[Ledger, Trajectory]:
        """A new request starts a new run, as does any step after a run has ended."""
        if read_key(state, KEY) is None:
            raise SetupError(_NO_KEY)
        ledger, thread = read_ledger(state), self._thread(state)
        trajectory = as_trajectory(thread)
        if ledger and ledger.cursor:
            if ledger.cursor.request_id == request_id(trajectory):
                return ledger, trajectory
            # A new request comes after every step that was scored; a summary comes before those that it kept.
            if not trajectory.task or ledger.cursor.step_id in (digest(step.id) for step in trajectory.steps):
                return ledger, follow(ledger, thread)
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
            return own_record(state, ledger)
        return {**own_record(state, ledger), "messages": messages}


# LangGraph narrows the state to the annotation of a node's or router's argument, so these stay `Any`.
def route(state: Any) -> Literal["continue", "end"]:
    """After either node: "continue" leads back to the agent, and "end" out of the loop."""
    record = read_key(state, KEY)
    if not record:
        raise SetupError(_NO_KEY if record is None else "`route` must follow the monitor node or the gate node.")
    if (messages := read_key(state, "messages")) and all(map(_is_ours, messages)):
        # A node cannot see the reducers. Raising here keeps its update out of the next checkpoint.
        raise SetupError("The state's `messages` needs a reducer that appends, such as `add_messages`.")
    return "continue" if record["status"] == "running" else "end"


def _is_ours(message: Any) -> bool:
    return isinstance(message, BaseMessage) and (
        message.type == "remove" or message.name == FEEDBACK_SOURCE or FEEDBACK_SOURCE in message.response_metadata
    )


def feedback(state: Any) -> str:
    """What to tell the agent after a retry; otherwise empty. For graphs that use `extract`."""
    ledger = read_ledger(state)
    if ledger is None or ledger.observe_only or ledger.last_decision.action != "retry":
        return ""
    return ledger.last_decision.message
