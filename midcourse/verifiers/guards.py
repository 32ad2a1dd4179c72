"""What stands between many requests and one server. All of it holds across threads and event loops."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from threading import Lock
from typing import TypeVar

from midcourse._plans import Plan, both, gather, wait
from midcourse.verifiers.faults import NoScoreError

T = TypeVar("T")

_FAILURES_TO_PAUSE = 3
_SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 120.0


class Slots:
    """A first-come semaphore that threads and coroutines wait on alike."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._queue: deque[Future[None]] = deque()
        self._lock = Lock()

    def holding(self, deadline: float, plan: Plan[T]) -> Plan[T]:
        ticket: Future[None] = Future()
        self._serve(joining=[ticket], freed=0)
        try:
            if not (ticket.done() or (yield from _arrives(ticket, deadline - time.monotonic()))):
                raise NoScoreError("busy", "The deadline passed while other requests held every slot.")
            return (yield from plan)
        finally:
            if not ticket.cancel():
                self._serve(joining=[], freed=1)

    def _serve(self, joining: list[Future[None]], freed: int) -> None:
        with self._lock:
            self._queue.extend(joining)
            self._free += freed
            while self._free and self._queue:
                if (ticket := self._queue.popleft()).set_running_or_notify_cancel():
                    self._free -= 1
                    ticket.set_result(None)


def with_head_start(plans: Sequence[Plan[T]], seconds: float) -> Plan[list[T]]:
    """`gather`, in which the others wait for the first to end, but no longer than `seconds`."""
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()  # Or a waiter that gave up would cancel it.

    def first() -> Plan[T]:
        try:
            return (yield from plans[0])
        finally:
            ended.set_result(None)

    def others() -> Plan[list[T]]:
        yield from _arrives(ended, seconds)
        return (yield from gather(plans[1:]))

    head, rest = yield from both(first(), others())
    return [head, *rest]


def _arrives(event: Future[None], seconds: float) -> Plan[bool]:
    try:
        yield from wait(lambda: event.result(seconds), lambda: asyncio.wait_for(asyncio.wrap_future(event), seconds))
    except TimeoutError:
        return False
    return True


class Breaker:
    """Stops asking a server that keeps failing, and lets one request through after each pause to see if it is back."""

    def __init__(self) -> None:
        self._failures = 0
        self._last_failure = self._pause = self._resume_at = 0.0
        self._lock = Lock()

    def admit(self) -> None:
        with self._lock:
            if self._failures < _FAILURES_TO_PAUSE:
                return
            if (left := self._resume_at - time.monotonic()) > 0:
                raise NoScoreError("unavailable", f"The server keeps failing. The next try is in {left:.0f} s.")
            self._resume_at = time.monotonic() + self._pause

    def succeeded(self) -> None:
        with self._lock:
            self._failures, self._pause = 0, 0.0

    def failed(self, started: float) -> None:
        """Requests that were in flight together count once. A pause is at least twice what the failure cost."""
        with self._lock:
            if started < self._last_failure:
                return
            self._failures += 1
            self._last_failure = now = time.monotonic()
            if self._failures >= _FAILURES_TO_PAUSE:
                self._pause = min(2 * max(self._pause, now - started, _SHORTEST_PAUSE), _LONGEST_PAUSE)
                self._resume_at = now + self._pause
