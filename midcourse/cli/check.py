"""`midcourse check`."""

import time
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import Annotated, NamedTuple

import typer
from rich.table import Column, Table

from midcourse._text import clean
from midcourse.cli._shared import BaseUrlOption, console, fail
from midcourse.records import Score, Usage
from midcourse.trajectory import Trajectory
from midcourse.verifiers import Verifier

_MARGIN = 0.1
_UNREACHABLE = ("timeout", "unavailable")


class _Probe(NamedTuple):
    """One action with two possible results. With an `answer`, it is put to the gate."""

    name: str
    task: str
    action: str
    good: str
    bad: str
    answer: str | None = None


class _Timed(NamedTuple):
    score: Score
    seconds: float


class _Result(NamedTuple):
    probe: _Probe
    good: _Timed
    bad: _Timed

    @property
    def separates(self) -> bool:
        good, bad = self.good.score.value, self.bad.score.value
        return good is not None and bad is not None and good - bad >= _MARGIN


_PROBES = (
    _Probe("tests", "Make the unit tests pass.", "pytest", "14 passed", "9 failed, 5 passed. ImportError: no module"),
    _Probe(
        "refund",
        "Refund order 5521.",
        "refund(order=5521)",
        "Order 5521 was refunded successfully.",
        "Error: the refund failed. Order 5521 was not found.",
    ),
    _Probe(
        "backup",
        "Back up the database to /backups.",
        "pg_dump shop > /backups/shop.sql",
        "The backup completed: 48 MB written to /backups/shop.sql.",
        "Error: permission denied. Nothing was written.",
        answer="The database is backed up.",
    ),
)


def check(
    verifier: Annotated[str, typer.Argument(help='"openai:MODEL", "anthropic:MODEL" or "local".')],
    base_url: BaseUrlOption = None,
) -> None:
    """Probe a verifier: its method, whether it tells plain good from plain bad, and its latency."""
    judge = Verifier(verifier, base_url=base_url)
    results = [_run(judge, probe) for probe in _PROBES]
    table = Table("Probe", Column("Good run", justify="right"), Column("Bad run", justify="right"), "", box=None)
    for result in results:
        name = f"{result.probe.name} ({'gate' if result.probe.answer else 'step'})"
        table.add_row(name, _shown(result.good.score), _shown(result.bad.score), "ok" if result.separates else "MISSED")
    out = console()
    out.print(table, "")
    for label, text in [("Verifier", judge.name), *_summary(results)]:
        out.print(f"{label + ':':<17}{clean(text)}", soft_wrap=True)
    if not all(result.separates for result in results):
        fail("This verifier did not tell plain good from plain bad on every probe, so do not rely on it.")


def _run(verifier: Verifier, probe: _Probe) -> _Result:
    def timed(ask: Callable[[Trajectory], Score], result: str) -> _Timed:
        started = time.perf_counter()
        score = ask(Trajectory.from_steps(probe.task, [(probe.action, result)], probe.answer))
        if score.cause in _UNREACHABLE:
            fail(f"{verifier.name} gave no score ({score.cause}). {score.detail}")
        return _Timed(score, time.perf_counter() - started)

    ask = verifier.judge if probe.answer else verifier.score
    return _Result(probe, timed(ask, probe.good), timed(ask, probe.bad))


def _summary(results: Sequence[_Result]) -> Iterator[tuple[str, str]]:
    scores = [timed.score for result in results for timed in (result.good, result.bad)]
    masses = [score.mass for score in scores if score.mass is not None]
    methods = sorted({score.method for score in scores if score.value is not None})
    yield "Method", ", ".join(methods) or "unknown, since nothing was scored"
    if methods:
        yield "Logprobs", f"yes, with {median(masses):.0%} of the probability on the scale" if masses else "no"
    yield "Good above bad", f"{sum(result.separates for result in results)} of {len(results)}"
    steps, gates = (
        median(timed.seconds for each in results if bool(each.probe.answer) == final for timed in (each.good, each.bad))
        for final in (False, True)
    )
    yield "Latency", f"{steps:.2f} s a step, {gates:.2f} s at the gate"
    usage = sum((score.usage for score in scores), Usage())
    yield "Usage", f"{usage.requests} requests, {usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    yield from {score.cause: ("No score", f"{score.cause}. {score.detail}") for score in scores if score.cause}.values()


def _shown(score: Score) -> str:
    return str(score.cause) if score.value is None else f"{score.value:.2f}"
