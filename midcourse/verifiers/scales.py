"""The answers that a model may give, and what each is worth."""

from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase

from midcourse.verifiers.settings import Scoring


@dataclass(frozen=True)
class Scale:
    """`values` runs from the worst answer, 0, to the best, 1. `kind` says in words what an answer looks like."""

    values: Mapping[str, float]
    placeholder: str
    kind: str

    def describe(self, low: str, high: str) -> str:
        """As a multiple choice, which even small models answer in kind. A named middle option would attract them."""
        worst, *between, best = self.values
        return "\n".join([f"{worst}) {low}", *(["..."] if between else []), f"{best}) {high}"])


def letters(levels: int) -> Scale:
    labels = ascii_uppercase[:levels]
    values = {label: index / (levels - 1) for index, label in enumerate(labels)}
    return Scale(values, "LETTER", f"one letter from A to {labels[-1]}")


VOTE = Scale({"KILL": 0.0, "PASS": 1.0}, "WORD", "one word, KILL or PASS, whichever is nearer")
PERCENT = Scale(
    {str(number): number / 100 for number in range(101)}, "NUMBER", "one number, your confidence from 0 to 100"
)


def scale_for(scoring: Scoring) -> Scale:
    return {"votes": VOTE, "confidence": PERCENT}.get(scoring.method) or letters(scoring.levels)
