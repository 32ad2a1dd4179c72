import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midcourse import compare, select
from midcourse.selection.tournament import Tournament
from tests.selection.fakes import Referee, candidates


def spread(count, seed=0):
    return candidates(*(value / 1000 for value in random.Random(seed).sample(range(700), count)))


def sigmoid(lead):
    return 1 / (1 + math.exp(-lead))


@pytest.mark.parametrize(
    ("count", "pivots", "comparisons"),
    [
        (2, 2, 1),
        (3, 1, 3),
        (4, 2, 6),
        (5, 1, 7),
        (5, 2, 8),
        (5, 3, 10),
        (5, 9, 10),
        (20, 1, 37),
        (20, 2, 53),
        (20, 20, 190),
    ],
)
def test_count_of_comparisons(count, pivots, comparisons):
    referee = Referee(repeats=2)
    selection = select("Task", spread(count), referee, pivots=pivots)
    assert selection.comparisons == comparisons
    assert selection.usage.requests == len(referee.pairs) == 2 * comparisons


@given(st.integers(3, 25), st.integers(1, 26), st.integers(), st.randoms(use_true_random=False))
def test_no_pair_meets_twice_and_the_count_is_the_formula_less_the_rings_share(size, k, seed, noise):
    tournament = Tournament(range(size), k, seed)
    ring = tournament.first_round()
    leads = {pair: [noise.uniform(-1, 1)] for pair in ring}
    played = [*ring, *tournament.second_round(leads)]
    assert sorted(first for first, _ in ring) == sorted(second for _, second in ring) == list(range(size))
    assert len({frozenset(pair) for pair in played}) == len(played)
    if size - k <= 2:
        assert len(played) == math.comb(size, 2)
    else:
        pivots = set(tournament.pivots(leads))
        already_met = sum(bool(pivots & set(pair)) for pair in ring)
        assert len(played) == size + k * (size - k) + math.comb(k, 2) - already_met < math.comb(size, 2)


def test_the_rings_leaders_are_the_pivots():
    tournament = Tournament(range(8), 2, seed=0)
    worth = {3: 0.9, 6: 0.7}
    leads = {(a, b): [worth.get(a, 0) - worth.get(b, 0)] for a, b in tournament.first_round()}
    assert tournament.pivots(leads) == [3, 6]
    assert all({3, 6} & set(pair) for pair in tournament.second_round(leads))


def test_ring_results_count_in_the_final_tally():
    values = [0.1, 0.9, 0.3, 0.5, 0.2, 0.6, 0.4, 0.0]
    texts, referee = candidates(*values), Referee()
    selection = select("Task", texts, referee, pivots=1, concurrency=1)
    met = [set(map(texts.index, pair)) for pair in referee.pairs]

    def tally(pairs):
        wins = [[sigmoid(values[i] - values[j]) for pair in pairs if i in pair for j in pair - {i}] for i in range(8)]
        return [sum(each) / len(each) if each else None for each in wins]

    assert list(selection.scores) == pytest.approx(tally(met))
    assert list(selection.scores) != pytest.approx(tally(met[8:]))


@pytest.mark.parametrize("repeats", [1, 2, 3])
@pytest.mark.parametrize("count", [2, 3, 5, 20])
def test_a_constant_slot_bias_cancels(count, repeats):
    fair = select("Task", spread(count), Referee(repeats=repeats))
    biased = select("Task", spread(count), Referee(repeats=repeats, bias=0.3))
    assert biased.ranking == fair.ranking
    assert biased.scores == pytest.approx(fair.scores)


@pytest.mark.parametrize("repeats", [1, 2, 3])
def test_slot_bias_cancels_in_a_lone_comparison(repeats):
    comparison = compare("Task", *candidates(0.4, 0.5), Referee(repeats=repeats, bias=0.3))
    assert comparison.probability == pytest.approx(sigmoid(-0.1))


def test_repeats_swap_the_slots():
    referee = Referee(repeats=2)
    select("Task", spread(6), referee)
    assert len(set(referee.pairs)) == len(referee.pairs)
    assert {pair[::-1] for pair in referee.pairs} == set(referee.pairs)


def test_the_seed_decides_who_meets_whom():
    def pairs(seed):
        select("Task", spread(10), referee := Referee(), seed=seed)
        return set(referee.pairs)

    assert pairs(1) == pairs(1) != pairs(2)


@given(st.lists(st.integers(0, 1000), min_size=2, max_size=6, unique=True))
def test_round_robin_without_noise_sorts(values):
    selection = select("Task", candidates(*(value / 1000 for value in values)), Referee(), pivots=6)
    assert [values[index] for index in selection.ranking] == sorted(values, reverse=True)
