"""The tournament, played by a simulated verifier. This measures the method, and says nothing about any model."""

import operator
import random
from collections.abc import Callable, Iterator
from itertools import product
from statistics import fmean
from typing import NamedTuple

from llm_verifier import pivot_tournament as peer

from midcourse.selection.tournament import Tournament

TRIALS = 2_000
NOISES = (0.05, 0.2)
SLOT_BIAS = 0.1
PIVOTS = {5: (1, 2), 20: (1, 2, 3, 5, 8)}

Reader = Callable[[int, int], tuple[float, float]]


class Trial(NamedTuple):
    requests: int
    picked_best: bool
    shortfall: float
    missed_pivots: bool


def ours(worth: list[float], read: Reader, pivots: int, seed: int) -> tuple[int, list[int]]:
    def leads(pairs: list[tuple[int, int]]) -> dict[tuple[int, int], list[float]]:
        return {pair: [operator.sub(*read(*pair))] for pair in pairs}

    tournament = Tournament(range(len(worth)), pivots, seed)
    ring = leads(tournament.first_round())
    wins = tournament.mean_wins(ring | leads(tournament.second_round(ring)))
    return max(wins, key=wins.__getitem__), tournament.pivots(ring)


def theirs(worth: list[float], read: Reader, pivots: int, seed: int) -> tuple[int, list[int]]:
    size = len(worth)
    wins, counts = [0.0] * size, [0] * size
    peer.accumulate(peer.ring_cycle(size, random.Random(seed)), read, wins, counts)
    leaders = peer.select_pivots(wins, counts, pivots)
    peer.accumulate(peer.pivot_round_pairs(size, leaders), read, wins, counts)
    return max(range(size), key=lambda index: wins[index] / counts[index]), leaders


def play(method: Callable[..., tuple[int, list[int]]], size: int, pivots: int, noise: float, seed: int) -> Trial:
    """Worth is uniform on 0..1. A score is the worth plus Gaussian noise, and one slot or the other is favoured."""
    draw = random.Random(f"worth and noise {seed}")
    worth = [draw.random() for _ in range(size)]
    bias, requests = draw.uniform(-SLOT_BIAS, SLOT_BIAS), 0

    def read(first: int, second: int) -> tuple[float, float]:
        nonlocal requests
        requests += 1
        return draw.gauss(worth[first] + bias, noise), draw.gauss(worth[second], noise)

    picked, leaders = method(worth, read, pivots, seed)
    best = worth.index(max(worth))
    return Trial(requests, picked == best, worth[best] - worth[picked], best not in leaders)


def table() -> Iterator[tuple[str, ...]]:
    yield "Noise", "N", "Pivots", "Requests", "Picks the best", "Mean shortfall", "Best misses the pivots"
    for noise, (size, choices) in product(NOISES, PIVOTS.items()):
        entries = [(ours, pivots, f"{pivots}") for pivots in choices]
        for method, pivots, label in [*entries, (ours, size, "round robin"), (theirs, 2, "2, llm-verifier")]:
            trials = [play(method, size, pivots, noise, seed) for seed in range(TRIALS)]
            requests, picked, shortfall, missed = map(fmean, zip(*trials, strict=True))
            yield f"{noise}", f"{size}", label, f"{requests:.1f}", f"{picked:.0%}", f"{shortfall:.3f}", f"{missed:.0%}"
