"""The one class that users build, whatever stands behind it."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from langchain_core.decisions import BaseDecisionModel
from langchain_core.runnables import Runnable

from midcourse._plans import Plan
from midcourse.errors import SetupError
from midcourse.records import Score
from midcourse.trajectory import Trajectory
from midcourse.verifiers.backends import Backend
from midcourse.verifiers.backends.langchain import LangChainBackend
from midcourse.verifiers.base import BaseVerifier, Question
from midcourse.verifiers.chat import ChatVerifier, Rubric
from midcourse.verifiers.criteria import Criteria, as_criteria
from midcourse.verifiers.endpoint import Endpoint
from midcourse.verifiers.function import FunctionVerifier
from midcourse.verifiers.settings import Limits, Scoring

Model: TypeAlias = str | Runnable[Any, Any] | Callable[[Trajectory], Any]
VerifierLike: TypeAlias = BaseVerifier | Model

DEFAULT_TIMEOUT = 60.0
_FORMS = '"openai:MODEL", "anthropic:MODEL", "local", a LangChain chat model, a decision model or a function'


class Verifier(BaseVerifier):
    """Scores runs with a model.

    Args:
        model: "openai:MODEL", "anthropic:MODEL", "local", "local:FOLDER_OR_REPO", a LangChain chat model, a
            LangChain decision model, or a function of a `Trajectory`.
        base_url: The address of a compatible server.
        api_key: By default the provider's environment variable, whatever `base_url` is, as in the provider's SDK.
        timeout: The seconds that one score may take in all, retries included. By default 60, or 300 for a function.
        criteria: A preset ("general", "coding", "research" or "support"), sentences, or a mapping with weights.
        reference: A correct answer, or a mapping from task to answer, for the gate and for comparisons.
        analyst: Another chat model that writes the findings, which this one then scores.
        extra_body: Fields to add to every request, such as a server's switch for thinking.
    """

    def __init__(
        self,
        model: Model,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float | None = None,
        criteria: Criteria | None = None,
        reference: str | Mapping[str, str] | None = None,
        scoring: Scoring | None = None,
        limits: Limits | None = None,
        analyst: "Verifier | Model | None" = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a number of seconds above 0, not {timeout}.")
        if not isinstance(reference, str | Mapping | None):
            raise ValueError(f"reference must be text, or a mapping from task to text, not {reference!r}.")
        server = {"base_url": base_url, "api_key": api_key, "extra_body": extra_body}
        backend = _backend(model, server)
        self._inner: BaseVerifier
        if backend is None:
            _refuse(model, **server, reference=reference, limits=limits, analyst=analyst)
            self._inner = _delegate(model, criteria, scoring, timeout)
        else:
            self._inner = ChatVerifier(
                Endpoint(backend, limits or Limits()),
                Rubric(as_criteria(criteria), reference or ""),
                scoring or Scoring(),
                timeout or DEFAULT_TIMEOUT,
                None if analyst is None else _endpoint_of(analyst),
            )

    def __repr__(self) -> str:
        return f"Verifier({self.name!r})"

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def fingerprint(self) -> str:
        return self._inner.fingerprint

    @property
    def can_compare(self) -> bool:
        return self._inner.can_compare

    @property
    def repeats(self) -> int:
        return self._inner.repeats

    def _assess(self, trajectory: Trajectory, question: Question) -> Plan[Score]:
        return self._inner._assess(trajectory, question)

    def _compare(self, task: str, first: str, second: str, *, repeat: int = 0) -> Plan[tuple[Score, Score]]:
        return self._inner._compare(task, first, second, repeat=repeat)


def as_verifier(verifier: VerifierLike) -> BaseVerifier:
    return verifier if isinstance(verifier, BaseVerifier) else Verifier(verifier)


def _backend(model: Model, server: Mapping[str, Any]) -> Backend | None:
    """The way to reach a chat model, or None for any other kind."""
    if isinstance(model, Runnable) and not isinstance(model, BaseDecisionModel):
        _refuse(model, **server)
        return LangChainBackend(model)
    provider, _, name = model.partition(":") if isinstance(model, str) else ("", "", "")
    if server["base_url"] and not str(server["base_url"]).lower().startswith(("http://", "https://")):
        raise SetupError(f"base_url must start with http:// or https://, and {server['base_url']!r} does not.")
    if provider == "openai" and name:
        from midcourse.verifiers.backends.openai import OpenAIBackend

        return OpenAIBackend(name, **server)
    if provider == "anthropic" and name:
        from midcourse.verifiers.backends.anthropic import AnthropicBackend

        return AnthropicBackend(name, **server)
    if provider == "local" or callable(model) or isinstance(model, BaseDecisionModel):
        return None
    raise SetupError(f"A verifier is {_FORMS}, not {model!r}.")


def _delegate(model: Model, criteria: Criteria | None, scoring: Scoring | None, timeout: float | None) -> BaseVerifier:
    deadline = {} if timeout is None else {"timeout": timeout}
    if isinstance(model, BaseDecisionModel):
        from midcourse.verifiers.decisions import DecisionVerifier

        _refuse(model, scoring=scoring)
        return DecisionVerifier(model, criteria=criteria, **deadline)
    if callable(model):
        _refuse(model, criteria=criteria, scoring=scoring)
        return FunctionVerifier(model, **deadline)
    from midcourse.verifiers.local import LocalVerifier

    return LocalVerifier(str(model).partition(":")[2] or None, criteria=criteria, scoring=scoring, **deadline)


def _endpoint_of(analyst: "Verifier | Model") -> Endpoint:
    inner = (analyst if isinstance(analyst, Verifier) else Verifier(analyst))._inner
    if not isinstance(inner, ChatVerifier):
        raise SetupError(f"The analyst must be a chat model, and {inner.name} is not.")
    return inner.endpoint


def _refuse(model: Model, **options: object) -> None:
    """An option that would be ignored is a mistake."""
    if given := ", ".join(name for name, value in options.items() if value is not None):
        raise SetupError(f"{model if isinstance(model, str) else type(model).__name__} does not take {given}.")
