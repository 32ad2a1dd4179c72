"""Verification for hand-built graphs, the functional API and plain loops."""

from midcourse.graphs.attempts import attempts_graph
from midcourse.graphs.nodes import VerifierNodes, feedback, route
from midcourse.graphs.state import VerificationState
from midcourse.graphs.watch import Watch

__all__ = ["VerificationState", "VerifierNodes", "Watch", "attempts_graph", "feedback", "route"]
