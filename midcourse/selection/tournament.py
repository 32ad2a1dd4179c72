"""The pivot tournament: who meets whom, and what the results add up to. It is pure and seeded."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import TypeAlias

Pair: TypeAlias = tuple[int, int]
"""Two candidates, in the order of their slots in the prompt."""

Leads: TypeAlias = Mapping[Pair, Sequence[float]]
"""The first slot's score minus the second's, from each reading that succeeded."""


def win_probability(lead: float) -> float:
    """Bradley-Terry, with scores as strengths."""
    return 1 / (1 + math.exp(-lead))


class Tournament:
    """Neighbours on a random ring meet first. The ring's leaders are the pivots, and meet everyone they have not."""

    def __init__(self, candidates: Sequence[int], pivots: int, seed: int) -> None:
        size = len(candidates)
        # With two non-pivots or fewer, round robin costs no more than the tournament may.
        self._pivots = size if size - pivots <= 2 else pivots
        self._seats = random.Random(seed).sample(candidates, size)
        self._ring = list(zip(self._seats, self._seats[1:] + self._seats[:1], strict=True))

    def first_round(self) -> list[Pair]:
        return self._ring if len(self._ring) > 2 else self._ring[1:]

    def pivots(self, leads: Leads) -> list[int]:
        wins = self.mean_wins(leads)
        return sorted(self._seats, key=lambda candidate: -wins.get(candidate, 0))[: self._pivots]

    def second_round(self, leads: Leads) -> list[Pair]:
        """The slots alternate, so that each candidate has both about equally often."""
        pivots = self.pivots(leads)
        order = pivots + [candidate for candidate in self._seats if candidate not in pivots]
        met = {frozenset(pair) for pair in self._ring}
        return [
            (one, other) if (i + j) % 2 else (other, one)
            for (i, one), (j, other) in combinations(enumerate(order), 2)
            if i < len(pivots) and frozenset((one, other)) not in met
        ]

    def mean_wins(self, leads: Leads) -> dict[int, float]:
        """Each candidate's mean win over the others that it was read against. One with no reading is left out."""
        bias = self._slot_bias(leads)
        over: defaultdict[int, defaultdict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        for (first, second), readings in leads.items():
            over[first][second] += [lead - bias for lead in readings]
            over[second][first] += [bias - lead for lead in readings]
        return {
            candidate: fmean(win_probability(fmean(readings)) for readings in opponents.values())
            for candidate, opponents in over.items()
        }

    def _slot_bias(self, leads: Leads) -> float:
        """True leads sum to zero round an unbroken ring, so what is left is the verifier's liking for a slot."""
        if not all(pair in leads for pair in self._ring):
            return 0
        return fmean(fmean(leads[pair]) for pair in self._ring)
