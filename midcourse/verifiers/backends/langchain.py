"""Any LangChain chat model, called as its owner configured it."""

import asyncio
from contextvars import Context
from typing import Any, TypeVar

from langchain_core import exceptions
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, UsageMetadata
from langchain_core.runnables import Runnable

from midcourse._plans import Plan, wait
from midcourse.records import Usage
from midcourse.verifiers.backends import CUT_SHORT, MAX_ALTERNATIVES, Backend, Json, Reply, Request
from midcourse.verifiers.backends.chat_format import content_parts, read_tokens
from midcourse.verifiers.faults import Cause, NoScoreError, from_response

T = TypeVar("T")

_STALE_CONNECTIONS = 100
_CAUSES: dict[type[Exception], Cause] = {
    exceptions.ContextOverflowError: "overflow",
    exceptions.ModelRefusalError: "refusal",
    exceptions.ModelAuthenticationError: "denied",
    exceptions.ModelPermissionDeniedError: "denied",
    exceptions.ModelNotFoundError: "denied",
    exceptions.ModelRateLimitError: "rate_limited",
    exceptions.ModelTimeoutError: "timeout",
    exceptions.ModelInvalidRequestError: "bad_request",
    TypeError: "bad_request",  # A keyword that the model's client does not take.
}


class LangChainBackend(Backend):
    remedy = "Check the chat model's name, key and address."

    def __init__(self, model: Runnable[Any, Any]) -> None:
        asks = {"logprobs": True, "top_logprobs": getattr(model, "top_logprobs", None) or MAX_ALTERNATIVES}
        names = (getattr(model, attribute, None) for attribute in ("model_name", "model", "model_id"))
        name = next((name for name in names if isinstance(name, str)), type(model).__name__)
        super().__init__(f"langchain:{name}", asks if hasattr(model, "top_logprobs") else {})
        self._model = model

    def send(self, request: Request, fields: Json) -> Plan[Reply]:
        content: Any = content_parts(request) if request.has_images else "".join(request.texts) + request.question
        messages = [SystemMessage(request.instructions), HumanMessage(content)]
        message = yield from invoke(self._model, messages, **fields)
        if not isinstance(message, AIMessage):
            raise NoScoreError("bad_reply", f"The model returned {type(message).__name__}, not a message.")
        return _read(message)


def invoke(model: Runnable[Any, T], given: Any, **fields: Any) -> Plan[T]:
    """An empty context hides the agent's run, whose streams and callbacks would otherwise get this call too."""
    try:
        return (
            yield from wait(
                lambda: Context().run(model.invoke, given, **fields),
                lambda: asyncio.create_task(_ainvoke(model, given, fields), context=Context()),
            )
        )
    except Exception as error:
        raise _explain(error) from error


async def _ainvoke(model: Runnable[Any, T], given: Any, fields: Json) -> T:
    """A model's pool keeps connections from event loops that have ended, and drops one each time it trips over it."""
    for _ in range(_STALE_CONNECTIONS):
        try:
            return await model.ainvoke(given, **fields)
        except RuntimeError as error:
            if "Event loop is closed" not in str(error):
                raise
    return await model.ainvoke(given, **fields)


def _explain(error: Exception) -> NoScoreError:
    cause: Cause = next((cause for kind, cause in _CAUSES.items() if isinstance(error, kind)), "unavailable")
    status = getattr(error, "status_code", None)
    if isinstance(status, int) and cause != "overflow":
        return from_response(status, getattr(error, "body", None) or str(error))
    return NoScoreError(cause, f"{type(error).__name__}: {error}")


def _read(message: AIMessage) -> Reply:
    metadata = message.response_metadata
    stop = str(metadata.get("finish_reason") or metadata.get("stop_reason") or metadata.get("done_reason")).lower()
    return Reply(
        str(message.text),
        read_tokens(metadata.get("logprobs")),
        cut=stop in CUT_SHORT or metadata.get("status") == "incomplete",
        refused=stop in ("refusal", "content_filter") or bool(message.additional_kwargs.get("refusal")),
        usage=read_usage(message.usage_metadata),
    )


def read_usage(counts: UsageMetadata | None) -> Usage | None:
    if not (counts and counts["input_tokens"]):
        return None
    cached = counts.get("input_token_details", {}).get("cache_read") or 0
    return Usage(1, counts["input_tokens"], cached, counts["output_tokens"])
