"""The answers that a model may give, and what each is worth."""

from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase

from midcourse.verifiers.settings import Scoring


@dataclass(frozen=True)
class Scale:
    """`values` runs from the worst answer, 0, to the best, 1. `wording` has a `{low}` and a `{high}` to fill."""

    values: Mapping[str, float]
    placeholder: str
    wording: str

    def describe(self, low: str, high: str) -> str:
        return self.wording.format(low=low, high=high)


def letters(levels: int) -> Scale:
    labels = ascii_uppercase[:levels]
    values = {label: index / (levels - 1) for index, label in enumerate(labels)}
    return Scale(values, "LETTER", f"one capital letter from A ({{low}}) to {labels[-1]} ({{high}})")


VOTE = Scale({"KILL": 0.0, "PASS": 1.0}, "WORD", "the word KILL (nearer to: {low}) or PASS (nearer to: {high})")
PERCENT = Scale(
    {str(number): number / 100 for number in range(101)},
    "NUMBER",
    "your confidence as a whole number from 0 ({low}) to 100 ({high})",
)


def scale_for(scoring: Scoring) -> Scale:
    return {"votes": VOTE, "confidence": PERCENT}.get(scoring.method) or letters(scoring.levels)
