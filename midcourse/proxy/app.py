"""The ASGI application: routes, limits, and hanging up when the client does."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from opentelemetry import propagate, trace
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from midcourse.proxy.access import Access
from midcourse.proxy.dialects import MALFORMED, ChatCompletions, Dialect, Messages
from midcourse.proxy.exchange import Exchange, background
from midcourse.proxy.replies import HEADER_PREFIX, Json, ProxyError
from midcourse.proxy.supervision import Supervision, Supervisors
from midcourse.proxy.upstream import Call, Upstream, relay

logger = logging.getLogger("midcourse.proxy")

_ROUTES: dict[tuple[str, str], Dialect | None] = {
    ("POST", "/v1/chat/completions"): ChatCompletions(),
    ("POST", "/v1/messages"): Messages(),
    ("POST", "/v1/messages/count_tokens"): None,
    ("GET", "/v1/models"): None,
}


@dataclass(frozen=True)
class Proxy:
    upstream: Upstream
    supervisors: Supervisors
    access: Access
    best_of: int
    max_body: int

    def app(self) -> Starlette:
        @asynccontextmanager
        async def lifespan(_: Starlette) -> AsyncIterator[None]:
            yield
            await self.upstream.aclose()

        routes = [Route("/health", PlainTextResponse("ok"), methods=["GET"]), Route("/{path:path}", self)]
        return Starlette(routes=routes, lifespan=lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self.access.admit(request)
            route = scope["method"], scope["path"]
            if route not in _ROUTES:
                raise ProxyError(404, f"This proxy serves only {', '.join(map(' '.join, _ROUTES))}.")
            parent = propagate.extract(request.headers)
            span = trace.get_tracer("midcourse").start_span(" ".join(route), parent, trace.SpanKind.SERVER)
            # An exception's text may quote the request, so the span gets none.
            traced = trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False)
            with traced, suppress(ClientDisconnect):
                await self._serve(request, _ROUTES[route], send)
        except ProxyError as error:
            logger.warning("%d %s", error.status, error)
            await error.reply().deliver(send, {})

    async def _serve(self, request: Request, dialect: Dialect | None, send: Send) -> None:
        path = request.scope["path"].removeprefix("/v1")
        query, headers = self.access.query_for_upstream(request), self.access.headers_for_upstream(request)
        call = Call(request.method, path, query, headers, await self._read_body(request))
        if dialect is None:
            await _while_connected(request, self._forward(call, send, {}))
            return
        body = await asyncio.to_thread(_parse, call.content)
        echo = request.headers.get(f"{HEADER_PREFIX}record")
        try:
            run = await asyncio.to_thread(lambda: Supervision(self.supervisors, dialect.history(body), echo))
        except MALFORMED:
            # The upstream may understand more than this version does. If not, its own error is the clearest.
            await _while_connected(request, self._forward(call, send, {"status": "unverified", "cause": "unreadable"}))
            return
        exchange = Exchange(self.upstream, dialect, call, body, run, self.best_of)
        await _while_connected(request, exchange.respond(send))
        await exchange.judge_stream()
        logger.info("%s %s", path, " ".join(f"{key}={value}" for key, value in run.marks().items() if key != "record"))

    async def _forward(self, call: Call, send: Send, marks: dict[str, str]) -> None:
        async with self.upstream.open(call) as response:
            await relay(response, send, marks if response.is_success else {}, bytearray())

    async def _read_body(self, request: Request) -> bytes:
        too_large = ProxyError(413, f"The request is over the limit of {self.max_body:,} bytes.")
        if int(request.headers.get("content-length", 0)) > self.max_body:
            raise too_large
        content = bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > self.max_body:
                raise too_large
        return bytes(content)


def _parse(content: bytes) -> Json:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ProxyError(400, f"The request is not JSON: {error}") from error
    if not isinstance(body, dict):
        raise ProxyError(400, "The request must be a JSON object.")
    return body


async def _while_connected(request: Request, work: Coroutine[Any, Any, None]) -> None:
    """Once the body has been read, all that is left to receive is word that the client has gone."""

    async def gone() -> None:
        await request.receive()

    with background(work) as working, background(gone()) as watching:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
    await asyncio.wait([working])
    if not working.cancelled():
        working.result()
