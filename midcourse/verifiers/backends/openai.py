"""OpenAI's chat completions, and the many servers that speak them."""

import os
from collections.abc import Mapping
from typing import Any

import openai

from midcourse._plans import Plan
from midcourse._text import digest
from midcourse.records import Usage
from midcourse.verifiers.backends import (
    COMMON_ALTERNATIVES,
    CUT_SHORT,
    LIMIT_NAMES,
    MAX_ALTERNATIVES,
    Backend,
    Json,
    Reply,
    Request,
)
from midcourse.verifiers.backends.chat_format import content_parts, read_tokens
from midcourse.verifiers.backends.sdk import PLACEHOLDER_KEY, Connection
from midcourse.verifiers.faults import NoScoreError

_BREAKPOINT = "prompt_cache_breakpoint"
_MATCHED_BREAKPOINTS = 80
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


class OpenAIBackend(Backend):
    remedy = "Check the model's name, the key (api_key= or OPENAI_API_KEY) and the base URL, which often ends in /v1."

    def __init__(
        self, model: str, base_url: str | None, api_key: str | None, extra_body: Mapping[str, Any] | None
    ) -> None:
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
        # Temperature 1 makes raw and scaled logprobs agree. Ollama ignores the newer name of the token limit.
        fields: Json = {"logprobs": True, "temperature": 1, "reasoning_effort": "none", "prompt_cache_key": ""}
        if base_url:
            fields |= {"top_logprobs": MAX_ALTERNATIVES, "max_tokens": 0}
        else:
            fields |= {"top_logprobs": COMMON_ALTERNATIVES, "max_completion_tokens": 0}
        super().__init__(f"openai:{model}", fields, extra_body)
        self._model = model
        self._has_tried_breakpoints = False
        self._key = (api_key or os.environ.get("OPENAI_API_KEY", "")).strip() or (base_url and PLACEHOLDER_KEY)
        self._connection = Connection(openai, openai.OpenAI, openai.AsyncOpenAI, base_url=base_url, api_key=self._key)

    def send(self, request: Request, fields: Json) -> Plan[Reply]:
        if not self._key:
            raise NoScoreError("denied", "There is no API key.")
        body = {"model": self._model, "messages": _messages(request, marked=_BREAKPOINT in fields), **fields}
        body |= {name: request.max_tokens for name in LIMIT_NAMES if name in fields}
        if "prompt_cache_key" in fields:
            body["prompt_cache_key"] = digest(request.instructions + request.texts[0], 12)
        body.pop(_BREAKPOINT, None)
        return self._connection.post("/chat/completions", body | self.extra_body, request.deadline, self._read)

    def replace(self, name: str, value: Any, complaint: str) -> Json:
        """A limit's value counts the names tried, so that a server that takes neither gets none."""
        if name in LIMIT_NAMES and not value:
            return {other: 1 for other in LIMIT_NAMES if other != name}
        return super().replace(name, value, complaint)

    def _read(self, body: Json) -> Reply:
        choice = body["choices"][0]
        message, finish = choice["message"], str(choice.get("finish_reason")).lower()
        if finish in _BROKEN_OFF or choice.get("error"):
            raise NoScoreError("unavailable", "The server failed in the middle of its reply.")
        return Reply(
            _text(message, finish),
            read_tokens(choice.get("logprobs")),
            cut=finish in CUT_SHORT,
            refused=bool(message.get("refusal")) or finish == "content_filter",
            usage=self._read_usage(body.get("usage")),
        )

    def _read_usage(self, usage: Any) -> Usage | None:
        """Usage that is missing or odd does not cost the reply."""
        try:
            details = usage.get("prompt_tokens_details") or {}
            cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
            counts = [int(each or 0) for each in (usage.get("prompt_tokens"), cached, usage.get("completion_tokens"))]
        except (AttributeError, TypeError, ValueError):
            return None
        if details.get("cache_write_tokens") is not None and not self._has_tried_breakpoints:
            # A server that bills cache writes stores a prefix only where it is marked, or else with the question.
            self._has_tried_breakpoints, self.fields = True, self.fields | {_BREAKPOINT: True}
        return Usage(1, *counts) if counts[0] else None


def _messages(request: Request, *, marked: bool) -> list[Json]:
    """Plain text where possible: some servers put line breaks between parts, or treat each as a message."""
    content: str | list[Json] = "".join(request.texts) + request.question
    if marked or request.has_images:
        content = content_parts(request)
        for part in content[: request.stable_parts][-_MATCHED_BREAKPOINTS:] if marked else ():
            part[_BREAKPOINT] = {"mode": "explicit"}
    return [{"role": "system", "content": request.instructions}, {"role": "user", "content": content}]


def _text(message: Json, finish: str) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    # A reasoning parser that waits for the end of thinking files a bare answer as thought.
    thought = message.get("reasoning_content") or message.get("reasoning") or ""
    return str(content or (thought if finish == "stop" and len(thought.split()) == 1 else ""))
