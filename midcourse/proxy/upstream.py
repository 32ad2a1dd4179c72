"""Calls to the one configured provider."""

import json
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace

import httpx2
from starlette.types import Send

from midcourse.errors import SetupError
from midcourse.proxy.replies import HEADER_PREFIX, Json, ProxyError, RawHeaders, Reply, encode_events

logger = logging.getLogger("midcourse.proxy")

_TIMEOUT = httpx2.Timeout(600, connect=10)
# Many servers close an idle connection after five seconds, and a request that crosses with that is lost.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)
_PER_HOP = frozenset(
    b"accept-encoding connection content-encoding content-length date expect host keep-alive proxy-authenticate "
    b"proxy-authorization server te trailer transfer-encoding upgrade alt-svc".split()
)


@dataclass(frozen=True, repr=False)
class Call:
    """A client's request, as it goes upstream. `path` is one of the proxy's own constants."""

    method: str
    path: str
    query: Sequence[tuple[str, str]]
    headers: RawHeaders
    content: bytes

    def with_body(self, body: Json) -> "Call":
        return replace(self, content=json.dumps(body).encode())


class Upstream:
    def __init__(self, base_url: str) -> None:
        try:
            url = httpx2.URL(base_url)
        except httpx2.InvalidURL as error:
            raise SetupError(f"The upstream is not a URL: {error}") from error
        if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
            raise SetupError("The upstream must be an http(s) URL without a key or query: https://api.openai.com/v1.")
        self.url = url.copy_with(path=url.path.rstrip("/") or "/v1", fragment=None)
        self._client = httpx2.AsyncClient(timeout=_TIMEOUT, limits=_LIMITS, follow_redirects=False)

    async def aclose(self) -> None:
        await self._client.aclose()

    @asynccontextmanager
    async def open(self, call: Call) -> AsyncIterator[httpx2.Response]:
        """The response, with its body unread. Leaving the block hangs up."""
        # Not `build_request`, which would add the cookies that were set for other clients.
        request = httpx2.Request(
            call.method,
            f"{self.url}{call.path}",
            params=tuple(call.query) or None,
            headers=[*_end_to_end(call.headers), (b"accept-encoding", b"identity")],
            content=call.content,
        )
        try:
            async with aclosing(await self._client.send(request, stream=True)) as response:
                if response.has_redirect_location:
                    # Passed on, it would send the client elsewhere with its prompt and token.
                    raise ProxyError(502, "The upstream answered with a redirect. Give --upstream its final address.")
                if response.is_error:
                    logger.warning("The upstream answered %s with %d.", call.path, response.status_code)
                yield response
        except httpx2.RequestError as error:
            raise _failure(error) from error

    async def fetch(self, call: Call) -> Reply:
        """A whole reply. The failure to get one is a reply too."""
        try:
            async with self.open(call) as response:
                return replace(head(response), content=await response.aread())
        except ProxyError as error:
            logger.warning("%d %s", error.status, error)
            return error.reply()


async def relay(response: httpx2.Response, send: Send, marks: Mapping[str, str], copy: bytearray) -> None:
    """Pass a stream on as it comes, and leave in `copy` what went out."""
    await head(response).begin(send, marks)
    last = b""
    try:
        async for chunk in response.aiter_bytes():
            copy += chunk
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    except httpx2.RequestError as error:
        # The status has gone out, and a stream that merely ended would pass for a complete one.
        last = b"\n\n" + encode_events([_failure(error).to_json()])
    await send({"type": "http.response.body", "body": last})


def head(response: httpx2.Response) -> Reply:
    return Reply(response.status_code, _end_to_end(response.headers.raw))


def _end_to_end(headers: RawHeaders) -> RawHeaders:
    named = ((name.lower(), value) for name, value in headers)
    return [pair for pair in named if pair[0] not in _PER_HOP and not pair[0].startswith(HEADER_PREFIX.encode())]


def _failure(error: httpx2.RequestError) -> ProxyError:
    """Only the error's type, because its text can quote a header."""
    status = 504 if isinstance(error, httpx2.TimeoutException) else 502
    return ProxyError(status, f"The connection to the upstream failed ({type(error).__name__}).")
