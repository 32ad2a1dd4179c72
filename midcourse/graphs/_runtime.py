"""Running plans inside a graph: as nodes, as checkpointed tasks, and with their events on its stream."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.config import get_config
from langgraph.func import task
from langgraph.runtime import Runtime, get_runtime

from midcourse._plans import Plan, arun, run, wait
from midcourse.events import Event
from midcourse.ledger import Ledger


def as_node(name: str, plan: Callable[[Any], Plan[dict[str, Any]]]) -> Runnable[Any, dict[str, Any]]:
    async def awaitable(state: Any) -> dict[str, Any]:
        return await arun(plan(state))

    return RunnableLambda(lambda state: run(plan(state)), awaitable, name=name)


def current_runtime() -> Runtime[Any] | None:
    try:
        return get_runtime()
    except (RuntimeError, KeyError):
        return None


def can_resume() -> bool:
    runtime = current_runtime()
    return bool(runtime and runtime.execution_info and runtime.execution_info.thread_id)


def publish(event: Event) -> Ledger:
    """Send an event to `stream_mode="custom"`."""
    if runtime := current_runtime():
        runtime.stream_writer(event.to_json())
    return event.ledger


def keep_off_stream(message_id: str) -> None:
    """LangGraph streams each message that a node returns unless it has seen the id, and has no public opt-out."""
    for handler in getattr(get_config().get("callbacks"), "handlers", ()):
        if type(handler).__module__.startswith("langgraph.") and hasattr(handler, "seen"):
            handler.seen.add(message_id)


def published(plan: Plan[Event]) -> Plan[Ledger]:
    return publish((yield from plan))


def paid_once(plan: Plan[Ledger]) -> Plan[Ledger]:
    """A resumed node runs again from its start, but a task's result is replayed from the checkpoint."""

    def blocking() -> dict[str, Any]:
        return run(plan).to_json()

    async def awaitable() -> dict[str, Any]:
        return (await arun(plan)).to_json()

    as_task: Any = task(name="midcourse")
    return Ledger.from_json((yield from wait(lambda: as_task(blocking)().result(), as_task(awaitable))))
