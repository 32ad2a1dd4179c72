"""A chat model as a verifier: which questions are asked, how often, and in what order."""

import json
import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar, cast

from midcourse._plans import Plan, gather
from midcourse._text import digest
from midcourse.records import Score, Usage
from midcourse.trajectory import Trajectory
from midcourse.verifiers import prompts, transcript
from midcourse.verifiers.answers import visible
from midcourse.verifiers.backends import Reply
from midcourse.verifiers.base import BaseVerifier, Question
from midcourse.verifiers.criteria import Criterion
from midcourse.verifiers.decoding import Draw, decode
from midcourse.verifiers.endpoint import Endpoint, Outcome, Prompt
from midcourse.verifiers.faults import NoScoreError
from midcourse.verifiers.guards import with_head_start
from midcourse.verifiers.scales import scale_for
from midcourse.verifiers.settings import Scoring
from midcourse.verifiers.tally import Tally

T = TypeVar("T")

_LETTER_TOKENS = 16
_FINDINGS_TOKENS = 384
_SAMPLES = 4
_CACHEABLE_CHARS = 2_000
_HEAD_START = 0.25
_LEAST_DEVIATION = 0.15
_PROGRESS = Criterion("progress", "")


@dataclass(frozen=True)
class Rubric:
    """What work is held against. `reference` is a correct answer, or one for each task."""

    criteria: Sequence[Criterion]
    reference: str | Mapping[str, str] = ""

    def reference_for(self, task: str) -> str:
        return self.reference if isinstance(self.reference, str) else self.reference.get(task, "")


