"""One question to one model: within a deadline, and asked again wherever the failure shows how to do better."""

import logging
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

from midcourse._plans import Plan, within
from midcourse.errors import SetupError
from midcourse.records import Usage
from midcourse.verifiers.answers import visible
from midcourse.verifiers.backends import Backend, Json, Reply, Request
from midcourse.verifiers.faults import NoScoreError
from midcourse.verifiers.guards import Breaker, Slots
from midcourse.verifiers.settings import Limits
from midcourse.verifiers.transcript import MIN_WINDOW, Image

T = TypeVar("T")
logger = logging.getLogger("midcourse")

CHARS_PER_TOKEN = 4
_PROSE_TOKENS = 256
_THINKING_TOKENS = 4096
_PLAINEST = 2
_LEAST_BESIDE_IMAGES = 8_000
_OUTAGES = ("timeout", "unavailable", "rate_limited", "denied")
_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"support|unknown variant|not a multi|must be a string", re.IGNORECASE)


@dataclass(frozen=True)
class Prompt:
    """`quote` renders the run for a window, in characters, and a number of images."""

    instructions: str
    quote: Callable[[int, int], Sequence[str | Image]]
    question: str
    max_tokens: int
    logprobs: bool


@dataclass(frozen=True)
class Outcome(Generic[T]):
    result: T | NoScoreError
    usage: Usage


class _Fit(NamedTuple):
    """What a request must be like for this model to answer it.

    Attributes:
        extra_tokens: Room for what the model writes before its answer.
        plainness: How many groups of optional fields to leave out, for a server that does not say which it refuses.
    """

    window: int
    images: int
    extra_tokens: int = 0
    plainness: int = 0


class Endpoint:
    """Keeps what was learned about a server, and nothing about any run."""

    def __init__(self, backend: Backend, limits: Limits) -> None:
        self.backend = backend
        self.limits = (limits.window, limits.images)
        self.fit = _Fit(limits.window, limits.images)
        self._slots, self._breaker = Slots(limits.concurrency), Breaker()
        self._has_replied = False
        self._warned: set[str] = set()

    def ask(self, prompt: Prompt, read: Callable[[Reply], T], deadline: float) -> Plan[Outcome[T]]:
        """Only a set-up mistake is raised. Any other failure is the outcome's result."""
        spent: list[Usage] = []
        result: T | NoScoreError
        try:
            self._breaker.admit()
            result = yield from self._slots.holding(deadline, self._negotiate(prompt, read, deadline, spent))
        except NoScoreError as error:
            if not self._has_replied and (remedy := self.backend.remedy_for(error)):
                raise SetupError(f"Cannot use {self.backend.name}. {error.detail}\n{remedy}") from None
            self.warn_once(error.cause, f"a request gave no score ({error.cause}). {error.detail}")
            result = error
        return Outcome(result, sum(spent, Usage()))

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            logger.warning("Verifier %s: %s", self.backend.name, message)

    def _negotiate(self, prompt: Prompt, read: Callable[[Reply], T], deadline: float, spent: list[Usage]) -> Plan[T]:
        """Every way of trying again gives something up, so the loop ends."""
        is_untried = not self._has_replied  # Read once: a request in flight beside this one may be answered first.
        fit, started, takes_images = self.fit, time.monotonic(), True
        while True:
            quoted, max_tokens = prompt.quote(fit.window, fit.images), prompt.max_tokens + fit.extra_tokens
            request = Request(prompt.instructions, quoted, prompt.question, max_tokens, prompt.logprobs, deadline)
            fields, reply = self.backend.fields_for(request, fit.plainness), Reply("")
            try:
                reply = yield from self._send(request, fields, spent)
                self._remember(fit, takes_images)
                return read(reply)
            except NoScoreError as error:
                if error.cause in ("bad_request", "denied") and self.backend.adapt(error, fields):
                    continue
                if (better := self._refit(fit, request, reply, error, is_untried)) is None:
                    if error.cause in _OUTAGES and (self._has_replied or error.cause != "denied"):
                        self._breaker.failed(started)
                    raise
                if better.images < fit.images and _UNSUPPORTED.search(error.detail):
                    takes_images = False
                fit = better

    def _refit(self, fit: _Fit, request: Request, reply: Reply, error: NoScoreError, is_untried: bool) -> _Fit | None:
        size = min(fit.window, sum(map(len, request.texts)))
        if error.cause == "overflow" and size > (_LEAST_BESIDE_IMAGES if request.has_images else MIN_WINDOW):
            return fit._replace(window=max(size // 2, MIN_WINDOW))
        room = _PROSE_TOKENS if visible(reply.text) else _THINKING_TOKENS
        if error.cause == "truncated" and room > fit.extra_tokens:
            return fit._replace(extra_tokens=room)
        if request.has_images and (error.cause in ("overflow", "bad_request") or _IMAGES.search(error.detail)):
            return fit._replace(images=0, window=self.fit.window)  # If they were what overflowed, the text was not.
        if error.cause == "bad_request" and is_untried and fit.plainness < _PLAINEST:
            return fit._replace(plainness=fit.plainness + 1)
        return None

    def _send(self, request: Request, fields: Json, spent: list[Usage]) -> Plan[Reply]:
        try:
            if (seconds := request.deadline - time.monotonic()) <= 0:
                raise TimeoutError
            spent.append(Usage(requests=1))
            reply = yield from within(seconds, self.backend.send(request, fields))
        except TimeoutError:
            raise NoScoreError("timeout", "The server did not answer before the deadline.") from None
        spent[-1] = reply.usage or _estimate(request, reply)
        return reply if request.logprobs else replace(reply, tokens=())

    def _remember(self, fit: _Fit, takes_images: bool) -> None:
        """Only what led to a reply is kept, so one odd failure does not narrow every later prompt."""
        known = self.fit
        self.fit = _Fit(
            min(known.window, fit.window),
            known.images if takes_images else 0,
            max(known.extra_tokens, fit.extra_tokens),
            max(known.plainness, fit.plainness),
        )
        self._has_replied = True
        self._breaker.succeeded()
        if not takes_images:
            self.warn_once("images", "the model takes no images, so it judges by the text alone.")


def _estimate(request: Request, reply: Reply) -> Usage:
    """For servers that report no usage, so that a budget in tokens still binds."""
    sent = sum(map(len, (request.instructions, *request.texts, request.question)))
    return Usage(1, sent // CHARS_PER_TOKEN, 0, len(reply.text) // CHARS_PER_TOKEN + 1)
