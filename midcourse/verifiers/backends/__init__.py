"""One request to a chat model, and its reply, in the same terms for every provider."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from midcourse._plans import Plan
from midcourse.records import Usage
from midcourse.verifiers.faults import NoScoreError
from midcourse.verifiers.transcript import Image

Json = dict[str, Any]
MAX_ALTERNATIVES = 20
LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
COMMON_ALTERNATIVES = 5
CUT_SHORT = ("length", "model_length", "max_tokens")
"""The reasons for stopping that say that the reply ran out of tokens."""

_LOGPROBS = ("logprobs", "top_logprobs")
_OTHER_NAMES = {
    "logprobs": r"log.?prob(?:s|abilit\w+)?",
    "reasoning_effort": "reasoning.effort|reasoning is mandatory",
    "output_config": "output_config|effort",
}
_ABOUT_A_CAP = re.compile(r"(?:than|most|between|max\w*|<=?|exceeds?|range)\D{0,20}\d", re.IGNORECASE)
_SMALL_NUMBER = re.compile(r"(?<![\w.-])\d{1,2}(?![\w-]|\.\d)")


@dataclass(frozen=True)
class Request:
    """`quoted` is the run, in parts that later requests repeat. `deadline` is on the monotonic clock."""

    instructions: str
    quoted: Sequence[str | Image]
    question: str
    max_tokens: int
    logprobs: bool
    deadline: float

    @cached_property
    def texts(self) -> list[str]:
        return [part for part in self.quoted if isinstance(part, str)]

    @property
    def has_images(self) -> bool:
        return len(self.texts) < len(self.quoted)

    @property
    def stable_parts(self) -> int:
        """How many parts are worth caching: all but the images at the end, each of which follows its label."""
        return next((index - 1 for index, part in enumerate(self.quoted) if isinstance(part, Image)), len(self.quoted))


class Token(NamedTuple):
    text: str
    logprob: float
    alternatives: Sequence[tuple[str, float]] = ()


@dataclass(frozen=True)
class Reply:
    """`usage` is None where the server reported none."""

    text: str
    tokens: Sequence[Token] = ()
    cut: bool = False
    refused: bool = False
    usage: Usage | None = None


class Backend(ABC):
    """A provider's protocol, and the optional request fields that this server has not yet refused."""

    remedy: str
    """What to check when the server turns the very first request away."""

    def __init__(self, name: str, fields: Json, extra_body: Mapping[str, Any] | None = None) -> None:
        self.name, self.extra_body = name, dict(extra_body or {})
        self.fields = {key: value for key, value in fields.items() if key not in self.extra_body}
        self.may_give_logprobs = "logprobs" in self.fields

    @abstractmethod
    def send(self, request: Request, fields: Json) -> Plan[Reply]:
        """Make one request with these optional fields, or raise `NoScoreError`."""

    def fields_for(self, request: Request, plainness: int = 0) -> Json:
        """At `plainness` 1 only what a score needs is asked for, and at 2 not even logprobs."""
        fields = {name: value for name, value in self.fields.items() if request.logprobs or name not in _LOGPROBS}
        if not plainness:
            return fields
        needed = LIMIT_NAMES if plainness > 1 else (*LIMIT_NAMES, *_LOGPROBS)
        return {name: fields[name] for name in needed if name in fields}

    def remedy_for(self, error: NoScoreError) -> str | None:
        """What to fix, if this failure of a server that has never replied is a mistake in set-up."""
        named = self.extra_body.keys() & {error.param, *re.findall(r"\w+", error.detail)}
        if error.cause == "bad_request" and named:
            return f"Check {min(named)!r} in extra_body."
        return self.remedy if error.cause == "denied" else None

    def adapt(self, error: NoScoreError, sent: Json) -> bool:
        """Change or drop the field that the server objects to, for good. False if it objects to none."""
        name = _blamed(error, sent)
        if name is None:
            return False
        if name == "logprobs" and "top_logprobs" in sent and _ABOUT_A_CAP.search(error.detail):
            name = "top_logprobs"
        # Requests in flight together get the same error, and only the first has anything to learn.
        if name in self.fields and self.fields[name] == sent[name]:
            replacement = self.replace(name, sent[name], error.detail)
            dropped = _LOGPROBS if name in _LOGPROBS else (name,)
            self.fields = {key: value for key, value in self.fields.items() if key not in dropped} | replacement
        return True

    def replace(self, name: str, value: Any, complaint: str) -> Json:
        """The fields to try in place of one that was refused."""
        if name == "top_logprobs":
            stated = (number for number in map(int, _SMALL_NUMBER.findall(complaint)) if 1 < number < value)
            cap = max(stated, default=COMMON_ALTERNATIVES)
            return {"logprobs": True, name: cap} if cap < value else {}
        if name == "reasoning_effort" and value == "none" and re.search(r"\blow\b", complaint):
            return {name: "low"}
        return {}


def _blamed(error: NoScoreError, sent: Mapping[str, Any]) -> str | None:
    """The field that the error names, or of several the first."""
    if error.param in sent:
        return error.param
    spellings = {name: _OTHER_NAMES.get(name, name) for name in sent}
    named = {name: re.search(rf"\b(?:{each})\b", error.detail, re.IGNORECASE) for name, each in spellings.items()}
    positions = {name: found.start() for name, found in named.items() if found}
    return min(positions, key=positions.__getitem__, default=None)
