"""Asking the verifier about candidates, a batch at a time and within a budget."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from midcourse._plans import Plan, gather
from midcourse.errors import SetupError
from midcourse.policy import Budget
from midcourse.records import Score, Usage
from midcourse.selection.candidates import Field
from midcourse.selection.tournament import Pair
from midcourse.verifiers.base import BaseVerifier, Question, assess

logger = logging.getLogger("midcourse")

Slots: TypeAlias = tuple[int, ...]
_Request: TypeAlias = tuple[Slots, Callable[[], Plan[Sequence[Score]]]]

_OVER_BUDGET = Score(None, cause="budget", detail="The verifier's budget for this run is spent.")


class Readings:
    """What one selection has learnt and spent so far.

    Attributes:
        values: By the candidates in a prompt, the values that they got in each reading of it.
        failures: By the same, a reading that was left out.
    """

    def __init__(self, verifier: BaseVerifier, field: Field, concurrency: int, budget: Budget, spent: Usage) -> None:
        self._verifier, self._field, self._concurrency = verifier, field, concurrency
        self._budget, self._spent = budget, spent
        self.values: dict[Slots, list[list[float]]] = {}
        self.failures: dict[Slots, Score] = {}
        self.usage = Usage()

    @property
    def needs_scores_alone(self) -> bool:
        """Nothing was compared, or the model replied every time but never with a score for each of two."""
        return not self.values and all(each.cause == "off_scale" for each in self.failures.values())

    def score_alone(self) -> Plan[None]:
        return self._ask([((index,), partial(self._score, index)) for index in self._field.distinct])

    def compare(self, pairs: Sequence[Pair]) -> Plan[None]:
        """Repeats swap the slots. A lone pair has no ring to cancel the slots' bias, so it is read both ways."""
        repeats = max(self._verifier.repeats, 2 if len(self._field.distinct) == 2 else 1)
        prompts = [(pair[:: -1 if repeat % 2 else 1], repeat) for repeat in range(repeats) for pair in pairs]
        return self._ask([(slots, partial(self._compare, slots, repeat)) for slots, repeat in prompts])

    def _ask(self, requests: list[_Request]) -> Plan[None]:
        while requests and (room := self._room()):
            batch, requests = requests[:room], requests[room:]
            replies = yield from gather([ask() for _, ask in batch])
            for (slots, _), scores in zip(batch, replies, strict=True):
                self._record(slots, scores)
        for slots, _ in requests:
            self._record(slots, [_OVER_BUDGET])

    def _room(self) -> int:
        spent = self._spent + self.usage
        if self._budget.is_spent(spent):
            return 0
        cap = self._budget.requests
        return self._concurrency if cap is None else min(self._concurrency, cap - spent.requests)

    def _record(self, slots: Slots, scores: Sequence[Score]) -> None:
        self.usage = sum((score.usage for score in scores), self.usage)
        if failed := [score for score in scores if score.value is None]:
            self.failures[slots] = failed[0]
        else:
            self.values.setdefault(slots, []).append([score.value for score in scores if score.value is not None])

    def _score(self, index: int) -> Plan[Sequence[Score]]:
        return [(yield from assess(self._verifier, self._field.run(index), Question(final=self._field.finished)))]

    def _compare(self, slots: Slots, repeat: int) -> Plan[Sequence[Score]]:
        first, second = (self._field.texts[index] for index in slots)
        try:
            return (yield from self._verifier._compare(self._field.context, first, second, repeat=repeat))
        except SetupError:
            raise
        except Exception as error:
            logger.warning("Verifier %s failed, so a comparison is left out.", self._verifier.name, exc_info=True)
            return [Score(None, cause="error", detail=f"{type(error).__name__}: {error}")]
