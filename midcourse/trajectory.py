"""A run as a verifier sees it: a task, and the steps taken on it."""

import copy
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

from langchain_core.messages import AIMessage, BaseMessage, MessageLikeRepresentation, convert_to_messages

from midcourse._bookmarks import Bookmarks
from midcourse._text import digest

FEEDBACK_SOURCE = "midcourse"
_SUMMARY_SOURCE = "summarization"
_CONTEXT_ROLES = ("system", "developer")
_ROLES = {"AIMessageChunk": "ai", "HumanMessageChunk": "human", "assistant": "ai", "user": "human", "function": "tool"}


class ToolCall(NamedTuple):
    """One call. `arguments` is the raw text where the model wrote invalid JSON."""

    name: str
    arguments: Mapping[str, Any] | str
    result: str | None = None


@dataclass(slots=True)
class Step:
    """One turn of the agent's model, with the results of all the tools it called. The text is raw and unclipped.

    Attributes:
        images: URLs or data URLs from the results.
        note: Feedback, or another message to the agent, that followed the step.
        tokens: What the agent's model read and wrote for it, where the message says.
    """

    text: str = ""
    calls: Sequence[ToolCall] = ()
    images: Sequence[str] = ()
    note: str = ""
    id: str = ""
    tokens: int = 0
    _memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)


@dataclass(frozen=True)
class Trajectory:
    """The current request and the steps taken on it. A last step that calls no tool is the answer.

    Attributes:
        images: URLs or data URLs that came with the task.
        instructions: The agent's system prompt.
        summary: What summarisation left in place of deleted messages.
        earlier: The previous turns of the conversation, as context.
    """

    task: str
    steps: Sequence[Step] = ()
    images: Sequence[str] = field(default=(), kw_only=True)
    instructions: str = field(default="", kw_only=True)
    summary: str = field(default="", kw_only=True)
    earlier: Sequence["Trajectory"] = field(default=(), kw_only=True)
    request_id: str = field(default="", kw_only=True)

    @property
    def answer(self) -> str | None:
        last = self.steps[-1] if self.steps else None
        return last.text if last and not last.calls and not last.note else None

    @property
    def outcome(self) -> str:
        """What the user gets if the run ends here: the answer, or else the last step's results."""
        last = self.steps[-1] if self.steps else Step()
        return "\n".join(call.result or "" for call in last.calls) if last.calls else last.text

    @classmethod
    def from_steps(cls, task: str, steps: Iterable[tuple[str, str]] = (), answer: str | None = None) -> Self:
        """Build a trajectory from (action, result) pairs, for agents that keep no messages."""
        taken = [Step(calls=[ToolCall("action", str(action), str(result))]) for action, result in steps]
        return cls(task, taken if answer is None else [*taken, Step(answer)])

    @staticmethod
    def from_messages(messages: Iterable[MessageLikeRepresentation], *, request_id: str = "") -> "Trajectory":
        """Read LangChain messages or OpenAI dicts.

        The task is the user's latest request. With `request_id` it is that message, and whatever is said to the
        agent after it becomes a note on a step.
        """
        if isinstance(messages, str | bytes | Mapping):
            raise TypeError(f"Expected a list of messages, not {type(messages).__name__}.")
        thread = list(messages)
        found = _bookmarks.take(thread)
        start, reader = found if found and found[1].pinned == request_id else (0, _Reader(request_id))
        # Nothing can change the steps before the model's latest turn, so the next reading may start there.
        latest = next((at for at in reversed(range(start, len(thread))) if isinstance(thread[at], AIMessage)), None)
        for position in range(start, len(thread)):
            if position == latest:
                _bookmarks.leave(thread, position, reader.fork())
            reader.read(position, as_message(thread[position]))
        return reader.trajectory()


Run: TypeAlias = Trajectory | Sequence[MessageLikeRepresentation]


def as_trajectory(run: Run) -> Trajectory:
    return run if isinstance(run, Trajectory) else Trajectory.from_messages(run)


def as_message(message: MessageLikeRepresentation) -> BaseMessage:
    if isinstance(message, BaseMessage):
        return message
    if isinstance(message, dict):
        content = message.get("content") or ""
        content = content.decode(errors="replace") if isinstance(content, bytes) else content
        calls = message.get("tool_calls")
        if calls and "function" in calls[0]:
            # Given this way, arguments that are not JSON become invalid tool calls; `convert_to_messages` raises.
            raw = [{**call, "function": _with_text_arguments(call["function"])} for call in calls]
            return AIMessage(content, additional_kwargs={"tool_calls": raw}, id=message.get("id"))
        defaults = {"tool_call_id": ""} if message.get("role") == "tool" else {}
        message = {**defaults, **message, "content": content} if "lc" not in message else message
    return convert_to_messages([message])[0]


def _with_text_arguments(function: Mapping[str, Any]) -> Mapping[str, Any]:
    """Chat templates keep a call's arguments as an object, where OpenAI's messages have JSON text."""
    arguments = function.get("arguments") or {}
    return {**function, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments, default=str)}


