"""What every verifier offers, whatever stands behind it."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass

from midcourse._plans import Plan, arun, run
from midcourse.errors import SetupError
from midcourse.records import Score
from midcourse.trajectory import Run, Trajectory, as_trajectory

logger = logging.getLogger("midcourse")


@dataclass(frozen=True)
class Question:
    """What to ask about a trajectory.

    Attributes:
        final: Judge the finished work by the criteria, with findings first, rather than read its progress.
        explain: Mid-run, also say what is wrong and where.
        threshold: The value that the score will be held against, so that repeats can stop once the side is clear.
    """

    final: bool = False
    explain: bool = False
    threshold: float | None = None


class BaseVerifier(ABC):
    """Turns a run into a `Score`. It keeps no run's state, so one object serves any number of runs at once."""

    @property
    @abstractmethod
    def name(self) -> str:
        """A short label for spans and panels."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Differs between verifiers whose scores are not comparable: another model, prompt, scale or criteria."""

    @property
    def can_compare(self) -> bool:
        """Whether it can read two candidates side by side."""
        return False

    @property
    def repeats(self) -> int:
        """How often each comparison is worth making."""
        return 1

    @abstractmethod
    def _assess(self, trajectory: Trajectory, question: Question) -> Plan[Score]: ...

    def _compare(self, task: str, first: str, second: str, *, repeat: int = 0) -> Plan[tuple[Score, Score]]:
        """Score two candidates in one prompt, once. The first score carries the usage."""
        raise NotImplementedError(f"{self.name} cannot compare candidates.")

    def score(self, messages: Run) -> Score:
        """Read how well the run is going so far."""
        return run(assess(self, as_trajectory(messages), Question()))

    async def ascore(self, messages: Run) -> Score:
        return await arun(assess(self, as_trajectory(messages), Question()))

    def judge(self, messages: Run) -> Score:
        """Judge a finished run by the criteria, as the gate does."""
        return run(assess(self, as_trajectory(messages), Question(final=True)))

    async def ajudge(self, messages: Run) -> Score:
        return await arun(assess(self, as_trajectory(messages), Question(final=True)))


def assess(verifier: BaseVerifier, trajectory: Trajectory, question: Question) -> Plan[Score]:
    """The one way to ask a verifier. Only a set-up mistake gets out as an exception."""
    try:
        return (yield from verifier._assess(trajectory, question))
    except SetupError:
        raise
    except Exception as error:
        logger.warning("Verifier %s failed, so there is no score.", verifier.name, exc_info=True)
        return Score(None, cause="error", detail=f"{type(error).__name__}: {error}")
