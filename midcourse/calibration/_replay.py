"""A policy replayed on one recorded run. The report shares it with `evaluate`, so it needs no extra."""

from dataclasses import replace

from midcourse.ledger import Ledger
from midcourse.policy import Policy, is_due, replay
from midcourse.records import Decision, Reading, Usage
from midcourse.tables import ScoredRun


def as_scheduled(policy: Policy, run: ScoredRun) -> ScoredRun:
    """The run without the scores that the policy's schedule and budget would not have paid for."""
    if policy.every == 1 and not (policy.budget.requests or policy.budget.tokens):
        return run
    ledger, rows = Ledger.start(run_id=run.id), []
    for row in run.rows:
        if ledger.step < row.step - 1:  # The schedule counts steps, also those that have no row.
            ledger = ledger.with_reading(Reading(row.step - 1, None))
        if not (row.final or is_due(policy, ledger, row.repeats)):
            row = replace(row, score=None, cause="skipped", usage=Usage())
        elif policy.budget.is_spent(ledger.usage):
            row = replace(row, score=None, cause="budget", usage=Usage())
        ledger = ledger.with_reading(row.reading).with_usage(row.usage)
        rows.append(row)
    return replace(run, rows=tuple(rows))


def mid_run_decisions(policy: Policy, run: ScoredRun) -> tuple[Decision, ...]:
    """The retries and the halt that a run earns, once it is `as_scheduled`. An alarm at its last step is no halt."""
    return replay(policy, (row.reading for row in run.rows if not row.final and row.step < run.steps))


def halt_step(policy: Policy, run: ScoredRun) -> int | None:
    return next((decision.step for decision in mid_run_decisions(policy, run) if decision.action == "halt"), None)
