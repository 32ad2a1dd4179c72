"""Why there is no score, and how to tell that from a server's error."""

import re
from typing import Literal

from midcourse._text import clean, clip

Cause = Literal[
    "timeout",
    "unavailable",
    "rate_limited",
    "busy",
    "denied",
    "bad_request",
    "overflow",
    "bad_reply",
    "refusal",
    "truncated",
    "off_scale",
]

_DETAIL_CHARS = 400


def _any_of(*phrases: str) -> re.Pattern[str]:
    """A space in a phrase stands for an underscore too, since error codes are searched along with the message."""
    return re.compile("|".join(phrases).replace(" ", "[ _-]"), re.IGNORECASE)


_OVERFLOW = _any_of(
    r"context (length|window|size|limit)",
    r"exceeds? the configured limit",
    r"max(imum)? (model|prompt) len",
    r"(prompt|input|request|payload|entity|string|messages?)( is| are)? too (long|large)",
    r"reduce the length",
    r"too many (input )?tokens",
    r"token count.{0,40}exceeds",
    r"tokens.{0,40}must be <=",
    r"must have less than \d+ tokens",
)
_DENIED = _any_of(
    r"api ?key",
    r"model not found",
    r"(unknown|invalid|unsupported|no such|not a valid) model",
    r"\bmodel\b.{0,120}(not found|not exist|decommissioned)",
)
_UNPAID = _any_of("insufficient quota", "credit balance")
_FILTERED = _any_of("content (filter|policy|management)", "flagged", "moderation")
_REFUSED_FIELD = _any_of("unsupported param", "logprobs.{0,20}not support", "handle the requested parameters")


class NoScoreError(Exception):
    """One request gave no value.

    Attributes:
        param: The request field that the server blamed, if it named one.
    """

    def __init__(self, cause: Cause, detail: str, param: str = "") -> None:
        super().__init__(cause, detail)
        self.cause, self.detail, self.param = cause, clip(clean(detail), _DETAIL_CHARS), param


def from_response(status: int, body: object) -> NoScoreError:
    """Read an error in any provider's shape. Status 200 is for a body that holds an error all the same."""
    body = body[0] if isinstance(body, list) and body else body
    body = body.get("error") or body if isinstance(body, dict) else body
    fields = body if isinstance(body, dict) else {"message": body}
    # A router wraps its upstream's own words in "metadata".
    said = [fields.get(key) for key in ("message", "detail", "metadata", "code", "type")]
    words = " | ".join(str(each) for each in said if each) or str(body)
    param, code = str(fields.get("param") or ""), fields.get("code")
    meant = code if status == 200 and isinstance(code, int) and 400 <= code < 600 else status
    return NoScoreError(_cause(meant, words, param), f"HTTP {status}: {words}", param)


def _cause(status: int, words: str, param: str) -> Cause:
    if _UNPAID.search(words):
        return "denied"
    if status == 429:
        return "rate_limited"
    if status == 413 or _OVERFLOW.search(words):
        return "overflow"
    if status in (200, 404, 500, 501) and _REFUSED_FIELD.search(words):
        return "bad_request"
    if status >= 500 or status in (200, 408, 409):
        return "unavailable"
    if "could not finish" in words.lower():
        return "truncated"
    if _FILTERED.search(words):
        return "refusal"
    is_denied = status in (401, 402, 403, 404, 405) or param == "model" or _DENIED.search(words)
    return "denied" if is_denied else "bad_request"
