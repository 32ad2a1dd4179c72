"""`select` and `compare`, and the plan under them."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from midcourse._plans import Plan, arun, run
from midcourse.policy import Budget
from midcourse.records import Score, Usage
from midcourse.selection.candidates import Candidate, Field
from midcourse.selection.readings import Readings
from midcourse.selection.results import Comparison, Selection
from midcourse.selection.tournament import Leads, Tournament
from midcourse.trajectory import Run
from midcourse.verifiers import BaseVerifier, VerifierLike, as_verifier

PIVOTS = 2
CONCURRENCY = 16

_NO_CAP, _NOTHING = Budget(), Usage()
_NO_CHOICE = Score(None, cause="no_choice", detail="There are no two different candidates, so nothing was asked.")
_TIE_DIGITS = 9


def select(
    task: str | Run,
    candidates: Sequence[Candidate],
    verifier: VerifierLike,
    *,
    pivots: int = PIVOTS,
    seed: int = 0,
    concurrency: int = CONCURRENCY,
) -> Selection:
    """Pick the best candidate. If the verifier fails there is still an `index`, and `verified` is False.

    Args:
        task: The request, or the run so far when the candidates are ways to go on with it.
        candidates: Texts, messages, lists of messages or trajectories.
        pivots: How many leaders of the first round meet every other candidate.
        seed: Decides who meets whom in the first round.
        concurrency: The most requests at a time.
    """
    return run(choose(task, candidates, as_verifier(verifier), pivots=pivots, seed=seed, concurrency=concurrency))


async def aselect(
    task: str | Run,
    candidates: Sequence[Candidate],
    verifier: VerifierLike,
    *,
    pivots: int = PIVOTS,
    seed: int = 0,
    concurrency: int = CONCURRENCY,
) -> Selection:
    built = await asyncio.to_thread(as_verifier, verifier)  # Building one from its name imports its backend.
    return await arun(choose(task, candidates, built, pivots=pivots, seed=seed, concurrency=concurrency))


def compare(task: str | Run, first: Candidate, second: Candidate, verifier: VerifierLike) -> Comparison:
    """Score two candidates side by side, in both orders."""
    return run(_compare(Field(task, [first, second]), as_verifier(verifier)))


async def acompare(task: str | Run, first: Candidate, second: Candidate, verifier: VerifierLike) -> Comparison:
    return await arun(_compare(Field(task, [first, second]), await asyncio.to_thread(as_verifier, verifier)))


def choose(
    task: str | Run,
    candidates: Sequence[Candidate],
    verifier: BaseVerifier,
    *,
    pivots: int = PIVOTS,
    seed: int = 0,
    concurrency: int = CONCURRENCY,
    budget: Budget = _NO_CAP,
    spent: Usage = _NOTHING,
) -> Plan[Selection]:
    """`select` as a plan. It stops asking once its own usage and what was `spent` before reach the `budget`."""
    check_count("pivots", pivots)
    check_count("concurrency", concurrency)
    field = Field(task, candidates)
    readings = Readings(verifier, field, concurrency, budget, spent)
    scores: Mapping[int, float] = {}
    if len(field.distinct) > 1 and verifier.can_compare:
        scores = yield from _play(Tournament(field.distinct, pivots, seed), readings)
    if len(field.distinct) > 1 and readings.needs_scores_alone:
        yield from readings.score_alone()
        scores = _mean_values(readings)
    return _rank(field, scores, readings)


def check_count(name: str, count: int) -> None:
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"{name} must be a whole number from 1 up, not {count!r}.")


def _play(tournament: Tournament, readings: Readings) -> Plan[dict[int, float]]:
    yield from readings.compare(tournament.first_round())
    if readings.values:  # Otherwise the verifier is down, and a second round would only add to the wait.
        yield from readings.compare(tournament.second_round(_leads(readings)))
    return tournament.mean_wins(_leads(readings))


def _rank(field: Field, scores: Mapping[int, float], readings: Readings) -> Selection:
    copies = Counter(field.originals)

    def standing(index: int) -> tuple[float, int, int]:
        original = field.originals[index]
        return -round(scores.get(original, -1), _TIE_DIGITS), -copies[original], original

    ranking = tuple(sorted(range(len(field.originals)), key=standing))
    top = sorted(scores.values(), reverse=True)[:2]
    verified = len(top) == 2
    return Selection(
        index=ranking[0],
        verified=verified,
        ranking=ranking,
        scores=tuple(map(scores.get, field.originals)),
        margin=top[0] - top[1] if verified else None,
        comparisons=len({frozenset(slots) for slots in readings.values if len(slots) == 2}),
        **_account(readings, succeeded=verified),
    )


def _compare(field: Field, verifier: BaseVerifier) -> Plan[Comparison]:
    readings = Readings(verifier, field, CONCURRENCY, _NO_CAP, _NOTHING)
    if len(field.distinct) > 1 and verifier.can_compare:
        yield from readings.compare([(0, 1)])
    if readings.needs_scores_alone:
        yield from readings.score_alone()
    values = _mean_values(readings)
    scored = len(values) == len(field.distinct)
    first, second = (values[index] if scored else None for index in field.originals)
    return Comparison(first=first, second=second, **_account(readings, succeeded=scored))


def _leads(readings: Readings) -> Leads:
    return {(first, second): [a - b for a, b in values] for (first, second), values in readings.values.items()}


def _mean_values(readings: Readings) -> dict[int, float]:
    """Each slot weighs the same, however many readings it had, so that a liking for one cancels."""
    by_slot: dict[int, list[float]] = {}
    for slots, values in readings.values.items():
        for index, column in zip(slots, zip(*values, strict=True), strict=True):
            by_slot.setdefault(index, []).append(fmean(column))
    return {index: fmean(means) for index, means in by_slot.items()}


def _account(readings: Readings, *, succeeded: bool) -> dict[str, Any]:
    """The fields that both results share."""
    account = {"usage": readings.usage, "failures": {slots: each.cause for slots, each in readings.failures.items()}}
    failure = next(iter(readings.failures.values()), _NO_CHOICE)
    return account if succeeded else {**account, "cause": failure.cause, "detail": failure.detail}
