"""From the message formats of OpenAI, Anthropic and LangChain, and from ATIF steps, to LangChain messages."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from midcourse.trajectory import Trajectory, as_message

Json = dict[str, Any]

_RESPONSES_ITEMS = ("function_call", "function_call_output", "reasoning")
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_BLOCK_TYPE = re.compile(r"(^|_)(text|image|image_url|thinking|reasoning|function_call|tool_\w+)$")
_ROLES = {"AIMessageChunk": "ai", "HumanMessageChunk": "human"}


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and (
        "role" in value or "lc" in value or value.get("type") in (*_LANGCHAIN_TYPES, *_RESPONSES_ITEMS)
    )


def from_chat(entries: list[Any]) -> list[BaseMessage]:
    return _convert(_merge_calls(entries), _read_chat, "message")


def from_atif(steps: list[Any]) -> list[BaseMessage]:
    return _convert(steps, _read_atif, "step")


def _convert(entries: list[Any], read: Callable[[Json], Iterator[BaseMessage]], noun: str) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict):
            raise ValueError(f"{noun} {number} is not a JSON object")
        try:
            converted = list(read(entry))
            # Content blocks are checked only when they are read, and that must not first happen while scoring.
            Trajectory.from_messages([message for message in converted if isinstance(message.content, list)])
            messages += converted
        except KeyError as error:
            raise ValueError(f"{noun} {number} lacks the field {error}") from error
        except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
            raise ValueError(f"{noun} {number} is malformed ({str(error).splitlines()[0][:200]})") from error
    return _pair_calls(messages)


def _merge_calls(entries: list[Any]) -> list[Any]:
    """OpenAI's Responses API lists each call as an item of its own. They belong to the turn before."""
    merged: list[Any] = []
    for entry in entries:
        kind = entry.get("type") if isinstance(entry, dict) else None
        if kind == "function_call":
            follows_turn = merged and isinstance(merged[-1], dict) and merged[-1].get("role") == "assistant"
            turn = merged.pop() if follows_turn else {"role": "assistant"}
            call = {"id": entry.get("call_id"), "function": entry}
            merged.append({**turn, "tool_calls": [*(turn.get("tool_calls") or ()), call]})
        elif kind == "function_call_output":
            merged.append({"role": "tool", "tool_call_id": entry.get("call_id"), "content": entry.get("output")})
        elif kind != "reasoning":
            merged.append(entry)
    return merged


def _read_chat(entry: Json) -> Iterator[BaseMessage]:
    if "lc" in entry:  # LangChain's `dumpd`
        entry = {"type": entry["id"][-1].removesuffix("Chunk").removesuffix("Message").lower(), **entry["kwargs"]}
    elif isinstance(entry.get("data"), dict):  # LangChain's `messages_to_dict`
        entry = {"type": entry["type"], **entry["data"]}
    role = entry["role"] if "role" in entry or "type" not in entry else _ROLES.get(entry["type"], entry["type"])
    is_result = role in ("tool", "function")  # Only there does an empty list mean something.
    content = _content(entry.get("content") if is_result else entry.get("content") or None)
    if role in ("assistant", "ai"):
        usage = entry.get("usage_metadata") or {}
        yield _turn(content, _chat_calls(entry, content), usage.get("input_tokens"), usage.get("output_tokens"))
    elif is_result:
        yield ToolMessage(content, tool_call_id=entry.get("tool_call_id") or "")
    else:
        for block in _blocks(content, "tool_result"):
            yield ToolMessage(_content(block.get("content")), tool_call_id=block.get("tool_use_id") or "")
        rest = _without(content, "tool_result")
        if rest or not content:
            source = entry.get("lc_source") or (entry.get("additional_kwargs") or {}).get("lc_source")
            marks = {"lc_source": source} if source else {}
            yield as_message({"role": role, "content": rest, "name": entry.get("name"), **marks})


