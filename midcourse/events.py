"""What the supervisor tells the outside world."""

from dataclasses import dataclass
from typing import Any, Literal

from midcourse.ledger import Ledger
from midcourse.monitors import History, voc
from midcourse.records import Decision, Score
from midcourse.trajectory import Trajectory

Stage = Literal["step", "gate", "review", "end"]


@dataclass(frozen=True)
class Event:
    """A step was scored, an answer judged, a person heard, or the run closed.

    Attributes:
        ledger: The run's record, with this event in it.
        decision: At the end, the one that settled the run.
        score: None for a review and for the end.
        verifier: The verifier's name.
        trace_id: With `span_id`, this event's span, in hex. Empty when nothing is traced.
    """

    stage: Stage
    ledger: Ledger
    trajectory: Trajectory
    decision: Decision
    score: Score | None = None
    verifier: str = ""
    fingerprint: str = ""
    trace_id: str = ""
    span_id: str = ""

    @property
    def voc(self) -> float | None:
        return voc(History(self.ledger.scores).values())

    def to_json(self) -> dict[str, Any]:
        """The form sent to `stream_mode="custom"`. It holds no text from the run or the verifier."""
        return {
            "type": "midcourse",
            "stage": self.stage,
            "run_id": self.ledger.run_id,
            "step": self.decision.step,
            "score": self.score.value if self.score else None,
            "cause": self.score.cause if self.score else None,
            "action": self.decision.action,
            "reason": self.decision.reason,
            "detail": self.decision.detail,
            "status": self.ledger.status,
            "usage": {**vars(self.ledger.usage)},
        }
