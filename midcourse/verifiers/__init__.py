"""Verifiers: from a run to a score."""

from midcourse.verifiers.base import BaseVerifier
from midcourse.verifiers.settings import Limits, Scoring
from midcourse.verifiers.verifier import Verifier, VerifierLike, as_verifier

__all__ = ["BaseVerifier", "Limits", "Scoring", "Verifier", "VerifierLike", "as_verifier"]