def _chat_calls(entry: Json, content: str | list[Any]) -> list[Json]:
    listed = [*(entry.get("tool_calls") or ()), *(entry.get("invalid_tool_calls") or ())]
    if entry.get("function_call"):
        listed.append(entry["function_call"])
    calls = []
    for call in listed or _blocks(content, "tool_use"):
        inner = call.get("function") or call.get("custom") or call
        arguments = next((inner[key] for key in ("arguments", "args", "input") if key in inner), None)
        calls.append(_call(inner["name"], arguments, call.get("id")))
    return calls


def _read_atif(step: Json) -> Iterator[BaseMessage]:
    source, text = step["source"], _atif_text(step.get("message"))
    if source not in ("system", "user", "agent"):
        raise ValueError(f"its source is {source!r}, not system, user or agent")
    if source != "agent":
        yield SystemMessage(text) if source == "system" else HumanMessage(text)
        return
    results = (step.get("observation") or {}).get("results") or ()
    calls = [
        _call(call.get("tool_name") or call["function_name"], call.get("arguments"), call.get("tool_call_id"))
        for call in step.get("tool_calls") or ()
    ]
    metrics = step.get("metrics") or {}
    # An agent that writes its commands in prose has results and no calls. That is a step, not an answer.
    calls = calls or ([_call("action", None, None)] if results else [])
    yield _turn(text, calls, metrics.get("prompt_tokens"), metrics.get("completion_tokens"))
    for result in results:
        yield ToolMessage(_atif_text(result.get("content")), tool_call_id=result.get("source_call_id") or "")


def _atif_text(content: Any) -> str:
    """ATIF's images are paths to files beside the log. They are never opened."""
    content = _content(content)
    return content if isinstance(content, str) else "\n".join(part["text"] for part in _blocks(content, "text"))


def _content(content: Any) -> str | list[Any]:
    """Text or content blocks. Any other value, as tools often return, becomes JSON text."""
    if isinstance(content, str) or content is None:
        return content or ""
    is_typed = isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)
    if is_typed and any(_BLOCK_TYPE.search(part["type"]) for part in content):
        return [{"type": "text", "text": part["text"]} if "text" in part else part for part in content]
    return json.dumps(content, ensure_ascii=False)


def _blocks(content: str | list[Any], kind: str) -> list[Json]:
    return [] if isinstance(content, str) else [block for block in content if block["type"] == kind]


def _without(content: str | list[Any], kind: str) -> str | list[Any]:
    return content if isinstance(content, str) else [block for block in content if block["type"] != kind]


def _call(name: str, arguments: Any, call_id: Any) -> Json:
    if isinstance(arguments, str) and arguments:
        try:
            parsed = json.loads(arguments, strict=False)
        except ValueError:
            parsed = None
        arguments = parsed if isinstance(parsed, dict) else arguments
    elif arguments and not isinstance(arguments, dict):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return {"name": name or "", "args": arguments or {}, "id": "" if call_id is None else str(call_id)}


def _turn(content: str | list[Any], calls: list[Json], read: int | None, written: int | None) -> AIMessage:
    read, written = int(read or 0), int(written or 0)
    return AIMessage(
        _without(content, "tool_use"),
        tool_calls=[call for call in calls if isinstance(call["args"], dict)],
        invalid_tool_calls=[call for call in calls if isinstance(call["args"], str)],
        usage_metadata={"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
    )


def _pair_calls(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Give every call an id and exactly one result, straight after its turn, as a live thread has."""
    paired: list[BaseMessage] = []
    results: list[ToolMessage] = []
    unanswered: list[ToolMessage] = []
    for position, message in enumerate(messages):
        if isinstance(message, AIMessage):
            calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
            for index, call in enumerate(calls):
                call["id"] = call["id"] or f"call_{position}_{index}"
            results = [ToolMessage("", tool_call_id=call["id"], name=call["name"]) for call in calls]
            unanswered = results.copy()
            paired += [message, *results]
        elif not isinstance(message, ToolMessage) or not results:
            paired.append(message)
        elif unanswered:
            ids = [result.tool_call_id for result in unanswered]
            unanswered.pop(
                ids.index(message.tool_call_id) if message.tool_call_id in ids else 0
            ).content = message.content
        else:
            results[-1].content = f"{results[-1].text}\n{message.text}"
    return paired
