"""Joins a verifier to a policy. Every adapter translates to and from this."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, TypedDict, Unpack

from midcourse._plans import Plan, call, done
from midcourse._text import clean, clip, digest
from midcourse.events import Event, Stage
from midcourse.ledger import Attempt, Cursor, Ledger
from midcourse.monitors.repetition import track_repeats
from midcourse.policy import Policy, decide_answer, decide_step, is_due
from midcourse.records import Action, Decision, Reading, Score, Status
from midcourse.telemetry.reporter import Observer, Reporter
from midcourse.trajectory import Run, Trajectory
from midcourse.verifiers import VerifierLike, as_verifier
from midcourse.verifiers.base import Question, assess

_STORED_TASK_CHARS = 2_000
_FINDING_CHARS = 1_000
_STATUS: dict[Action, Status] = {"halt": "halted", "accept": "accepted", "reject": "rejected", "abstain": "unverified"}
_STEP_ACTIONS = ("continue", "retry", "halt")
_ANSWER_ACTIONS = ("accept", "retry", "reject", "abstain")


class Options(TypedDict, total=False):
    """The options that every way of attaching a verifier shares.

    Attributes:
        policy: A `Policy`, or the path of a policy file.
        observe_only: Score and record decisions, but change nothing.
        on_decision: Called, plain or async, with each `Event` before it is acted on. An action that it returns
            replaces the policy's.
        observers: Functions that get each `Event`, off the agent's path.
        capture_content: Put the run's text and the verifier's findings on spans.
    """

    policy: Policy | str | PathLike[str]
    observe_only: bool
    on_decision: Callable[[Event], Any]
    observers: Sequence[Observer]
    capture_content: bool


class Supervisor:
    """Holds no run's state: each method takes a ledger and gives back the next."""

    def __init__(self, verifier: VerifierLike, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"Unknown option: {', '.join(sorted(unknown))}.")
        policy = options.get("policy") or Policy()
        self.verifier = as_verifier(verifier)
        self.policy = policy if isinstance(policy, Policy) else Policy.load(policy)
        self.observe_only = options.get("observe_only", False)
        self._on_decision = options.get("on_decision")
        self._reporter = Reporter(options.get("observers", ()), capture_content=options.get("capture_content", False))
        if self.policy.fingerprint not in (None, self.verifier.fingerprint):
            warnings.warn(
                f"The policy was calibrated on verifier {self.policy.fingerprint}, not {self.verifier.fingerprint}, "
                "so its false-halt rate does not hold. Score your runs with this verifier and calibrate again.",
                stacklevel=3,
            )

    def start(self, trajectory: Trajectory, run_id: str | None = None) -> Ledger:
        cursor = Cursor(request_id(trajectory), _stored_task(trajectory))
        return Ledger.start(cursor, run_id=run_id, observe_only=self.observe_only)

    def check_step(self, ledger: Ledger, trajectory: Trajectory) -> Plan[Event]:
        """Score the trajectory's last step, and decide whether the run goes on."""
        with self._reporter.reporting("step") as report:
            recent, repeats = track_repeats(ledger.place.recent, trajectory.steps[-1], self.policy.exempt_tools)
            score = Score(None, cause="skipped")
            if is_due(self.policy, ledger, repeats):
                score = yield from self._ask(ledger, trajectory, Question())
            ledger = _with_score(ledger, trajectory, score, repeats=repeats).with_cursor(recent=recent)
            event = self._event("step", ledger, trajectory, decide_step(self.policy, ledger), score)
            event = yield from self._consult_hook(event, _STEP_ACTIONS)
            if event.decision.action == "retry" and not self.observe_only and score.cause in (None, "skipped"):
                event = yield from self._explain(event, score)
            event = _settle(event)
            report(event)
            return event

    def check_answer(self, ledger: Ledger, trajectory: Trajectory) -> Plan[Event]:
        """Judge the finished work, and decide whether it stands."""
        with self._reporter.reporting("gate") as report:
            gate = self.policy.gate
            score = yield from self._ask(ledger, trajectory, Question(final=True, threshold=gate.threshold))
            ledger = _with_score(ledger, trajectory, score, final=True)
            event = self._event("gate", ledger, trajectory, decide_answer(gate, ledger, score), score)
            event = _settle(_keep_best_attempt((yield from self._consult_hook(event, _ANSWER_ACTIONS))))
            report(event)
            return event

    def overrule(self, ledger: Ledger, trajectory: Trajectory, action: Action, feedback: str = "") -> Event:
        """Record a person's word on the last decision."""
        final = ledger.decisions[-1].final
        decision = Decision(ledger.step, action, "reviewer", "A reviewer decided.", clean(feedback), final)
        with self._reporter.reporting("review") as report:
            event = _settle(self._event("review", replace(ledger, status="running", reason=""), trajectory, decision))
            report(event)
            return event

    def close(self, ledger: Ledger, trajectory: Trajectory) -> Event:
        """End the run. One that reached no verdict was stopped by something else, and is unverified."""
        with self._reporter.reporting("end") as report:
            if ledger.status == "running":
                decision = Decision(ledger.step, "abstain", "no_answer", "The run ended without an answer.", final=True)
                ledger = _settle(self._event("end", ledger, trajectory, decision)).ledger
            event = self._event("end", replace(ledger, cursor=None), trajectory, ledger.decisions[-1])
            report(event)
            return event

    def _ask(self, ledger: Ledger, trajectory: Trajectory, question: Question) -> Plan[Score]:
        if self.policy.budget.is_spent(ledger.usage):
            return done(Score(None, cause="budget", detail="The verifier's budget for this run is spent."))
        return assess(self.verifier, trajectory, question)

    def _explain(self, event: Event, score: Score) -> Plan[Event]:
        """A mid-run reading is a bare letter, so the finding is paid for only when a retry needs one."""
        diagnosis = yield from self._ask(event.ledger, event.trajectory, Question(explain=True))
        return replace(
            event,
            ledger=event.ledger.with_usage(diagnosis.usage),
            decision=replace(event.decision, finding=diagnosis.finding),
            score=replace(score, usage=score.usage + diagnosis.usage),
        )

    def _consult_hook(self, event: Event, allowed: Sequence[str]) -> Plan[Event]:
        action = (yield from call(self._on_decision, event)) if self._on_decision else None
        if action in (None, event.decision.action):
            return event
        if action not in allowed:
            raise ValueError(f"on_decision must return None or one of {', '.join(allowed)} here, not {action!r}.")
        return replace(event, decision=replace(event.decision, action=action, reason="hook", detail="A hook decided."))

    def _event(
        self, stage: Stage, ledger: Ledger, trajectory: Trajectory, decision: Decision, score: Score | None = None
    ) -> Event:
        return Event(stage, ledger, trajectory, decision, score, self.verifier.name, self.verifier.fingerprint)


