"""Logic written once, run sync or async.

A plan is a generator. Wherever it must wait, it yields a `Wait` that holds both a blocking and an awaitable
way to get the result. `run` takes the first and `arun` the second. Plans compose with `yield from`.
"""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")
U = TypeVar("U")

_SPARE_THREADS = 8


class Wait(NamedTuple):
    blocking: Callable[[], Any]
    awaitable: Callable[[], Awaitable[Any]]


Plan = Generator[Wait, Any, T]


def run(plan: Plan[T]) -> T:
    try:
        step = next(plan)
        while True:
            try:
                result = step.blocking()
            except BaseException as error:
                step = plan.throw(error)
            else:
                step = plan.send(result)
    except StopIteration as finished:
        return cast(T, finished.value)


async def arun(plan: Plan[T]) -> T:
    try:
        step = next(plan)
        while True:
            try:
                result = await step.awaitable()
            except BaseException as error:
                step = plan.throw(error)
            else:
                step = plan.send(result)
    except StopIteration as finished:
        return cast(T, finished.value)


def wait(blocking: Callable[[], T], awaitable: Callable[[], Awaitable[T]]) -> Plan[T]:
    return cast(T, (yield Wait(blocking, awaitable)))


def done(value: T) -> Plan[T]:
    """A plan with nothing to wait for."""
    yield from ()
    return value


def call(function: Callable[..., T | Awaitable[T]], *args: Any) -> Plan[T]:
    """Call a plain or `async` function from either driver, without blocking an event loop."""
    bound: Callable[[], Any] = partial(function, *args)
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        # A thread of its own, because a sync caller may already be inside a loop, as in a notebook.
        return wait(lambda: _spawn(lambda: asyncio.run(bound())).result(), bound)

    def in_thread() -> Any:
        try:
            return bound()
        except StopIteration as error:  # A future cannot carry one, and would never finish.
            raise RuntimeError("The function raised StopIteration.") from error

    return wait(bound, lambda: asyncio.wrap_future(_spawn(in_thread)))


def gather(plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    """Run plans at the same time. Under `run`, the first stays on the caller's thread."""

    def blocking() -> list[T]:
        others = [_spawn(partial(run, plan)) for plan in plans[1:]]
        return [run(plan) for plan in plans[:1]] + [other.result() for other in others]

    async def awaitable() -> list[T]:
        # Not a TaskGroup: it would wrap the agent's own exceptions in a group.
        tasks = [asyncio.ensure_future(arun(plan)) for plan in plans]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    return wait(blocking, awaitable)


def both(first: Plan[T], second: Plan[U]) -> Plan[tuple[T, U]]:
    plans: list[Plan[Any]] = [first, second]
    one, other = yield from gather(plans)
    return one, other


def within(seconds: float, plan: Plan[T]) -> Plan[T]:
    """Raise `TimeoutError` after `seconds`. `arun` cancels the plan; `run` can only stop waiting for it."""
    return wait(
        lambda: _spawn(partial(run, plan)).result(seconds),
        lambda: asyncio.wait_for(arun(plan), seconds),
    )


def _spawn(work: Callable[[], T]) -> Future[T]:
    """Not an executor: work that was given up on must not hold a slot or delay the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def settle() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    try:
        inbox = _idle_threads.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="midcourse", daemon=True).start()
    inbox.put(partial(contextvars.copy_context().run, settle))
    return future


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    """A few threads stay for more work, because starting one costs as much as reading a run."""
    inbox.get()()
    while len(_idle_threads) < _SPARE_THREADS:
        _idle_threads.append(inbox)
        inbox.get()()


_idle_threads: list[SimpleQueue[Callable[[], None]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_threads.clear)
