"""An agent that does what a recording says. No model is called, and no tool is run."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, hook_config
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from midcourse.trajectory import FEEDBACK_SOURCE


class Player(AgentMiddleware[AgentState[Any], Any, Any]):
    """The thread always equals the start of the recording, so its length says what comes next.

    Each call in `messages` must have one result, straight after its turn, as `read_runs` gives them.
    """

    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        self.recording = list(_playable(messages))
        while self.recording and self.recording[-1].type not in ("ai", "tool"):
            self.recording.pop()
        self._results = {each.tool_call_id: each for each in self.recording if isinstance(each, ToolMessage)}

    def said_to_agent(self, position: int) -> list[BaseMessage]:
        """The messages from `position` up to the agent's next turn."""
        return list(takewhile(lambda message: message.type != "ai", self.recording[position:]))

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        position = len(state["messages"])
        said = self.said_to_agent(position)
        if position == len(self.recording) or any(map(_is_request, said)):
            return {"jump_to": "end"}
        return {"messages": said} if said else None

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> ModelResponse[Any]:
        return ModelResponse([self.recording[len(request.state["messages"])]])

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> ToolMessage:
        return self._results[request.tool_call["id"] or ""]


def _is_request(message: BaseMessage) -> bool:
    is_aside = "lc_source" in message.additional_kwargs or message.name == FEEDBACK_SOURCE
    return message.type == "human" and bool(message.text) and not is_aside


def _playable(messages: Sequence[BaseMessage]) -> Iterator[BaseMessage]:
    """Logs reuse ids, hold calls that are not JSON, and split one turn into a remark and an action. Graphs cannot."""
    remarks: list[str] = []
    call_ids: list[str] = []
    for position, message in enumerate(messages):
        fresh: dict[str, Any] = {"id": f"message_{position}"}
        if not isinstance(message, AIMessage):
            yield message.model_copy(update={**fresh, "tool_call_id": call_ids.pop(0)} if call_ids else fresh)
            continue
        calls = [(call["name"], call["args"]) for call in message.tool_calls]
        calls += [(call["name"] or "", {"arguments": call["args"]}) for call in message.invalid_tool_calls]
        remarks.append(message.text)
        if calls or position + 1 == len(messages) or messages[position + 1].type != "ai":
            call_ids = [f"call_{position}_{index}" for index in range(len(calls))]
            named = [{"name": name, "args": args, "id": id_} for (name, args), id_ in zip(calls, call_ids, strict=True)]
            yield AIMessage("\n\n".join(filter(None, remarks)), tool_calls=named, **fresh)
            remarks = []
