"""What a comparison and a selection give back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from midcourse.records import Usage
from midcourse.selection.tournament import win_probability


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Two candidates' scores, from 0 to 1. Where there are none, both are None and `cause` says why.

    Attributes:
        failures: As in `Selection`, with 0 for the first candidate and 1 for the second.
    """

    first: float | None
    second: float | None
    cause: str | None = None
    detail: str = ""
    failures: Mapping[tuple[int, ...], str] = field(default_factory=dict)
    usage: Usage = field(default=Usage())

    @property
    def probability(self) -> float | None:
        """That the first beats the second."""
        return None if self.first is None or self.second is None else win_probability(self.first - self.second)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The best of the candidates. There is always an `index`, but it means something only if `verified`.

    Attributes:
        index: The winner's place in the list of candidates.
        verified: Whether the verifier ranked the winner against a different candidate. If not, `cause` says why.
        ranking: Every index, best first. Ties go to the candidate with more copies, then to the earlier one.
        scores: Each candidate's mean win, or its own score if the verifier cannot compare. None if it has neither.
        margin: The winner's score minus that of the best different candidate.
        comparisons: The pairs that were compared with success.
        failures: The cause of each reading that was left out, by the candidates in its prompt, in slot order.
    """

    index: int
    verified: bool
    ranking: tuple[int, ...]
    scores: tuple[float | None, ...]
    margin: float | None = None
    comparisons: int = 0
    cause: str | None = None
    detail: str = ""
    failures: Mapping[tuple[int, ...], str] = field(default_factory=dict)
    usage: Usage = field(default=Usage())
