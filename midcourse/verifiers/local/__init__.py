"""The embedded verifier: a small real model that needs no key and no server."""

from dataclasses import replace
from importlib.util import find_spec
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from midcourse._plans import Plan, call, within
from midcourse._text import digest
from midcourse.errors import SetupError
from midcourse.records import Score, Usage
from midcourse.trajectory import Trajectory
from midcourse.verifiers.base import BaseVerifier, Question
from midcourse.verifiers.criteria import Criteria, as_criteria, weighted_mean
from midcourse.verifiers.local.prompt import VERSION, call_prompt, cite, run_prompt
from midcourse.verifiers.settings import Scoring

if TYPE_CHECKING:
    from midcourse.verifiers.local.model import LocalModel

DEFAULT_SOURCE = "google/flan-t5-base"

_METHODS = {Scoring(): "logprobs", Scoring(method="argmax"): "argmax", Scoring(method="confidence"): "confidence"}
_PACKAGES = ("ctranslate2", "filelock", "huggingface_hub", "safetensors", "sentencepiece")
_LEAST_MASS = 0.5
_EVEN_ODDS = 0.5
_SUSPECT_CALLS = 4
_TASK_SUCCEEDED = "Based on the last result, is it true that the task succeeded?"
_CALL_SUCCEEDED = "Based on the result, is it true that the action succeeded?"
_YES_OR_NO = "OPTIONS: - yes - no"
_RATINGS = ("1", "2", "3", "4", "5")
_RATING = "How sure are you, from 1 (surely false) to 5 (surely true)? OPTIONS: - 1 - 2 - 3 - 4 - 5"


class LocalVerifier(BaseVerifier):
    """Asks Flan-T5 a yes-or-no question about the task and the latest results. It notices only blatant failures.

    The model is downloaded, converted and loaded when the first score is asked for.

    Args:
        source: A Flan-T5 model's name on Hugging Face, or a folder that holds one.
        criteria: What the gate asks, in place of whether the task succeeded.
        scoring: Only its `method` applies, for the baselines "argmax" and "confidence".
        timeout: The seconds that one score may take, once the model is loaded.
    """

    def __init__(
        self,
        source: str | PathLike[str] | None = None,
        *,
        criteria: Criteria | None = None,
        scoring: Scoring | None = None,
        timeout: float = 60,
    ) -> None:
        if not all(map(find_spec, _PACKAGES)):
            raise SetupError("The local verifier needs the extra `midcourse[local]`.")
        if (method := _METHODS.get(scoring or Scoring())) is None:
            raise SetupError(
                'The local verifier takes no levels or repeats, and no method but "argmax" or "confidence".'
            )
        self._source = fspath(source or DEFAULT_SOURCE)
        self._criteria = as_criteria(criteria)
        self._method, self._timeout = method, timeout

    @property
    def name(self) -> str:
        return "local" if self._source == DEFAULT_SOURCE else f"local:{Path(self._source).name}"

    @property
    def fingerprint(self) -> str:
        return f"local:{digest(repr((self._source, self._criteria, self._method, VERSION)))}"

    def _assess(self, trajectory: Trajectory, question: Question) -> Plan[Score]:
        try:
            model = yield from call(self._load)
            return (yield from within(self._timeout, call(self._ask, model, trajectory, question)))
        except ConnectionError as error:
            return Score(None, cause="unavailable", detail=str(error))
        except TimeoutError:
            return Score(None, cause="timeout", detail="The model did not answer before the deadline.")

    def _load(self) -> "LocalModel":
        from midcourse.verifiers.local.model import load

        return load(self._source)

    def _ask(self, model: "LocalModel", trajectory: Trajectory, question: Question) -> Score:
        score = self._judge(model, trajectory) if question.final else self._read(model, trajectory)
        threshold = _EVEN_ODDS if question.threshold is None else question.threshold
        if score.value is None or not (question.explain or (question.final and score.value < threshold)):
            return score
        finding, usage = _locate_failure(model, trajectory)
        if len(score.criteria) > 1:
            weakest = min(self._criteria, key=lambda each: score.criteria.get(each.name, 1))
            finding = f"{finding}\nThe weakest criterion: {weakest.description}"
        return replace(score, finding=finding, usage=score.usage + usage)

    def _judge(self, model: "LocalModel", trajectory: Trajectory) -> Score:
        # The general criterion is more than this model can follow, and the plain question is its short form.
        is_plain = self._criteria == as_criteria()
        scores = {
            each.name: self._read(model, trajectory, None if is_plain else each.description) for each in self._criteria
        }
        usage = sum((score.usage for score in scores.values()), Usage())
        values = {name: score.value for name, score in scores.items() if score.value is not None}
        if len(values) < len(scores):
            return replace(next(score for score in scores.values() if score.value is None), usage=usage)
        mass = min((score.mass for score in scores.values() if score.mass is not None), default=None)
        value = weighted_mean(self._criteria, values)
        return Score(value, method=self._method, mass=mass, criteria=values, usage=usage)

    def _read(self, model: "LocalModel", trajectory: Trajectory, criterion: str | None = None) -> Score:
        asked = f"Based on the last result, is this true? {criterion}" if criterion else _TASK_SUCCEEDED
        reply_form = _RATING if self._method == "confidence" else _YES_OR_NO
        prompt = run_prompt(trajectory, f"{asked} {reply_form}", model.tokenize)
        if self._method == "confidence":
            reply, usage = model.reply(prompt)
            if reply not in _RATINGS:
                return Score(None, cause="off_scale", detail="The reply was not a rating.", usage=usage)
            return Score(_RATINGS.index(reply) / (len(_RATINGS) - 1), method=self._method, usage=usage)
        yes, no, usage = model.yes_or_no(prompt)
        mass = min(yes + no, 1.0)
        if not mass >= _LEAST_MASS:
            return Score(None, cause="off_scale", detail="The reply was not yes or no.", mass=mass, usage=usage)
        value = float(yes > no) if self._method == "argmax" else yes / (yes + no)
        return Score(value, method=self._method, mass=mass, usage=usage)


def _locate_failure(model: "LocalModel", trajectory: Trajectory) -> tuple[str, Usage]:
    """The model cannot write a diagnosis. It can tell which recent call went wrong, and that call is quoted."""
    calls = [(number, each) for number, step in enumerate(trajectory.steps, 1) for each in step.calls]
    spent = Usage()
    if not calls:
        return "No tool result backs the answer, and by itself it does not seem to meet the task.", spent
    asked = f"{_CALL_SUCCEEDED} {_YES_OR_NO}"
    for number, suspect in reversed(calls[-_SUSPECT_CALLS:]):
        yes, no, usage = model.yes_or_no(call_prompt(suspect, asked, model.tokenize))
        spent += usage
        if no > yes:
            return f"Step {number} seems to have failed: {cite(suspect)}", spent
    number, last = calls[-1]
    return f"Step {number} does not show that the task is done: {cite(last)}", spent
