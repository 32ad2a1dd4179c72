"""A scripted provider that speaks both dialects, streamed or not, and a way to serve any app on loopback."""

import asyncio
import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route


@dataclass
class Say:
    """One turn. `calls` are (name, arguments) pairs. A stream waits for `pause` after its first words."""

    text: str = ""
    calls: list = field(default_factory=list)
    thinking: str = ""
    pause: threading.Event | None = None
    breaks: bool = False


HANG = object()


@dataclass
class Seen:
    url: str
    headers: Headers
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)

    @property
    def feedback(self):
        return [each["content"] for each in self.body["messages"] if "[midcourse]" in str(each["content"])]


class Provider:
    """`script` maps a `Seen` request to a `Say`, a `Response` or `HANG`."""

    def __init__(self):
        self.app = Starlette(routes=[Route("/{path:path}", self._answer, methods=["GET", "POST"])])
        self.reset()

    def reset(self):
        self.script = lambda seen: Say("Done.")
        self.seen, self.hung_up = [], []

    async def _answer(self, request):
        seen = Seen(str(request.url), request.headers, await request.body())
        self.seen.append(seen)
        turn = self.script(seen)
        if turn is HANG:
            await request.receive()
            self.hung_up.append(seen)
            return Response()
        if isinstance(turn, Response):
            return turn
        whole, events = (_message if request.url.path.endswith("messages") else _completion)(turn, seen.body)
        if seen.body.get("stream"):
            return StreamingResponse(self._stream(seen, turn, events), media_type="text/event-stream")
        return JSONResponse(whole)

    async def _stream(self, seen, turn, events):
        try:
            for number, event in enumerate(events):
                name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
                yield f"{name}data: {event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)}\n\n"
                if number == 2 and turn.breaks:
                    raise ConnectionAbortedError
                while number == 2 and turn.pause and not turn.pause.is_set():  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
        except asyncio.CancelledError:
            self.hung_up.append(seen)
            raise


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def _completion(turn, body):
    head = {"id": "chatcmpl-1", "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    calls, deltas = [], [{"role": "assistant"}, *({"content": half} for half in _halves(turn.text))]
    for index, (name, arguments) in enumerate(turn.calls):
        call, arguments = {"id": f"call_{len(body['messages'])}_{index}", "type": "function"}, json.dumps(arguments)
        calls.append({**call, "function": {"name": name, "arguments": arguments}})
        deltas.append({"tool_calls": [{"index": index, **call, "function": {"name": name, "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": half}}]} for half in _halves(arguments)]
    stop = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    message = {"role": "assistant", "content": turn.text or None, "tool_calls": calls or None}
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks += [{"choices": [{**stop, "delta": {}}]}, {"choices": [], "usage": usage}]
    whole = {**head, "object": "chat.completion", "choices": [{**stop, "message": message}], "usage": usage}
    return whole, [*({**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks), "[DONE]"]


def _message(turn, body):
    parts = []  # (the whole block, what it starts as, its deltas)
    if turn.thinking:
        block = {"type": "thinking", "thinking": turn.thinking, "signature": "signed"}
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
        parts.append((block, {"thinking": "", "signature": ""}, deltas))
    if turn.text:
        deltas = [{"type": "text_delta", "text": half} for half in _halves(turn.text)]
        parts.append(({"type": "text", "text": turn.text}, {"text": ""}, deltas))
    for index, (name, arguments) in enumerate(turn.calls):
        block = {"type": "tool_use", "id": f"toolu_{len(body['messages'])}_{index}", "name": name, "input": arguments}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(json.dumps(arguments))]
        parts.append((block, {"input": {}}, deltas))
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
    usage = {"usage": {"input_tokens": 7, "output_tokens": 3}}
    stop = {"stop_reason": "tool_use" if turn.calls else "end_turn", "stop_sequence": None}
    events = [{"type": "message_start", "message": {**head, "content": [], **usage}}]
    for index, (block, blank, deltas) in enumerate(parts):
        events.append({"type": "content_block_start", "index": index, "content_block": {**block, **blank}})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "ping"}, {"type": "message_delta", "delta": stop, **usage}, {"type": "message_stop"}]
    return {**head, "content": [block for block, _, _ in parts], **stop, **usage}, events


@contextmanager
def serving(app):
    """Run an app on a free loopback port, and give its address."""
    config = uvicorn.Config(app, host="127.0.0.1", port=0, log_config=None, ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    eventually(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
