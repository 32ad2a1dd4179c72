"""Candidates of every form, as runs to score alone and as texts to read side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

from langchain_core.messages import BaseMessage

from midcourse.trajectory import Run, Step, Trajectory, as_trajectory
from midcourse.verifiers.transcript import DEFAULT_WINDOW, render

Candidate: TypeAlias = str | BaseMessage | dict[str, Any] | Run

_NEXT_STEPS = (
    "[next]\nEach candidate is a way to go on from here. Its calls have not run yet, so a missing result is no fault. "
    "The better candidate is the one more likely to lead to the task being done right.\n"
)
# A comparison gives a quarter of the window to the task. Condensing to fit loses less than being cut in the middle.
_CONTEXT_CHARS = DEFAULT_WINDOW // 4 - len(_NEXT_STEPS)
_CANDIDATE_CHARS = DEFAULT_WINDOW * 3 // 8


class Field:
    """The different candidates, each under the index of its first copy.

    Attributes:
        originals: For each candidate, that index.
    """

    def __init__(self, task: str | Run, candidates: Sequence[Candidate]) -> None:
        if isinstance(candidates, str | bytes | Mapping | BaseMessage | Trajectory):
            raise TypeError(f"Expected a list of candidates, not one {type(candidates).__name__}.")
        own = [_as_run(candidate) for candidate in candidates]
        if not own:
            raise ValueError("There are no candidates to choose from.")
        self._shared = Trajectory(task) if isinstance(task, str) else as_trajectory(task)
        if isinstance(task, str):
            self._shared = replace(self._shared, instructions=own[0].instructions, images=own[0].images)
        self._steps = [_steps(run) for run in own]
        self.originals = [self._steps.index(steps) for steps in self._steps]
        self.distinct = sorted(set(self.originals))
        self.finished = all(call.result is not None for steps in self._steps for call in steps[-1].calls)

    def run(self, index: int) -> Trajectory:
        return replace(self._shared, steps=[*self._shared.steps, *self._steps[index]])

    @cached_property
    def context(self) -> str:
        """The task, and all that the candidates have in common."""
        shared = self._shared
        if self.finished and not (shared.steps or shared.instructions or shared.earlier or shared.summary):
            return shared.task
        return _text(render(shared, window=_CONTEXT_CHARS)) + ("" if self.finished else _NEXT_STEPS)

    @cached_property
    def texts(self) -> dict[int, str]:
        if all(steps == [Step(steps[0].text)] for steps in self._steps):
            return {index: self._steps[index][0].text for index in self.distinct}
        runs = {index: Trajectory("", self._steps[index]) for index in self.distinct}
        return {index: _text(render(run, window=_CANDIDATE_CHARS)[1:]) for index, run in runs.items()}


def _as_run(candidate: Candidate) -> Trajectory:
    if isinstance(candidate, str):
        return Trajectory("", [Step(candidate)])
    if isinstance(candidate, BaseMessage | dict):
        return Trajectory.from_messages([candidate])
    if isinstance(candidate, Trajectory | Sequence):
        return as_trajectory(candidate)
    raise TypeError(f"A candidate is text, a message, a message list or a Trajectory, not {type(candidate).__name__}.")


def _steps(run: Trajectory) -> list[Step]:
    """All its turns as one, with each later request as a note. Ids are dropped, so that copies are equal."""
    steps = [Step(note=run.summary)] if run.summary else []
    for position, turn in enumerate([*run.earlier, run]):
        if position and steps:
            steps[-1].note = f"{steps[-1].note}\n{turn.task}".strip()
        steps += [Step(step.text, tuple(step.calls), tuple(step.images), step.note) for step in turn.steps]
    return steps or [Step()]


def _text(parts: Sequence[object]) -> str:
    return "".join(part for part in parts if isinstance(part, str))
