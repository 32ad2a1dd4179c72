"""Watching a graph that cannot be edited."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Unpack
from uuid import UUID

from langchain_core.messages import BaseMessage
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent
from langgraph.errors import GraphDrained
from langgraph.runtime import RunControl
from langgraph.types import Command

from midcourse._plans import run
from midcourse.errors import SetupError
from midcourse.graphs._runtime import current_runtime
from midcourse.graphs.state import read_key
from midcourse.ledger import Ledger
from midcourse.supervisor import Options, Supervisor, follow, has_new_step, step_id
from midcourse.telemetry.origin import Origin, locate, reporting_from
from midcourse.trajectory import Run, Trajectory, as_message, as_trajectory
from midcourse.verifiers import VerifierLike

logger = logging.getLogger("midcourse")


@dataclass
class _Graph:
    """One invocation of a graph. A subgraph or a subagent has its own."""

    run_id: UUID
    outer: "_Graph | None"
    origin: Origin
    thread: Run = ()
    ledger: Ledger | None = None
    instructions: str = ""
    control: RunControl | None = None
    judged_inside: set[str] = field(default_factory=set)
    paused: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def trajectory(self, ledger: Ledger) -> Trajectory:
        trajectory = follow(ledger, self.thread)
        return replace(trajectory, instructions=trajectory.instructions or self.instructions)


class VerifierCallback(GraphCallbackHandler):
    """Scores any compiled graph from outside: `graph.invoke(input, {"callbacks": [VerifierCallback(verifier)]})`.

    A callback cannot write to the thread, so retries and rejections are recorded but not acted on.

    Args:
        stop: On a halt, drain the graph. The caller gets `GraphDrained`, and `invoke(None, config)` resumes.
        on_result: Gets each run's `verification` as it ends. Its `run_id` is LangChain's, in hex.
        extract: For state that keeps no `messages`: a function from the state to a `Trajectory`.
        options: `policy`, `on_decision`, `observers` and `capture_content`.
    """

    raise_error = True  # For set-up mistakes. `_contained` keeps all else from the agent.

    def __init__(
        self,
        verifier: VerifierLike,
        *,
        stop: bool = False,
        on_result: Callable[[dict[str, Any]], object] | None = None,
        extract: Callable[[Any], Trajectory] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._stop = stop and not options.get("observe_only")
        options["observe_only"] = True
        self._supervisor = Supervisor(verifier, **options)
        self._on_result, self._extract = on_result, extract
        self._graphs: dict[UUID | None, _Graph] = {}
        self._enclosing: dict[UUID | None, _Graph] = {}
        self._nodes: set[UUID] = set()

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        enclosing = self._enclosing.get(parent_run_id)
        if not (parent_run_id and any(tag.startswith("graph:step:") for tag in tags or ())):
            if enclosing:
                self._enclosing[run_id] = enclosing
            return
        graph = self._graphs.setdefault(parent_run_id, _Graph(parent_run_id, enclosing, locate(parent_run_id)))
        with graph.lock, _contained():
            self._read_state(graph, inputs)
            self._check_step(graph)
        if graph.ledger and graph.ledger.status == "halted":
            # A drain would have come first, but only model and tool events can reach the run's control.
            raise GraphDrained(graph.ledger.last_decision.message)
        self._enclosing[run_id] = graph
        self._nodes.add(run_id)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        self.on_tool_start(serialized, "", parent_run_id=parent_run_id)
        if (graph := self._enclosing.get(parent_run_id)) and messages[0] and messages[0][0].type == "system":
            graph.instructions = graph.instructions or str(messages[0][0].text)

    def on_tool_start(
        self, serialized: Any, input_str: str, *, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        if (graph := self._enclosing.get(parent_run_id)) and (runtime := current_runtime()):
            graph.control, graph.origin = runtime.control, locate(parent_run_id)

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        if graph := self._graphs.get(event.run_id):
            graph.paused = True

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        is_node, enclosing, ended = self._forget(run_id)
        if is_node and enclosing and not isinstance(enclosing.thread, Trajectory):
            # Scoring now, not as the next node starts, lets a drain stop the graph with every call answered.
            with enclosing.lock, _contained():
                known = {message.id or id(message) for message in map(as_message, enclosing.thread)}
                added = [message for message in _messages_in(outputs) if (message.id or id(message)) not in known]
                enclosing.thread = [*enclosing.thread, *added]
                self._check_step(enclosing)
        if ended:
            with _contained():
                self._read_state(ended, outputs)
            with _contained():
                self._close(ended, finished=not ended.paused)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if ended := self._forget(run_id)[2]:
            with _contained():
                self._close(ended, finished=False)

    def _forget(self, run_id: UUID) -> tuple[bool, _Graph | None, _Graph | None]:
        is_node = run_id in self._nodes
        self._nodes.discard(run_id)
        return is_node, self._enclosing.pop(run_id, None), self._graphs.pop(run_id, None)

    def _read_state(self, graph: _Graph, state: Any) -> None:
        graph.thread = self._extract(state) if self._extract else read_key(state, "messages") or graph.thread
        if graph.ledger is None and graph.thread:
            graph.ledger = self._supervisor.start(as_trajectory(graph.thread), graph.run_id.hex)

    def _check_step(self, graph: _Graph) -> None:
        if graph.ledger is None or graph.ledger.status != "running":
            return
        trajectory = graph.trajectory(graph.ledger)
        if not has_new_step(graph.ledger, trajectory) or step_id(trajectory) in graph.judged_inside:
            return
        with reporting_from(graph.origin):
            event = run(self._supervisor.check_step(graph.ledger, trajectory))
        graph.ledger = event.ledger
        if self._stop and event.decision.action == "halt":
            graph.ledger = replace(event.ledger, status="halted", reason=event.decision.reason)
            if graph.control:
                graph.control.request_drain(event.decision.message)

    def _close(self, graph: _Graph, *, finished: bool) -> None:
        if (ledger := graph.ledger) is None:
            if finished and graph.outer is None and not graph.judged_inside:
                warnings.warn(
                    "VerifierCallback found no `messages` in this graph's state. Pass `extract=`.", stacklevel=1
                )
            return
        trajectory = graph.trajectory(ledger)
        if graph.outer:
            graph.outer.judged_inside.add(step_id(trajectory))
        if step_id(trajectory) in graph.judged_inside and not ledger.scores:
            return
        with reporting_from(graph.origin):
            if finished and ledger.status == "running" and trajectory.steps:
                ledger = run(self._supervisor.check_answer(ledger, trajectory)).ledger
            ledger = self._supervisor.close(ledger, trajectory).ledger
        if self._on_result:
            self._on_result(ledger.to_json())


def _messages_in(output: Any) -> list[BaseMessage]:
    """A node returns an update, a command, or a list of them."""
    if isinstance(output, Sequence) and not isinstance(output, str):
        return [message for each in output for message in _messages_in(each)]
    messages = read_key(output.update if isinstance(output, Command) else output, "messages") or []
    messages = map(as_message, messages if isinstance(messages, list) else [messages])
    return [message for message in messages if message.type in ("ai", "tool")]


@contextmanager
def _contained() -> Iterator[None]:
    try:
        yield
    except SetupError:
        raise
    except Exception:
        logger.warning("VerifierCallback could not follow this part of the run.", exc_info=True)
