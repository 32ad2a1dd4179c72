"""Stand-ins for your own tests. They need no key and no network, and their scores say nothing about the work."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import SkipValidation

from midcourse._plans import Plan, done
from midcourse.records import Score, Usage
from midcourse.trajectory import Trajectory
from midcourse.verifiers.base import BaseVerifier, Question

__all__ = ["ScriptedModel", "ScriptedVerifier"]


class ScriptedVerifier(BaseVerifier):
    """Gives the nth step of every run `steps[n]`, and its nth answer `answers[n]`. The last entry repeats.

    None stands for an outage. The position is read from the run itself, so concurrent runs do not disturb each other.
    """

    def __init__(
        self,
        steps: Sequence[float | Score | None] = (0.9,),
        answers: Sequence[float | Score | None] = (0.9,),
        *,
        finding: str = "The work does not meet the task.",
    ) -> None:
        if not steps or not answers:
            raise ValueError("`steps` and `answers` each need at least one entry.")
        self._steps, self._answers, self._finding = steps, answers, finding
        self.seen: list[Trajectory] = []
        """The trajectory of each request so far."""

    @property
    def name(self) -> str:
        return "scripted"

    @property
    def fingerprint(self) -> str:
        return "scripted"

    def _assess(self, trajectory: Trajectory, question: Question) -> Plan[Score]:
        self.seen.append(trajectory)
        script = self._answers if question.final else self._steps
        count = sum(bool(step.calls) != question.final for step in trajectory.steps)
        entry = script[min(max(count, 1), len(script)) - 1]
        if not isinstance(entry, Score):
            entry = Score(entry, cause="unavailable" if entry is None else None, method="scripted", usage=Usage(1))
        if entry.value is not None and not entry.finding and (question.final or question.explain):
            entry = replace(entry, finding=self._finding)
        return done(entry)


class ScriptedModel(BaseChatModel):
    """An agent's model that gives `turns[n]` when the thread holds n of its turns. The last entry repeats.

    A turn is an answer's text, a `(tool name, arguments)` pair, or a whole `AIMessage`.
    """

    turns: SkipValidation[Sequence[str | tuple[str, dict[str, Any]] | AIMessage]]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        taken = sum(message.type == "ai" for message in messages)
        turn = self.turns[min(taken, len(self.turns) - 1)]
        if isinstance(turn, tuple):
            reply = AIMessage("", tool_calls=[{"name": turn[0], "args": turn[1], "id": f"call_{taken}"}])
        else:
            reply = AIMessage(turn) if isinstance(turn, str) else turn.model_copy(update={"id": None})
        return ChatResult(generations=[ChatGeneration(message=reply)])