class _Reader:
    """Folds messages into turns, without copying their text."""

    def __init__(self, request_id: str) -> None:
        self.pinned = request_id
        self.past_pinned = False
        self.instructions: list[str] = []
        self.summary = ""
        self.earlier: list[Trajectory] = []
        self.turn = Trajectory("")
        self.steps: list[Step] = []
        self.calls: list[ToolCall] = []
        self.unanswered: list[tuple[str | None, int]] = []

    def fork(self) -> Self:
        other = copy.copy(self)
        other.instructions, other.earlier, other.steps = [*self.instructions], [*self.earlier], [*self.steps]
        return other

    def read(self, position: int, message: Any) -> None:
        content = message.content
        text, images = (content, ()) if isinstance(content, str) else (str(message.text), _images(message))
        kind = message.type
        role = message.role if kind == "chat" else kind
        role = _ROLES.get(role, role)
        if role == "ai":
            calls = () if kind == "chat" else message.tool_calls + message.invalid_tool_calls
            self.read_action(message.id or f"{position}:{calls[0]['id'] if calls else ''}", text, calls)
            if kind != "chat" and message.usage_metadata:
                self.steps[-1].tokens = message.usage_metadata["total_tokens"]
        elif role == "tool":
            text = text if isinstance(content, str) else "\n".join(filter(None, [text, *_attachments(message)]))
            self.read_result(getattr(message, "tool_call_id", None), text, images)
        elif role in _CONTEXT_ROLES:
            self.instructions.append(text)
        else:
            self.read_human(message.id or f"{position}:{digest(text)}", message, text, images)

    def read_action(self, step_id: str, text: str, calls: Sequence[Any]) -> None:
        self.calls, self.unanswered = [], []
        for call in calls:
            self.unanswered.append((call["id"], len(self.calls)))
            self.calls.append(ToolCall(call["name"] or "", "" if call["args"] is None else call["args"]))
        self.steps.append(Step(text, self.calls, (), "", step_id))

    def read_result(self, call_id: str | None, text: str, images: Sequence[str]) -> None:
        if not self.steps:
            self.calls = []
            self.steps.append(Step(calls=self.calls, id=call_id or ""))
        if self.unanswered:
            _, index = self.unanswered.pop(0 if self.unanswered[0][0] == call_id else self.find(call_id))
            name, arguments, _ = self.calls[index]
            self.calls[index] = ToolCall(name, arguments, text)
        else:
            self.calls.append(ToolCall("", {}, text))
        if images:
            self.steps[-1].images = [*self.steps[-1].images, *images]

    def find(self, call_id: str | None) -> int:
        """A result that names no open call answers the first."""
        return next((place for place, (open_id, _) in enumerate(self.unanswered) if open_id == call_id), 0)

    def read_human(self, message_id: str, message: Any, text: str, images: Sequence[str]) -> None:
        source = message.additional_kwargs.get("lc_source")
        if source == _SUMMARY_SOURCE:
            self.summary = text
            return
        # Tools that cannot return images send a screenshot as a message of its own.
        is_aside = source or message.name == FEEDBACK_SOURCE or self.past_pinned or (images and not text)
        if is_aside and self.steps and message_id != self.pinned:
            step = self.steps[-1]
            step.note, step.images = f"{step.note}\n{text}".strip(), [*step.images, *images]
        elif not source:
            self.begin_turn(message_id, text, images)

    def begin_turn(self, message_id: str, text: str, images: Sequence[str]) -> None:
        if self.steps:
            self.earlier.append(replace(self.turn, steps=self.steps))
            self.turn, self.steps, self.unanswered = Trajectory(""), [], []
        self.turn = Trajectory(
            f"{self.turn.task}\n\n{text}" if self.turn.task else text,
            images=[*self.turn.images, *images],
            request_id=self.pinned if self.past_pinned else message_id,
        )
        self.past_pinned = self.past_pinned or message_id == self.pinned

    def trajectory(self) -> Trajectory:
        instructions = "\n\n".join(self.instructions)
        return replace(
            self.turn, steps=self.steps, instructions=instructions, summary=self.summary, earlier=self.earlier
        )


_bookmarks = Bookmarks[_Reader]()


def _images(message: BaseMessage) -> list[str]:
    blocks = [block for block in message.content_blocks if block["type"] == "image"]
    return [
        block.get("url") or f"data:{block.get('mime_type', 'image/png')};base64,{block['base64']}"
        for block in blocks
        if "url" in block or "base64" in block
    ]


def _attachments(message: BaseMessage) -> Iterator[str]:
    """A result's blocks that are neither text nor images. Left out, a result that changes would look like a loop."""
    blocks: Sequence[Any] = message.content_blocks
    for block in blocks:
        if block["type"] in ("text", "image"):
            continue
        if "base64" in block:
            yield f"[{block['type']} {digest(str(block['base64']))}]"
        else:
            # An id may be made up afresh at each reading.
            content = block.get("value") or {key: value for key, value in block.items() if key != "id"}
            yield json.dumps(content, ensure_ascii=False, default=str)
