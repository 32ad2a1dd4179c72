"""Several verifiers as one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TypeAlias

from midcourse._plans import Plan, gather
from midcourse._text import digest
from midcourse.records import Score, Usage
from midcourse.trajectory import Trajectory
from midcourse.verifiers import VerifierLike, as_verifier
from midcourse.verifiers.base import BaseVerifier, Question, assess

Members: TypeAlias = VerifierLike | Sequence[VerifierLike] | Mapping[str, VerifierLike]

_DEFAULT_THRESHOLD = 0.5


class Panel(BaseVerifier):
    """Asks all its jurors at once, and scores their mean.

    Args:
        jurors: Verifiers, or anything that `Verifier` takes. A mapping gives each a label.
        quorum: The fewest jurors whose values make a score. The default is more than half of them.
        veto: Checks, in the same forms, that run only at the gate. One that scores below the gate's threshold
            overrules the jurors. While one gives no score, no answer is accepted.
    """

    def __init__(self, jurors: Members, *, quorum: int | None = None, veto: Members = ()) -> None:
        self._jurors, self._vetoes = _labelled(jurors), _labelled(veto, prefix="veto:")
        if not self._jurors:
            raise ValueError("A panel needs at least one juror.")
        self._quorum = len(self._jurors) // 2 + 1 if quorum is None else quorum
        if self._quorum not in range(1, len(self._jurors) + 1):
            raise ValueError(f"The quorum must be a whole number from 1 to {len(self._jurors)}, not {quorum!r}.")

    @property
    def name(self) -> str:
        return f"panel({', '.join(self._jurors)})"

    @property
    def fingerprint(self) -> str:
        """Vetoes are left out: policies are calibrated on mid-run scores, which a veto never touches."""
        return f"panel:{digest(repr((sorted(each.fingerprint for each in self._jurors.values()), self._quorum)))}"

    def _assess(self, trajectory: Trajectory, question: Question) -> Plan[Score]:
        threshold = _DEFAULT_THRESHOLD if question.threshold is None else question.threshold
        checks = yield from _ask(self._vetoes if question.final else {}, trajectory, question)
        unchecked = _failures(checks)
        if against := {name: value for name, value in _values(checks).items() if value < threshold}:
            # The jurors are not asked, so no spread among them can turn a veto into "undecided".
            finding = "\n".join(f"{name}: {checks[name].finding or 'This check failed.'}" for name in against)
            value = min(against.values())
            return Score(value, method="veto", failures=unchecked, finding=finding, usage=_usage(checks))

        # A juror that stopped early, once sure of its side of the threshold, would give the mean a rough value.
        votes = yield from _ask(self._jurors, trajectory, replace(question, threshold=None))
        score = self._tally(votes)
        score = replace(score, failures={**score.failures, **unchecked}, usage=score.usage + _usage(checks))
        if unchecked and score.value is not None and score.value >= threshold:
            return replace(score, value=None, cause="veto_unavailable", detail=_details(checks))
        return score

    def _tally(self, votes: Mapping[str, Score]) -> Score:
        values = _values(votes)
        findings = (
            f"{name}: {votes[name].finding}" for name in sorted(values, key=values.__getitem__) if votes[name].finding
        )
        has_quorum = len(values) >= self._quorum
        return Score(
            fmean(values.values()) if has_quorum else None,
            cause=None if has_quorum else "no_quorum",
            detail="" if has_quorum else f"{len(values)} of the {self._quorum} needed gave a score. {_details(votes)}",
            method="panel",
            jurors=values,
            failures=_failures(votes),
            finding=next(findings, ""),
            usage=_usage(votes),
        )


def _labelled(members: Members, prefix: str = "") -> dict[str, BaseVerifier]:
    if isinstance(members, Mapping):
        return {f"{prefix}{label}": as_verifier(member) for label, member in members.items()}
    listed = members if isinstance(members, Sequence) and not isinstance(members, str) else [members]
    seen: Counter[str] = Counter()
    labelled = {}
    for verifier in map(as_verifier, listed):
        seen[verifier.name] += 1
        labelled[prefix + verifier.name + (f"#{seen[verifier.name]}" if seen[verifier.name] > 1 else "")] = verifier
    return labelled


def _ask(members: Mapping[str, BaseVerifier], trajectory: Trajectory, question: Question) -> Plan[dict[str, Score]]:
    scores = yield from gather([assess(member, trajectory, question) for member in members.values()])
    return dict(zip(members, scores, strict=True))


def _values(scores: Mapping[str, Score]) -> dict[str, float]:
    return {name: score.value for name, score in scores.items() if score.value is not None}


def _failures(scores: Mapping[str, Score]) -> dict[str, str]:
    return {name: score.cause or "" for name, score in scores.items() if score.value is None}


def _details(scores: Mapping[str, Score]) -> str:
    return " ".join(f"{name}: {scores[name].detail or cause}" for name, cause in _failures(scores).items())


def _usage(scores: Mapping[str, Score]) -> Usage:
    return sum((score.usage for score in scores.values()), Usage())
