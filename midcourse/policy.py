"""The one decision core. It is pure, so what was calibrated offline is exactly what runs."""

import json
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, ValidationError

from midcourse._settings import Fraction, Settings
from midcourse.errors import SetupError
from midcourse.ledger import Ledger
from midcourse.monitors import Calibrated, Collapse, History, Repetition, Stall
from midcourse.monitors.history import Monitor
from midcourse.records import Decision, Reading, Score, Usage

FORMAT_VERSION = 1
_MAX_FILE_BYTES = 1_000_000
_ADAPTIVE_STRIDE = 4
_HEALTHY_LEVEL = 0.5
_NOISE = 0.05

Count = Annotated[int, Field(ge=0)]


def _kind(monitor: Any) -> str | None:
    if isinstance(monitor, dict):
        return monitor.get("kind")
    return None if isinstance(monitor, type) else getattr(monitor, "kind", "function")


AnyMonitor = Annotated[
    Annotated[Repetition, Tag("repetition")]
    | Annotated[Collapse, Tag("collapse")]
    | Annotated[Stall, Tag("stall")]
    | Annotated[Calibrated, Tag("calibrated")]
    | Annotated[Monitor, Tag("function")],
    Discriminator(
        _kind,
        custom_error_type="monitor",
        custom_error_message='a monitor is an instance or a function; in a file, its "kind" is "repetition", '
        '"collapse", "stall" or "calibrated"',
    ),
]


class Gate(Settings):
    """How final answers are judged.

    Attributes:
        threshold: The lowest score that is accepted.
        retries: How often a weak answer is sent back before it is rejected.
        max_spread: A panel whose jurors differ by more than this is undecided.
        fail_closed: Reject an answer that could not be verified, instead of passing it on as "unverified".
    """

    threshold: Fraction = 0.5
    retries: Count = 2
    max_spread: Fraction | None = None
    fail_closed: bool = False


class Budget(Settings):
    """A cap on the verifier's spend in one run. Once it is reached, nothing more is scored, not even the answer."""

    requests: Annotated[int, Field(ge=1)] | None = None
    tokens: Annotated[int, Field(ge=1)] | None = None

    def is_spent(self, usage: Usage) -> bool:
        spent = ((usage.requests, self.requests), (usage.input_tokens + usage.output_tokens, self.tokens))
        return any(cap is not None and used >= cap for used, cap in spent)


class Policy(Settings):
    """When to score, and what the scores lead to.

    Attributes:
        monitors: An alarm from any of them earns a retry, or a halt once the retries are spent.
        retries: The mid-run retries that one run may have.
        every: Score every nth step. "adaptive" scores every fourth while the run is healthy, else every one.
        exempt_tools: Tools whose calls never count as repetition.
        fingerprint: The verifier that this policy was calibrated on.
    """

    monitors: Sequence[AnyMonitor] = (Repetition(), Collapse(), Stall())
    retries: Count = 2
    gate: Gate = Gate()
    every: Annotated[int, Field(ge=1)] | Literal["adaptive"] = 1
    budget: Budget = Budget()
    exempt_tools: tuple[str, ...] = ()
    fingerprint: str | None = None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a policy file, such as `midcourse calibrate` writes."""
        try:
            if Path(path).stat().st_size > _MAX_FILE_BYTES:
                raise ValueError("it is over the limit of 1 MB")
            stored = json.loads(Path(path).read_bytes())
            if not isinstance(stored, dict) or stored.pop("version", None) != FORMAT_VERSION:
                raise ValueError(f'it does not have "version": {FORMAT_VERSION}, the format that this midcourse reads')
            return cls.model_validate(stored)
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise SetupError(f"Cannot load the policy {path}: {problems}") from error
        except OSError as error:
            raise SetupError(f"Cannot load the policy {path}: {error.strerror}.") from error
        except json.JSONDecodeError as error:
            raise SetupError(f"Cannot load the policy {path}: it is not valid JSON. {error}") from error
        except (ValueError, RecursionError) as error:
            raise SetupError(f"Cannot load the policy {path}: {error}") from error

    def save(self, path: str | PathLike[str]) -> None:
        if not all(isinstance(monitor, Settings) for monitor in self.monitors):
            raise SetupError("A policy with a function as a monitor cannot be saved.")
        stored = {"version": FORMAT_VERSION, **self.model_dump(mode="json")}
        Path(path).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


def is_due(policy: Policy, ledger: Ledger, repeats: int) -> bool:
    """Whether the step after the ledger's last is to be scored."""
    if policy.every != "adaptive":
        return (ledger.step + 1) % policy.every == 0
    scored = [(reading.step, reading.value) for reading in ledger.scores if reading.value is not None][-2:]
    if repeats or len(scored) < 2:
        return True
    (_, before), (last_step, last) = scored
    healthy = last >= before + _NOISE or (last >= _HEALTHY_LEVEL and last >= before - _NOISE)
    return not healthy or ledger.step + 1 - last_step >= _ADAPTIVE_STRIDE


def decide_step(policy: Policy, ledger: Ledger) -> Decision:
    """Continue, retry or halt, after the ledger's last reading."""
    if ledger.decisions and ledger.decisions[-1].action == "halt":
        return Decision(ledger.step, "continue")  # Only an observed run outlives its halt; once is enough.
    retries = ledger.retries(final=False)
    history = History([each for each in ledger.scores if not each.final], retries[-1].step if retries else 0)
    for alarm in filter(None, (monitor(history) for monitor in policy.monitors)):
        if len(retries) < policy.retries:
            return Decision(ledger.step, "retry", alarm.reason, alarm.detail)
        if alarm.conclusive:
            return Decision(ledger.step, "halt", alarm.reason, alarm.detail)
    return Decision(ledger.step, "continue")


def decide_answer(gate: Gate, ledger: Ledger, score: Score) -> Decision:
    """Accept, retry, reject or abstain, on the answer that is the ledger's last reading."""
    undecided: Literal["reject", "abstain"] = "reject" if gate.fail_closed else "abstain"
    if score.value is None:
        detail = f"The answer could not be scored ({score.cause})."
        return Decision(ledger.step, undecided, score.cause or "", detail, final=True)
    if gate.max_spread is not None and (score.spread or 0) > gate.max_spread:
        detail = f"The jurors differ by {score.spread:.2f}."
        return Decision(ledger.step, undecided, "split_panel", detail, score.finding, final=True)
    if score.value >= gate.threshold:
        return Decision(ledger.step, "accept", "passed", f"The answer scored {score.value:.2f}.", final=True)
    can_retry = not ledger.observe_only and len(ledger.retries(final=True)) < gate.retries
    detail = f"The answer scored {score.value:.2f}, and needs {gate.threshold:.2f}."
    return Decision(ledger.step, "retry" if can_retry else "reject", "low_score", detail, score.finding, final=True)


def replay(policy: Policy, readings: Iterable[Reading]) -> tuple[Decision, ...]:
    """The retries, and the halt if there is one, that recorded mid-run readings would have earned."""
    ledger = Ledger.start(run_id="replay")
    for reading in readings:
        ledger = ledger.with_reading(reading)
        decision = decide_step(policy, ledger)
        ledger = ledger.with_decision(decision)
        if decision.action == "halt":
            break
    return ledger.decisions