def follow(ledger: Ledger, run: Run) -> Trajectory:
    """Read a thread as the ledger's run: with the request that began it, even if summarisation has deleted that."""
    if isinstance(run, Trajectory):
        return run
    cursor = ledger.place
    trajectory = Trajectory.from_messages(run, request_id=cursor.request_id)
    if trajectory.request_id == cursor.request_id or cursor.task in ("", _stored_task(trajectory)):
        return trajectory
    # A human message that stands in the request's place is a summary that was not marked as one.
    return replace(trajectory, task=cursor.task, summary=trajectory.summary or trajectory.task)


def request_id(trajectory: Trajectory) -> str:
    return trajectory.request_id or digest(trajectory.task)


def step_id(trajectory: Trajectory) -> str:
    return digest(trajectory.steps[-1].id or f"#{len(trajectory.steps)}") if trajectory.steps else ""


def has_new_step(ledger: Ledger, trajectory: Trajectory) -> bool:
    """Whether the last step has all its results and has not been scored. Parallel calls are one step."""
    if not trajectory.steps or step_id(trajectory) == ledger.place.step_id or awaits_tools(trajectory):
        return False
    return any(each.result is not None for each in trajectory.steps[-1].calls)


def awaits_tools(trajectory: Trajectory) -> bool:
    """Whether the last step has a call still to run. A malformed call, whose arguments are raw text, never runs."""
    calls = trajectory.steps[-1].calls if trajectory.steps else ()
    return any(each.result is None and not isinstance(each.arguments, str) for each in calls)


def _stored_task(trajectory: Trajectory) -> str:
    return clean(clip(trajectory.task, _STORED_TASK_CHARS))


def _with_score(ledger: Ledger, trajectory: Trajectory, score: Score, repeats: int = 0, final: bool = False) -> Ledger:
    if not final and score.value is not None:
        earlier = (each.value for each in reversed(ledger.scores) if each.value is not None and not each.final)
        if all(value < score.value for value in earlier):
            ledger = ledger.with_cursor(best_step_id=step_id(trajectory))
    reading = Reading(ledger.step + 1, score.value, score.cause, repeats, final)
    return ledger.with_reading(reading).with_usage(score.usage).with_cursor(step_id=step_id(trajectory))


def _keep_best_attempt(event: Event) -> Event:
    """A rejected answer leaves the thread, so the record keeps the best one, scored or not."""
    value, best = event.ledger.scores[-1].value, event.ledger.best_attempt
    if event.decision.action not in ("retry", "reject") or (best and (value or 0) <= (best.score or 0)):
        return event
    attempt = Attempt(event.ledger.step, value, clean(event.trajectory.outcome))
    return replace(event, ledger=replace(event.ledger, best_attempt=attempt))


def _settle(event: Event) -> Event:
    """Enter the decision in the ledger. An observed run goes on past a halt, to be judged at the gate."""
    decision = replace(event.decision, finding=clean(clip(event.decision.finding, _FINDING_CHARS)))
    ledger = event.ledger.with_decision(decision)
    if decision.action in _STATUS and not (ledger.observe_only and decision.action == "halt"):
        ledger = replace(ledger, status=_STATUS[decision.action], reason=decision.reason)
    return replace(event, ledger=ledger, decision=decision)
