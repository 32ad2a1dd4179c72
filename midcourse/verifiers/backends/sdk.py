"""What the openai and anthropic SDKs have in common: clients, retries and errors."""

import asyncio
import json
import time
import weakref
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from threading import Lock
from types import ModuleType
from typing import Any, TypeVar

import anyio

from midcourse._plans import Plan, wait
from midcourse.verifiers.backends import Json
from midcourse.verifiers.faults import NoScoreError, from_response

T = TypeVar("T")
PLACEHOLDER_KEY = "no-key"

_deadline: ContextVar[float] = ContextVar("deadline")


class Connection:
    """One sync client, and one async client for each event loop, since connections cannot outlive their loop.

    Bodies are posted and read as plain JSON. Compatible servers stray from the SDKs' types, which are not enforced
    in any case, and converting a long prompt to those types costs more time than everything else here.
    """

    def __init__(self, sdk: ModuleType, sync_class: type, async_class: type, **options: Any) -> None:
        self._sdk, self._sync_class, self._async_class, self._options = sdk, sync_class, async_class, options
        self._lock = Lock()
        self._client: Any = None
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[asyncio.Future[Any], AsyncIterator[Any]]] = {}

    def post(self, path: str, body: Json, deadline: float, parse: Callable[[Json], T]) -> Plan[T]:
        arguments = {"body": body, "cast_to": object, "options": {"timeout": max(deadline - time.monotonic(), 0.001)}}

        def blocking() -> Any:
            _deadline.set(deadline)
            return self._sync_client().post(path, **arguments)

        async def awaitable() -> Any:
            return await (await self._async_client()).post(path, **arguments)

        try:
            reply = yield from wait(blocking, awaitable)
            if isinstance(reply, str):  # The SDK parses a body only if its content type says JSON.
                reply = json.loads(reply)
            if isinstance(reply, dict) and reply.get("error"):
                raise from_response(200, self._without_key(reply))
            return parse(reply)
        except self._sdk.APIStatusError as error:
            raise from_response(error.status_code, self._without_key(error.body)) from None
        except self._sdk.APITimeoutError as error:
            raise TimeoutError from error
        except self._sdk.APIConnectionError as error:
            raise NoScoreError("unavailable", f"No connection to the server: {error.__cause__ or error}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if "authentication method" in str(error):
                raise NoScoreError("denied", "There is no API key.") from error
            raise NoScoreError("bad_reply", f"The reply is not a model's message ({type(error).__name__}).") from error

    def _without_key(self, value: Any) -> Any:
        """Some servers echo a key that they refuse, and the error goes on to logs."""
        key = self._options["api_key"] or ""
        if isinstance(value, dict):
            return {name: self._without_key(each) for name, each in value.items()}
        return value.replace(key, "[key]") if isinstance(value, str) and len(key) >= 8 else value

    def _sync_client(self) -> Any:
        with self._lock:
            if self._client is None:
                http_client = self._sdk.DefaultHttpxClient(event_hooks={"request": [_refuse_if_late]})
                self._client = self._sync_class(http_client=http_client, **self._options)
                weakref.finalize(self, http_client.close)
            return self._client

    def _async_client(self) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            for closed in [each for each in list(self._by_loop) if each.is_closed()]:
                self._by_loop.pop(closed, None)
            keeper = self._keep_open()
            self._by_loop[loop] = asyncio.ensure_future(anext(keeper)), keeper
        return asyncio.shield(self._by_loop[loop][0])

    async def _keep_open(self) -> AsyncIterator[Any]:
        """A generator, because a loop finalises those as it shuts down: the last moment to close its connections."""
        async with await asyncio.to_thread(self._new_async_client) as client:
            yield client

    def _new_async_client(self) -> Any:
        anyio.run(anyio.sleep, 0)  # The first request would otherwise import anyio's backend on the event loop.
        return self._async_class(**self._options)


def _refuse_if_late(_request: object) -> None:
    """A thread cannot be cancelled, so this keeps one that was given up on from paying for the SDK's retries."""
    if time.monotonic() >= _deadline.get():
        raise TimeoutError
