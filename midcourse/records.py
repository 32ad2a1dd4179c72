"""The plain values that pass between verifiers, the policy and the outside world."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Action = Literal["continue", "retry", "halt", "accept", "reject", "abstain"]
Status = Literal["running", "accepted", "rejected", "halted", "unverified"]


@dataclass(frozen=True)
class Usage:
    """What a verifier spent. `input_tokens` includes the cached ones."""

    requests: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
        )


@dataclass(frozen=True)
class Score:
    """A verifier's reading, from 0 to 1. Where there is none, `value` is None and `cause` says why.

    Attributes:
        cause: A short code from a small set, such as "timeout" or "refusal".
        detail: The cause in words.
        method: How the value was read, such as "logprobs" or "sampling".
        mass: The share of the model's probability that fell on the scale.
        stderr: The standard error of a value averaged over draws.
        criteria: The value for each criterion.
        jurors: The value from each member of a panel.
        failures: The cause for each juror, criterion or repeat that was left out.
        finding: What is wrong and where, in the verifier's words.
    """

    value: float | None
    cause: str | None = field(default=None, kw_only=True)
    detail: str = field(default="", kw_only=True)
    method: str = field(default="", kw_only=True)
    mass: float | None = field(default=None, kw_only=True)
    stderr: float | None = field(default=None, kw_only=True)
    criteria: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    jurors: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    failures: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    finding: str = field(default="", kw_only=True)
    usage: Usage = field(default=Usage(), kw_only=True)

    def __post_init__(self) -> None:
        if self.value is None and not self.cause:
            raise ValueError("A score without a value needs a cause.")
        if self.value is not None and not 0 <= self.value <= 1:
            raise ValueError(f"A score must be between 0 and 1, not {self.value}.")

    @property
    def spread(self) -> float | None:
        """The highest juror's value minus the lowest."""
        return max(self.jurors.values()) - min(self.jurors.values()) if self.jurors else None


@dataclass(frozen=True)
class Reading:
    """What is kept of one step.

    Attributes:
        cause: Why `value` is None.
        repeats: How often the agent has now gone round the same loop; 0 if the step is new.
        final: Whether this step is an answer, scored by the gate.
    """

    step: int
    value: float | None
    cause: str | None = None
    repeats: int = 0
    final: bool = False


@dataclass(frozen=True)
class Decision:
    """What to do after a step: continue, retry or halt mid-run; accept, retry, reject or abstain at the gate.

    Attributes:
        reason: A short code from a small set, such as "stall" or "low_score".
        detail: The reason in words. It never quotes the run.
        finding: What the verifier or a reviewer says is wrong. It may quote the run.
        final: Whether the decision is about an answer.
    """

    step: int
    action: Action
    reason: str = ""
    detail: str = ""
    finding: str = ""
    final: bool = False

    @property
    def message(self) -> str:
        """The words for the agent on a retry, or for the user on a halt or a rejection. Otherwise empty."""
        if self.action == "halt":
            return f"[midcourse] This run was stopped at step {self.step}, unfinished. {self.detail}"
        if self.action == "reject":
            return f"[midcourse] The answer did not pass verification. {self.detail}"
        if self.action != "retry":
            return ""
        if self.reason == "reviewer":
            return self.finding and f"[midcourse] A person reviewed your work and says:\n{self.finding}"
        # The finding may echo a tool's output, so it is quoted and never speaks as the user.
        quoted = "".join(f"\n> {line}" for line in self.finding.splitlines())
        finding = quoted and f"\nThe checker's note, to weigh against the evidence:{quoted}"
        if self.final:
            problem, advice = "did not accept your answer", "Mend the work, confirm the result, and answer again."
        else:
            problem, advice = "finds that this run is off course", "Keep what works, and try another way."
        return f"[midcourse] An automatic check {problem}. {self.detail}{finding}\n{advice}"
