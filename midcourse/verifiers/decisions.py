"""A decision model as a verifier. It returns probabilities, not text, and answers many questions in one request."""

import json
import time
from dataclasses import replace
from typing import Any

from langchain_core import decisions
from langchain_core.messages import HumanMessage, SystemMessage
from pydantic import TypeAdapter

from midcourse._plans import Plan
from midcourse._text import digest
from midcourse.records import Score
from midcourse.trajectory import Trajectory
from midcourse.verifiers import prompts, transcript
from midcourse.verifiers.backends import Backend, Json, Reply, Request
from midcourse.verifiers.backends.chat_format import content_parts
from midcourse.verifiers.backends.langchain import invoke, read_usage
from midcourse.verifiers.base import BaseVerifier, Question
from midcourse.verifiers.criteria import Criteria, as_criteria, weighted_mean
from midcourse.verifiers.endpoint import Endpoint, Prompt
from midcourse.verifiers.faults import NoScoreError
from midcourse.verifiers.local.prompt import cite
from midcourse.verifiers.settings import Limits

_SUSPECT_STEPS = 12
_LEVELS: list[Any] = ["Nothing achieved", "Begun", "Half done", "Nearly done", "Done and confirmed"]
_PROGRESS = "How close is the task to being done right?"
_VERDICT = "The run has ended. Does it meet this criterion, or rightly stop to ask for what only the user can give?"
_CULPRIT = "Which step holds the worst problem that is still unresolved?"
_QUESTIONS = TypeAdapter(dict[str, decisions.Question])


class DecisionVerifier(BaseVerifier):
    """Scores with any `langchain_core.decisions` model, such as `langchain_openai.decisions.OpenAIClassifier`.

    Args:
        criteria: What the gate asks: a preset's name, sentences, or a mapping.
        timeout: The total seconds for one score.
    """

    def __init__(
        self,
        model: decisions.BaseDecisionModel,
        *,
        criteria: Criteria | None = None,
        timeout: float = 60,
    ) -> None:
        self._criteria, self._timeout = as_criteria(criteria), timeout
        self._instructions = prompts.instructions(self._criteria)
        self._endpoint = Endpoint(_DecisionBackend(model), Limits())

    @property
    def name(self) -> str:
        return self._endpoint.backend.name

    @property
    def fingerprint(self) -> str:
        wording = (self._instructions, _LEVELS, _PROGRESS, _VERDICT, transcript.VERSION)
        return digest(repr((self.name, wording, self._criteria)), 8)

    def _assess(self, trajectory: Trajectory, question: Question) -> Plan[Score]:
        asked: dict[str, decisions.Question] = {"progress": decisions.Score(instructions=_PROGRESS, criteria=_LEVELS)}
        if question.final:
            asked = {
                f"criterion_{index}": decisions.Noul(instructions=f"{_VERDICT}\n{each.description}")
                for index, each in enumerate(self._criteria)
            }
        suspects = _suspects(trajectory) if question.final or question.explain else {}
        if suspects:
            asked["culprit"] = decisions.Choice(instructions=_CULPRIT, criteria=dict.fromkeys([*suspects, "none"]))

        def read(reply: Reply) -> Score:
            answers = decisions.ClassifierResponse.model_validate_json(reply.text)
            try:
                score = self._verdict(answers) if question.final else _progress(answers)
            except KeyError as error:
                raise NoScoreError("bad_reply", f"The model did not answer the question {error}.") from None
            blamed = answers.choices.get("culprit")
            return replace(
                score, finding=f"{score.finding}\n{suspects.get(blamed.choice, '') if blamed else ''}".strip()
            )

        def quote(window: int, images: int) -> list[str | transcript.Image]:
            return transcript.render(trajectory, window=window, max_images=images)

        prompt = Prompt(self._instructions, quote, _QUESTIONS.dump_json(asked).decode(), max_tokens=0, logprobs=False)
        outcome = yield from self._endpoint.ask(prompt, read, time.monotonic() + self._timeout)
        if isinstance(result := outcome.result, NoScoreError):
            return Score(None, cause=result.cause, detail=result.detail, usage=outcome.usage)
        return replace(result, method="decisions", usage=outcome.usage)

    def _verdict(self, answers: decisions.ClassifierResponse) -> Score:
        values = {each.name: answers.nouls[f"criterion_{index}"].noul for index, each in enumerate(self._criteria)}
        weakest = min(self._criteria, key=lambda each: values[each.name])
        finding = f"The weakest criterion: {weakest.description}"
        return Score(min(weighted_mean(self._criteria, values), 1.0), criteria=values, finding=finding)


def _progress(answers: decisions.ClassifierResponse) -> Score:
    level, highest = answers.scores["progress"].score, len(_LEVELS) - 1
    if not 0 <= level <= highest:
        raise NoScoreError("off_scale", f"The model gave level {level}, on a scale from 0 to {highest}.")
    return Score(level / highest)


def _suspects(trajectory: Trajectory) -> dict[str, str]:
    """The model cannot write a finding, but it can choose a step. This is the finding for each choice."""
    acted = [(number, step) for number, step in enumerate(trajectory.steps, 1) if step.calls]
    return {
        f"step {number}": f"Look again at step {number}: {'; '.join(map(cite, step.calls[:2]))}"
        for number, step in acted[-_SUSPECT_STEPS:]
    }


class _DecisionBackend(Backend):
    """Questions and answers pass as JSON, so that `Endpoint` guards these requests as it does a chat model's."""

    remedy = "Check the decision model's name, key and address."

    def __init__(self, model: decisions.BaseDecisionModel) -> None:
        super().__init__(f"decisions:{model.model}", {})
        self._model = model
        # OpenAI's model builds its client at first use, which would read certificates on the event loop.
        getattr(model, "_async_client", None)

    def send(self, request: Request, fields: Json) -> Plan[Reply]:
        run: Any = content_parts(request)[:-1] if request.has_images else "".join(request.texts)
        asked: decisions.ClassifierRequest = {
            "state": [SystemMessage(request.instructions), HumanMessage(run)],
            "questions": _QUESTIONS.validate_json(request.question),
        }
        answers = yield from invoke(self._model, asked)
        return Reply(json.dumps(answers.model_dump()), usage=read_usage(answers.usage))
