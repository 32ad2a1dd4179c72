"""Verifiers: from a run to a score."""

from midcourse.verifiers.base import BaseVerifier

__all__ = ["BaseVerifier"]


def as_verifier(verifier: BaseVerifier | str) -> BaseVerifier:
    assert isinstance(verifier, BaseVerifier)
    return verifier
