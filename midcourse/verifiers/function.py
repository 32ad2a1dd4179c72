"""Your own code as a verifier: a test suite, a schema check, a rule."""

import inspect
import reprlib
from collections.abc import Awaitable, Callable
from typing import Any, SupportsFloat, TypeAlias

from midcourse._plans import Plan, call, within
from midcourse._text import digest
from midcourse.records import Score
from midcourse.trajectory import Trajectory
from midcourse.verifiers.base import BaseVerifier, Question

_Verdict: TypeAlias = float | bool | Score | None
Check: TypeAlias = Callable[[Trajectory], _Verdict | Awaitable[_Verdict]]


class FunctionVerifier(BaseVerifier):
    """Scores a run with a plain or `async` function of its `Trajectory`.

    The function returns a number from 0 to 1, a bool, a `Score`, or None for no opinion. Anything else is no score,
    and so is an exception or a call that outlasts `timeout` seconds.
    """

    def __init__(self, function: Check, *, timeout: float = 300) -> None:
        self._function, self._timeout = function, timeout
        inner = getattr(function, "func", function)
        self._named = inner if hasattr(inner, "__qualname__") else type(inner)

    @property
    def name(self) -> str:
        return self._named.__name__

    @property
    def fingerprint(self) -> str:
        return f"function:{digest(self._named.__qualname__)}"

    def _assess(self, trajectory: Trajectory, question: Question) -> Plan[Score]:
        try:
            verdict = yield from within(self._timeout, self._call(trajectory))
        except TimeoutError:
            return Score(None, cause="timeout", detail=f"{self.name} timed out.", method="function")
        if isinstance(verdict, Score):
            return verdict
        if verdict is None:
            return Score(None, cause="no_opinion", detail=f"{self.name} returned None.", method="function")
        if isinstance(verdict, SupportsFloat) and 0 <= float(verdict) <= 1:
            return Score(float(verdict), method="function")
        detail = f"{self.name} returned {reprlib.repr(verdict)}, not a number from 0 to 1."
        return Score(None, cause="unreadable", detail=detail, method="function")

    def _call(self, trajectory: Trajectory) -> Plan[object]:
        verdict: object = yield from call(self._function, trajectory)
        # A lambda or an object can be async without looking it.
        if inspect.isawaitable(verdict):
            verdict = yield from call(_resolve, verdict)
        return verdict


async def _resolve(verdict: Awaitable[Any]) -> Any:
    return await verdict
