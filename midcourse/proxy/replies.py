"""Whole HTTP replies, and the refusals that the proxy makes itself."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx2
from starlette.types import Send

Json = dict[str, Any]
RawHeaders = Sequence[tuple[bytes, bytes]]

HEADER_PREFIX = "midcourse-"
_EVENT_STREAM = b"text/event-stream"


@dataclass(frozen=True)
class Reply:
    status: int
    headers: RawHeaders
    content: bytes = b""

    @classmethod
    def of_json(cls, value: Json, status: int = 200) -> "Reply":
        return cls(status, [(b"content-type", b"application/json")], json.dumps(value).encode())

    @classmethod
    def of_events(cls, content: bytes) -> "Reply":
        return cls(200, [(b"content-type", _EVENT_STREAM)], content)

    @property
    def ok(self) -> bool:
        return self.status == 200

    @property
    def is_stream(self) -> bool:
        return dict(self.headers).get(b"content-type", b"").lower().startswith(_EVENT_STREAM)

    def events(self) -> list[Json]:
        """The JSON events of a stream."""
        response = httpx2.Response(200, headers=self.headers, content=self.content, request=httpx2.Request("GET", "/"))
        source = httpx2.EventSource(response, max_event_size=None)
        return [json.loads(event.data) for event in source if event.data not in ("", "[DONE]")]

    async def begin(self, send: Send, marks: Mapping[str, str]) -> None:
        """Send the status and the headers. Marks are escaped, since a user's verifier can name any cause."""
        own = [(f"{HEADER_PREFIX}{name}".encode(), quote(value, safe="=").encode()) for name, value in marks.items()]
        await send({"type": "http.response.start", "status": self.status, "headers": [*self.headers, *own]})

    async def deliver(self, send: Send, marks: Mapping[str, str]) -> None:
        length = (b"content-length", b"%d" % len(self.content))
        await Reply(self.status, [*self.headers, length]).begin(send, marks)
        await send({"type": "http.response.body", "body": self.content})


class ProxyError(Exception):
    """A failure that is the proxy's own, in a shape that both providers' clients read. It never quotes the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def to_json(self) -> Json:
        return {"type": "error", "error": {"type": "midcourse_error", "message": f"[midcourse] {self}"}}

    def reply(self) -> Reply:
        return Reply.of_json(self.to_json(), self.status)


def encode_events(events: Iterable[Json]) -> bytes:
    """Anthropic's events have a type, which is also their name. OpenAI's have neither."""
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n" for event in events
    ).encode()
