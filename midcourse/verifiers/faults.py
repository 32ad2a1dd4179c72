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
_OVERFLOW = re.compile(
    r"context[ _](?:length|window|size|limit)|exceeds? the configured limit|max(?:imum)?[ _](?:model|prompt)[ _]len"
    r"|(?:prompt|input|request|payload|entity|string|messages?)(?: is| are)?[ _]too[ _](?:long|large)|reduce the length"
    r"|too many (?:input )?tokens|token count.{0,40}exceeds|tokens.{0,40}must be <=|must have less than \d+ tokens",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"api[ _-]?key|model_not_found|(?:unknown|invalid|no such|not a valid) model"
    r"|\bmodel\b.{0,120}(?:not (?:found|exist)|decommissioned)",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content[ _](?:filter|policy|management)|flagged|moderation", re.IGNORECASE)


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
    return NoScoreError(_cause(status, words), f"HTTP {status}: {words}", str(fields.get("param") or ""))


def _cause(status: int, words: str) -> Cause:
    if status == 429:
        return "rate_limited"
    if status == 413 or _OVERFLOW.search(words):
        return "overflow"
    if status >= 500 or status in (200, 408, 409):
        return "unavailable"
    if "could not finish" in words.lower():
        return "truncated"
    if _FILTERED.search(words):
        return "refusal"
    return "denied" if status in (401, 402, 403, 404, 405) or _DENIED.search(words) else "bad_request"
