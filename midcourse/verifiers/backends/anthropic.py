"""Anthropic's messages, which have no logprobs, temperature or prefill."""

import os
from collections.abc import Mapping
from typing import Any

import anthropic

from midcourse._plans import Plan
from midcourse.records import Usage
from midcourse.verifiers.backends import Backend, Json, Reply, Request
from midcourse.verifiers.backends.sdk import PLACEHOLDER_KEY, Connection
from midcourse.verifiers.faults import NoScoreError
from midcourse.verifiers.transcript import Image

_CACHED = {"cache_control": {"type": "ephemeral"}}
_LOOK_BACK = 20


class AnthropicBackend(Backend):
    remedy = "Check the model's name, the key (api_key= or ANTHROPIC_API_KEY) and the base URL, which has no /v1."

    def __init__(
        self, model: str, base_url: str | None, api_key: str | None, extra_body: Mapping[str, Any] | None
    ) -> None:
        super().__init__(f"anthropic:{model}", {"thinking": {"type": "disabled"}}, extra_body)
        self._model = model
        api_key = (api_key or os.environ.get("ANTHROPIC_API_KEY", "")).strip() or None
        if not (api_key or os.environ.get("ANTHROPIC_AUTH_TOKEN")) and (
            base_url or os.environ.get("ANTHROPIC_BASE_URL")
        ):
            api_key = PLACEHOLDER_KEY
        # The score's own span carries the usage, so a span from the SDK would count every token twice.
        options = {"base_url": base_url, "api_key": api_key, "open_telemetry": False}
        self._connection = Connection(anthropic, anthropic.Anthropic, anthropic.AsyncAnthropic, **options)

    def send(self, request: Request, fields: Json) -> Plan[Reply]:
        blocks = [_block(part) for part in (*request.quoted, request.question)]
        # The cache is searched for a short way back from a mark, so an earlier mark finds it when steps were skipped.
        last = request.stable_parts - 1
        for index in {0, max(last - _LOOK_BACK + 1, 0), last}:
            blocks[index] |= _CACHED
        body = {
            "model": self._model,
            "max_tokens": request.max_tokens,
            "system": request.instructions,
            "messages": [{"role": "user", "content": blocks}],
        }
        return self._connection.post("/v1/messages", body | fields | self.extra_body, request.deadline, _read)

    def replace(self, name: str, value: Any, complaint: str) -> Json:
        if name != "thinking":
            return {}
        if value["type"] == "disabled" and "between_tools" in complaint:
            return {name: {"type": "between_tools"}}
        return {"output_config": {"effort": "low"}}


def _block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not part.url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": part.url}}
    header, _, data = part.url.removeprefix("data:").partition(",")
    return {"type": "image", "source": {"type": "base64", "media_type": header.partition(";")[0], "data": data}}


def _read(body: Json) -> Reply:
    stop, usage = body.get("stop_reason"), body.get("usage") or {}
    if stop == "model_context_window_exceeded":
        raise NoScoreError("overflow", "The reply ran into the end of the model's context window.")
    fresh, written, cached, output = (
        int(usage.get(f"{kind}_tokens") or 0)
        for kind in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    total = fresh + written + cached
    return Reply(
        "".join(block["text"] for block in body["content"] if block["type"] == "text"),
        cut=stop == "max_tokens",
        refused=stop == "refusal",
        usage=Usage(1, total, cached, output) if total else None,
    )
