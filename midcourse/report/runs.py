"""What the report says about each run."""

from dataclasses import dataclass, replace
from typing import Any, cast

from midcourse._text import clean
from midcourse.calibration._replay import as_scheduled, mid_run_decisions
from midcourse.ledger import Ledger
from midcourse.policy import Gate, Policy, decide_answer
from midcourse.records import Action, Decision, Score
from midcourse.tables import Row, ScoredRun

_MARKED = ("retry", "halt", "accept", "reject", "abstain")
_VERDICTS = {"accept": "accepted", "reject": "rejected", "retry": "rejected"}


@dataclass(frozen=True)
class Judged:
    """A run, and every decision on it other than "continue"."""

    run: ScoredRun
    decisions: tuple[Decision, ...]
    replayed: bool

    @property
    def halt(self) -> int | None:
        return next((decision.step for decision in self.decisions if decision.action == "halt"), None)

    @property
    def verdict(self) -> str:
        if self.halt:
            return "halted"
        last = self.decisions[-1] if self.decisions else None
        is_gated = last and last.final and last.step == self.run.steps
        return _VERDICTS.get(last.action, "unverified") if last and is_gated else "unverified"

    def summary(self) -> dict[str, Any]:
        """What the list of runs needs."""
        rows = self.run.rows
        opening = rows[0].text.partition("\n")[0]
        return {
            "id": clean(self.run.id),
            "task": clean(opening.removeprefix("Task: ") if opening.startswith("Task: ") else self.run.task),
            "success": self.run.success,
            "verdict": self.verdict,
            "replayed": self.replayed,
            "steps": [row.step for row in rows],
            "scores": [None if row.score is None else round(row.score, 4) for row in rows],
            "marks": [_mark(decision) for decision in self.decisions],
        }

    def details(self) -> list[dict[str, Any]]:
        """What only the open run needs. The page parses it on demand."""
        return [_details(row, is_first=not index) for index, row in enumerate(self.run.rows)]


def judge(run: ScoredRun, policy: Policy | None) -> Judged:
    """The run's recorded decisions. If it has none, or a policy is given, those that the policy would make."""
    if policy is None and any(row.action for row in run.rows):
        marked = (row for row in run.rows if row.action in _MARKED)
        recorded = (Decision(row.step, cast(Action, row.action), row.reason, final=row.final) for row in marked)
        return Judged(run, tuple(recorded), replayed=False)
    policy = policy or Policy()
    scheduled = as_scheduled(policy, run)
    mid_run = mid_run_decisions(policy, scheduled)
    at_gate = (_gate(policy.gate, row, is_last=row.step == run.steps) for row in scheduled.rows if row.final)
    return Judged(run, tuple(sorted((*mid_run, *at_gate), key=lambda decision: decision.step)), replayed=True)


def _gate(gate: Gate, row: Row, *, is_last: bool) -> Decision:
    score = Score(row.score, cause=row.cause or "no score")
    decision = decide_answer(gate, Ledger.start().with_reading(row.reading), score)
    return replace(decision, action="reject") if is_last and decision.action == "retry" else decision


def _mark(decision: Decision) -> dict[str, Any]:
    return {
        "step": decision.step,
        "action": decision.action,
        "final": decision.final,
        "reason": clean(decision.reason),
        "detail": clean(decision.detail),
    }


def _details(row: Row, *, is_first: bool) -> dict[str, Any]:
    text = row.text.partition("\n")[2] if is_first and row.text.startswith("Task: ") else row.text
    details = {
        "text": clean(text),
        "finding": clean(row.finding),
        "cause": clean(row.cause),
        "repeats": row.repeats,
        "final": row.final,
    }
    return {name: value for name, value in details.items() if value}
