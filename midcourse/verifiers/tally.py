"""From the draws for each criterion to one score."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, variance

from midcourse._text import clean, clip
from midcourse.records import Score, Usage
from midcourse.verifiers.criteria import Criterion, weighted_mean
from midcourse.verifiers.decoding import Draw
from midcourse.verifiers.faults import NoScoreError

_FINDING_CHARS = 600
_CLEAR_ERRORS = 2


class Tally:
    """The requests made for one score. It counts if the draws that came back hold half of the weight asked for."""

    def __init__(self, criteria: Sequence[Criterion]) -> None:
        self._criteria = criteria
        self._results: dict[Criterion, list[Draw | NoScoreError]] = {each: [] for each in criteria}
        self._usage = Usage()

    def add(self, criterion: Criterion, result: Draw | NoScoreError, usage: Usage) -> None:
        self._results[criterion].append(result)
        self._usage += usage

    @property
    def rounds(self) -> int:
        return min(map(len, self._results.values()))

    @property
    def sources(self) -> set[str]:
        return {draw.source for draws in self._draws().values() for draw in draws}

    def is_clear_of(self, threshold: float, least_deviation: float) -> bool:
        """Whether more draws are unlikely to change sides. A few that agree prove little, hence `least_deviation`."""
        error = self._standard_error(least_deviation)
        if error is None:
            return False
        value = self.score("").value
        return value is not None and abs(value - threshold) >= _CLEAR_ERRORS * error

    def score(self, method: str) -> Score:
        draws, failed = self._draws(), self._failed()
        failures: dict[str, str] = {name: error.cause for name, error in failed.items()}
        asked = sum(each.weight * len(results) for each, results in self._results.items())
        if 2 * sum(each.weight * len(got) for each, got in draws.items()) < asked:
            cause = Counter(failures.values()).most_common(1)[0][0]
            detail = next(error.detail for error in failed.values() if error.cause == cause)
            return Score(None, cause=cause, detail=detail, failures=failures, usage=self._usage)
        values = {each.name: fmean(draw.value for draw in got) for each, got in draws.items()}
        masses = [draw.mass for got in draws.values() for draw in got if draw.mass is not None]
        return Score(
            min(weighted_mean(self._criteria, values), 1.0),
            method=method,
            mass=fmean(masses) if masses else None,
            stderr=self._standard_error(),
            criteria=values,
            failures=failures,
            finding=self._finding(values),
            usage=self._usage,
        )

    def _draws(self) -> dict[Criterion, list[Draw]]:
        kept = {each: [got for got in results if isinstance(got, Draw)] for each, results in self._results.items()}
        return {each: draws for each, draws in kept.items() if draws}

    def _failed(self) -> dict[str, NoScoreError]:
        return {
            each.name if len(results) == 1 else f"{each.name}, repeat {number}": result
            for each, results in self._results.items()
            for number, result in enumerate(results, 1)
            if isinstance(result, NoScoreError)
        }

    def _standard_error(self, least_deviation: float = 0.0) -> float | None:
        draws = self._draws()
        if min(map(len, draws.values()), default=0) < 2:
            return None
        spreads = {each: max(variance(draw.value for draw in got), least_deviation**2) for each, got in draws.items()}
        squares = sum(each.weight**2 * spread / len(draws[each]) for each, spread in spreads.items())
        return math.sqrt(squares) / sum(each.weight for each in draws)

    def _finding(self, values: dict[str, float]) -> str:
        """From the harshest draw on the weakest criterion, which is the one that says what to mend."""
        written = [(values[each.name], d.value, d.finding) for each, got in self._draws().items() for d in got]
        return clip(clean(min((each for each in written if each[2]), default=(0, 0, ""))[2]), _FINDING_CHARS)
