"""Making arbitrary text safe to send, store and show."""

import hashlib
import re

_TERMINAL_CODES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_UNPRINTABLE = re.compile(_TERMINAL_CODES + r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def clean(text: str) -> str:
    """Drop terminal codes, lone surrogates and control characters other than tab and newline."""
    return _UNPRINTABLE.sub("", text)


def clip(text: str, limit: int) -> str:
    """Keep `limit` characters, from the head and the tail, and mark the cut."""
    if len(text) <= limit:
        return text
    head = limit // 2
    return f"{text[:head]} [… {len(text) - limit:,} characters cut …] {text[len(text) - (limit - head) :]}"


def digest(text: str, size: int = 4) -> str:
    """A short name for `text` that is the same in every process."""
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=size).hexdigest()
