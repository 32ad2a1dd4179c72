"""Score, steer, gate and trace a LangGraph agent with one line."""

from midcourse.errors import RejectedError, SetupError
from midcourse.events import Event
from midcourse.middleware import BestOf, VerifierCallback, VerifierMiddleware
from midcourse.policy import Budget, Gate, Policy
from midcourse.recording import Recorder
from midcourse.records import Decision, Score, Usage
from midcourse.selection.choice import acompare, aselect, compare, select
from midcourse.trajectory import Trajectory
from midcourse.verifiers import Limits, Scoring, Verifier
from midcourse.verifiers.panel import Panel

__all__ = [
    "BestOf",
    "Budget",
    "Decision",
    "Event",
    "Gate",
    "Limits",
    "Panel",
    "Policy",
    "Recorder",
    "RejectedError",
    "Score",
    "Scoring",
    "SetupError",
    "Trajectory",
    "Usage",
    "Verifier",
    "VerifierCallback",
    "VerifierMiddleware",
    "acompare",
    "aselect",
    "compare",
    "select",
]
