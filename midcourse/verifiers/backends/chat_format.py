"""The parts of OpenAI's chat format that LangChain's models use too."""

import math
from typing import Any

from midcourse.verifiers.backends import Json, Request, Token


def content_parts(request: Request) -> list[Json]:
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": part.url}}
        for part in (*request.quoted, request.question)
    ]


def read_tokens(logprobs: Any) -> list[Token]:
    """Read logprobs in the chat shape or the older completions shape. In any other there are none."""
    try:
        if logprobs.get("content"):
            rows = [(each["token"], each.get("logprob"), each.get("top_logprobs")) for each in logprobs["content"]]
        else:
            tops = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
            rows = list(zip(logprobs["tokens"], logprobs["token_logprobs"], tops, strict=True))
        return [Token(str(text), _number(logprob), _alternatives(top or ())) for text, logprob, top in rows]
    except (AttributeError, LookupError, TypeError, ValueError):
        return []


def _alternatives(top: Any) -> list[tuple[str, float]]:
    pairs = top.items() if isinstance(top, dict) else ((each["token"], each.get("logprob")) for each in top)
    return [(str(text), _number(logprob)) for text, logprob in pairs]


def _number(logprob: Any) -> float:
    """JSON has no minus infinity, so servers write null."""
    return -math.inf if logprob is None else float(logprob)
