"""One visit to the agent's model node, in which the model may be called more than once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.constants import TAG_NOSTREAM
from langgraph.types import Command

from midcourse._plans import Plan, wait
from midcourse.graphs._steering import feedback_messages
from midcourse.graphs.state import KEY
from midcourse.ledger import Ledger
from midcourse.records import Decision
from midcourse.supervisor import follow
from midcourse.trajectory import Trajectory


class Drafts:
    """Calls the model, and collects the edits to the thread that are made between calls."""

    def __init__(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> None:
        self._request, self._handler = request, handler
        self._removals: Sequence[RemoveMessage] = ()
        self._feedback: list[BaseMessage] = []
        self._shown: list[Any] = []

    @property
    def is_innermost(self) -> bool:
        """Whether the handler is known to call the model itself, with no other middleware in between."""
        return getattr(self._handler, "__name__", "").startswith("_execute_model")

    def trajectory(self, ledger: Ledger, reply: Sequence[BaseMessage] = ()) -> Trajectory:
        """Read from state, which stays whole when other middleware trims what the model is shown."""
        trajectory = follow(ledger, [*self._edited(self._request.state["messages"]), *reply])
        system = self._request.system_message
        return replace(trajectory, instructions=str(system.text)) if system else trajectory

    def draft(self, model: Any = None, *, streamed: bool = True) -> Plan[ModelResponse[Any]]:
        request = self._request
        if model or self._shown or self._removals:
            request = request.override(model=model or request.model, messages=self._edited(request.messages))
        if streamed:
            return wait(lambda: self._handler(request), lambda: self._handler(request))

        # A tag on a parent run reaches the model however it was bound, and any fallback model too.
        async def ahandler(request: ModelRequest[Any]) -> Any:
            return await self._handler(request)

        quiet = RunnableLambda(lambda request: self._handler(request), ahandler, name="midcourse.draft")
        config: RunnableConfig = {"tags": [TAG_NOSTREAM]}
        return wait(lambda: quiet.invoke(request, config), lambda: quiet.ainvoke(request, config))

    def roll_back(self, removals: Sequence[RemoveMessage]) -> None:
        self._removals = removals

    def send_back(self, decision: Decision, withheld: Sequence[BaseMessage] = ()) -> None:
        """Show the model feedback. A withheld draft is shown with it, but never stored."""
        feedback = feedback_messages(decision)
        self._feedback += feedback
        self._shown += [*withheld, *_missing_results(withheld), *feedback]

    def commit(self, ledger: Ledger, reply: ModelResponse[Any], **update: Any) -> ExtendedModelResponse[Any]:
        """Feedback goes in the response, because it must precede the reply and a command's messages come last."""
        if self._removals:
            update["messages"] = self._removals
        reply = replace(reply, result=[*self._feedback, *reply.result])
        return ExtendedModelResponse(reply, Command(update={KEY: ledger.to_json(), **update}))

    def _edited(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        if removed := {removal.id for removal in self._removals}:
            messages = [message for message in messages if message.id not in removed]
        return [*messages, *self._shown]


def _missing_results(draft: Sequence[BaseMessage]) -> list[ToolMessage]:
    """A structured answer can come with calls to real tools, and providers demand a result for each."""
    answered = {message.tool_call_id for message in draft if isinstance(message, ToolMessage)}
    calls = [call for message in draft if isinstance(message, AIMessage) for call in message.tool_calls]
    return [ToolMessage("Not run.", tool_call_id=call["id"]) for call in calls if call["id"] not in answered]


def is_answer(reply: ModelResponse[Any]) -> bool:
    if reply.structured_response is not None:
        return True
    last = reply.result[-1] if reply.result else None
    return isinstance(last, AIMessage) and not last.tool_calls and not last.invalid_tool_calls
