"""What differs between OpenAI's chat completions and Anthropic's messages. Nothing is translated between them."""

import json
import time
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from midcourse.logs.messages import from_chat
from midcourse.proxy.replies import Json, Reply, encode_events

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_THINKING = ("thinking", "redacted_thinking")


class Turn(NamedTuple):
    """What the model said in one reply."""

    message: BaseMessage
    is_answer: bool


class Dialect(ABC):
    no_tools: Any
    """The `tool_choice` that makes the model answer."""

    def read(self, reply: Reply) -> Turn | None:
        """None for an error, for a stream that broke off, and for anything else that holds no turn."""
        try:
            whole = self._assemble(reply.events()) if reply.is_stream else json.loads(reply.content)
            return self._turn(whole) if reply.ok else None
        except MALFORMED:
            return None

    def detach(self, reply: Reply) -> Reply:
        """Make a reply that followed feedback fit for the client's history, which lacks that feedback."""
        return reply

    @abstractmethod
    def history(self, body: Json) -> list[BaseMessage]: ...

    @abstractmethod
    def notice(self, body: Json, text: str) -> Reply:
        """A reply in the proxy's own words, streamed if the request asks for that."""

    @abstractmethod
    def _assemble(self, events: list[Json]) -> Json:
        """As much of the unstreamed form as `_turn` reads."""

    @abstractmethod
    def _turn(self, whole: Json) -> Turn: ...


class ChatCompletions(Dialect):
    no_tools = "none"

    def history(self, body: Json) -> list[BaseMessage]:
        return from_chat(body["messages"])

    def notice(self, body: Json, text: str) -> Reply:
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": body.get("model")}
        message = {"role": "assistant", "content": text}
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            return Reply.of_json({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
        chunks: list[Json] = [
            {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        ]
        if (body.get("stream_options") or {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        events = encode_events({**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks)
        return Reply.of_events(events + b"data: [DONE]\n\n")

    def _assemble(self, events: list[Json]) -> Json:
        choices = [choice for event in events for choice in event.get("choices") or () if not choice.get("index")]
        if not any(choice.get("finish_reason") for choice in choices) or any(event.get("error") for event in events):
            raise ValueError("The stream broke off.")
        deltas = [choice.get("delta") or {} for choice in choices]
        fragments: defaultdict[Any, list[Json]] = defaultdict(list)
        for delta in deltas:
            for call in delta.get("tool_calls") or ():
                fragments[call.get("index")].append(call.get("function") or call.get("custom") or {})
            if delta.get("function_call"):
                fragments[None].append(delta["function_call"])
        calls = [
            {"function": {"name": _join(parts, "name"), "arguments": _join(parts, "arguments", "input")}}
            for parts in fragments.values()
        ]
        return {"choices": [{"message": {"content": _join(deltas, "content", "refusal"), "tool_calls": calls}}]}

    def _turn(self, whole: Json) -> Turn:
        said = whole["choices"][0]["message"]
        content = said.get("content") or said.get("refusal")
        message = from_chat([{**said, "role": "assistant", "content": content}])[0]
        return Turn(message, is_answer=not (said.get("tool_calls") or said.get("function_call")))


class Messages(Dialect):
    no_tools = {"type": "none"}  # noqa: RUF012

    def history(self, body: Json) -> list[BaseMessage]:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return from_chat([*system, *map(_mark_aside, body["messages"])])

    def notice(self, body: Json, text: str) -> Reply:
        head = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": body.get("model")}
        usage = {"usage": {"input_tokens": 0, "output_tokens": 0}}
        stop = {"stop_reason": "end_turn", "stop_sequence": None}
        if not body.get("stream"):
            return Reply.of_json({**head, "content": [{"type": "text", "text": text}], **stop, **usage})
        events: list[Json] = [
            {"type": "message_start", "message": {**head, "content": [], **dict.fromkeys(stop), **usage}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, **usage},
            {"type": "message_stop"},
        ]
        return Reply.of_events(encode_events(events))

    def detach(self, reply: Reply) -> Reply:
        """A thinking block is signed with all that came before it, so sending this one back would be an error."""
        if not reply.is_stream:
            whole = json.loads(reply.content)
            whole["content"] = [block for block in whole["content"] if block["type"] not in _THINKING]
            return replace(reply, content=json.dumps(whole).encode())
        events = reply.events()
        kept = [index for index, block in _blocks(events).items() if block["type"] not in _THINKING]
        renumbered = (
            {**event, "index": kept.index(event["index"])} if "index" in event else event
            for event in events
            if "index" not in event or event["index"] in kept
        )
        return replace(reply, content=encode_events(renumbered))

    def _assemble(self, events: list[Json]) -> Json:
        if not any(event["type"] == "message_stop" for event in events):
            raise ValueError("The stream broke off.")
        content = []
        for index, block in _blocks(events).items():
            deltas = [each["delta"] for each in events if "delta" in each and each.get("index") == index]
            if block["type"] == "text":
                content.append({**block, "text": _join([block, *deltas], "text")})
            elif block["type"] == "tool_use":
                content.append({**block, "input": _join(deltas, "partial_json") or block.get("input")})
        stop = [event["delta"] for event in events if event["type"] == "message_delta"][-1]
        return {"content": content, "stop_reason": stop.get("stop_reason")}

    def _turn(self, whole: Json) -> Turn:
        goes_on = whole.get("stop_reason") == "pause_turn" or _has_block(whole["content"], "tool_use")
        return Turn(from_chat([{"role": "assistant", "content": whole["content"]}])[0], is_answer=not goes_on)


def _join(parts: list[Json], *keys: str) -> str:
    return "".join(part.get(key) or "" for part in parts for key in keys)


def _blocks(events: list[Json]) -> dict[int, Json]:
    return {event["index"]: event["content_block"] for event in events if event["type"] == "content_block_start"}


def _has_block(content: Any, kind: str) -> bool:
    return isinstance(content, list) and any(block["type"] == kind for block in content)


def _mark_aside(message: Json) -> Json:
    """Text beside tool results is the client's reminder to its model, not a new task."""
    return {**message, "lc_source": "client"} if _has_block(message.get("content"), "tool_result") else message
