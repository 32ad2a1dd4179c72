"""Calls observers off the agent's path.

Each observer has a queue and a thread for as long as it has work, however many supervisors share it. So it sees events
in order and one at a time, it holds up no other observer, and an idle process has no thread of ours.
"""

import atexit
import contextvars
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

from midcourse.events import Event
from midcourse.telemetry._faults import complain

Observer: TypeAlias = Callable[[Event], object]

MAX_BACKLOG = 10_000
MAX_BUSY_OBSERVERS = 256
_EXIT_SECONDS = 5.0

logger = logging.getLogger("midcourse")


@dataclass
class _Lanes:
    """An event stays in its queue until the observer has returned, so no queue means no work."""

    queues: dict[object, deque[tuple[contextvars.Context, Event]]] = field(default_factory=dict)
    changed: threading.Condition = field(default_factory=threading.Condition)


_lanes = _Lanes()


def dispatch(observer: Observer, event: Event, context: contextvars.Context) -> None:
    """Queue a call. It never waits: past the limits, the event is dropped."""
    _hook_process()
    # Each look-up of a method makes a new object, and an observer need not be hashable.
    key = id(getattr(observer, "__self__", observer)), getattr(observer, "__name__", "")
    with _lanes.changed:
        queue = _lanes.queues.get(key)
        is_full = len(queue) >= MAX_BACKLOG if queue else len(_lanes.queues) >= MAX_BUSY_OBSERVERS
        if not is_full:
            _lanes.queues.setdefault(key, deque()).append((context, event))
    if is_full:
        complain(f"Observer {_name(observer)} is not keeping up, so its events are being dropped.")
    elif queue is None:
        _start(key, observer)


def flush(timeout: float | None = 10.0) -> bool:
    """Wait until the observers have handled every event. False means that `timeout` seconds were not enough."""
    with _lanes.changed:
        return _lanes.changed.wait_for(lambda: not _lanes.queues, timeout)


def _start(key: object, observer: Observer) -> None:
    try:
        threading.Thread(target=_drain, args=(key, observer), name="midcourse-observer", daemon=True).start()
    except RuntimeError:
        with _lanes.changed:
            del _lanes.queues[key]
            _lanes.changed.notify_all()
        raise


def _drain(key: object, observer: Observer) -> None:
    queue = _lanes.queues[key]
    while True:
        context, event = queue[0]
        try:
            context.run(observer, event)
        except BaseException:
            complain(f"Observer {_name(observer)} failed.", exc_info=True)
        with _lanes.changed:
            queue.popleft()
            if not queue:
                del _lanes.queues[key]
                _lanes.changed.notify_all()
                return


def _name(observer: Observer) -> str:
    return getattr(observer, "__qualname__", type(observer).__qualname__)


@cache
def _hook_process() -> None:
    """Not at import: exit handlers run last first, and this one must run before those that close vendors' clients."""
    atexit.register(_flush_at_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forget_lanes)


def _flush_at_exit() -> None:
    if not flush(_EXIT_SECONDS):
        logger.warning("Observers were still busy %g seconds after the exit, so some events are lost.", _EXIT_SECONDS)


def _forget_lanes() -> None:
    """A forked child has the parent's queues, but none of the threads that drain them."""
    global _lanes
    _lanes = _Lanes()
