"""Verification for agents that are already built: middleware for `create_agent`, and a callback for any graph."""

from midcourse.middleware.agent import VerifierMiddleware
from midcourse.middleware.best_of import BestOf
from midcourse.middleware.callback import VerifierCallback

__all__ = ["BestOf", "VerifierCallback", "VerifierMiddleware"]