class ChatVerifier(BaseVerifier):
    """With an `analyst`, that model writes the findings and this one scores them."""

    def __init__(
        self, endpoint: Endpoint, rubric: Rubric, scoring: Scoring, timeout: float, analyst: Endpoint | None = None
    ) -> None:
        self.endpoint = endpoint
        self._rubric, self._scoring, self._timeout, self._analyst = rubric, scoring, timeout, analyst
        self._scale = scale_for(scoring)
        self._instructions = prompts.instructions(rubric.criteria)
        self._wants_logprobs = scoring.method in ("auto", "argmax")
        self._fingerprint = digest(json.dumps(self._identity(), default=repr, sort_keys=True), 8)

    @property
    def name(self) -> str:
        return self.endpoint.backend.name

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    @property
    def can_compare(self) -> bool:
        return True

    @property
    def repeats(self) -> int:
        return self._scoring.repeats or (_SAMPLES if self._samples() else 1)

    def _assess(self, trajectory: Trajectory, question: Question) -> Plan[Score]:
        deadline = time.monotonic() + self._timeout
        quote = cache(lambda window, images: transcript.render(trajectory, window=window, max_images=images))
        prompt = Prompt(self._instructions, quote, prompts.reading(self._scale), _LETTER_TOKENS, self._wants_logprobs)
        reference = self._rubric.reference_for(trajectory.task)
        read = partial(decode, scale=self._scale, argmax=self._scoring.method == "argmax")

        def draw(criterion: Criterion) -> Plan[Outcome[Draw]]:
            if question.final:
                return self._with_findings(prompt, prompts.verdict(self._scale, criterion, reference), read, deadline)
            if question.explain:
                return self._with_findings(prompt, prompts.explanation(self._scale), read, deadline)
            return self.endpoint.ask(prompt, partial(read, bare=True), deadline)

        criteria = self._rubric.criteria if question.final else [_PROGRESS]
        tally = Tally(criteria)
        while count := self._next_rounds(tally, question, deadline):
            wave = [*criteria] * count
            outcomes = yield from self._fan_out([draw(each) for each in wave], prompt, is_warm=tally.rounds > 0)
            for criterion, outcome in zip(wave, outcomes, strict=True):
                tally.add(criterion, outcome.result, outcome.usage)
        has_findings = question.final or question.explain
        score = self._score(tally, has_findings=has_findings)
        return replace(
            score, criteria=score.criteria if question.final else {}, finding=score.finding if has_findings else ""
        )

    def _compare(self, task: str, first: str, second: str, *, repeat: int = 0) -> Plan[tuple[Score, Score]]:
        deadline = time.monotonic() + self._timeout
        quote = cache(lambda window, _images: prompts.candidates(task, first, second, window))
        prompt = Prompt(self._instructions, quote, "", _FINDINGS_TOKENS, self._wants_logprobs)

        def read(reply: Reply) -> list[Draw]:
            return [
                decode(reply, self._scale, tag=tag, argmax=self._scoring.method == "argmax") for tag in prompts.SLOTS
            ]

        criteria = self._rubric.criteria
        asks = [prompts.comparison(self._scale, each, self._rubric.reference_for(task)) for each in criteria]
        plans = [self._with_findings(prompt, ask, read, deadline) for ask in asks]
        one, other = Tally(criteria), Tally(criteria)
        outcomes = yield from self._fan_out(plans, prompt, is_warm=False)
        for criterion, outcome in zip(criteria, outcomes, strict=True):
            pair = [outcome.result] * 2 if isinstance(outcome.result, NoScoreError) else outcome.result
            one.add(criterion, pair[0], outcome.usage)
            other.add(criterion, pair[1], Usage())
        return self._score(one, has_findings=True), self._score(other, has_findings=True)

    def _with_findings(
        self, prompt: Prompt, ask: prompts.Ask, read: Callable[[Reply], T], deadline: float
    ) -> Plan[Outcome[T]]:
        prompt = replace(prompt, question=ask.whole(), max_tokens=_FINDINGS_TOKENS)
        if self._analyst is None:
            return (yield from self.endpoint.ask(prompt, read, deadline))
        for_analyst = replace(prompt, question=ask.for_findings(), logprobs=False)
        written = yield from self._analyst.ask(for_analyst, _findings, deadline)
        if isinstance(findings := written.result, NoScoreError):
            return Outcome(findings, written.usage)
        scored = yield from self.endpoint.ask(replace(prompt, question=ask.for_answer(findings)), read, deadline)
        result = scored.result
        if isinstance(result, Draw):
            result = cast(T, result._replace(finding=findings))
        return Outcome(result, written.usage + scored.usage)

    def _fan_out(self, plans: Sequence[Plan[T]], prompt: Prompt, *, is_warm: bool) -> Plan[list[T]]:
        """A prefix can be read from the cache only once a reply has begun, so one request goes ahead of the rest."""
        if len(plans) == 1:
            return [(yield from plans[0])]
        quoted = prompt.quote(self.endpoint.fit.window, self.endpoint.fit.images)
        if is_warm or sum(map(len, quoted)) < _CACHEABLE_CHARS:
            return (yield from gather(plans))
        return (yield from with_head_start(plans, _HEAD_START * self._timeout))

    def _next_rounds(self, tally: Tally, question: Question, deadline: float) -> int:
        """How many more replies to ask for on each criterion, now. Against a threshold, the count doubles from two."""
        done, samples = tally.rounds, self._samples(tally.sources)
        if done and (not tally.sources or time.monotonic() >= deadline):
            return 0
        wanted = self._scoring.repeats or (_SAMPLES if samples else 1)
        if not question.final and (question.explain or not samples):
            wanted = 1  # Logprobs at the first token are the same every time, and one explanation is enough.
        if question.threshold is None:
            return max(wanted - done, 0)
        least_deviation = max(_LEAST_DEVIATION, 0.5 / (len(self._scale.values) - 1))
        if tally.is_clear_of(question.threshold, least_deviation):
            return 0
        return max(min(wanted, max(2 * done, 2)) - done, 0)

    def _samples(self, sources: Set[str] = frozenset()) -> bool:
        """Logprobs are asked for every time, since some routers return them only now and then."""
        if self._scoring.method != "auto":
            return self._scoring.method in ("sampling", "votes")
        return sources == {"text"} if sources else "logprobs" not in self.endpoint.backend.fields

    def _score(self, tally: Tally, *, has_findings: bool) -> Score:
        method: str = self._scoring.method
        if method == "auto":
            method = "sampling" if "text" in tally.sources else "token" if "token" in tally.sources else "logprobs"
            if method == "sampling" and self.endpoint.backend.may_give_logprobs:
                self.endpoint.warn_once("logprobs", "the server gave no logprobs, so scores are sampled instead.")
        return tally.score(f"two_stage_{method}" if self._analyst and has_findings else method)

    def _identity(self) -> list[object]:
        """The prompts go in as they are worded, so that a change to one cannot be forgotten here."""
        first = self._rubric.criteria[0]
        asks = [prompts.verdict(self._scale, first, ""), prompts.comparison(self._scale, first, "")]
        wording = [self._instructions, prompts.reading(self._scale), *(ask.whole() for ask in asks)]
        endpoints = filter(None, (self.endpoint, self._analyst))
        models = [(each.backend.name, each.backend.extra_body, each.limits) for each in endpoints]
        return [models, wording, transcript.VERSION, self._scoring, self._rubric.criteria, self._rubric.reference]


def _findings(reply: Reply) -> str:
    if reply.refused:
        raise NoScoreError("refusal", "The analyst refused to write findings.")
    if not (text := visible(reply.text)):
        raise NoScoreError("truncated" if reply.cut else "bad_reply", "The analyst wrote no findings.")
    return text
