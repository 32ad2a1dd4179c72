"""Telemetry that fails is logged, and never reaches the run."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 60

logger = logging.getLogger("midcourse")
_last_said: dict[str, float] = {}


def complain(message: str, *, exc_info: bool = False) -> None:
    """Warn at most once a minute, because what fails for one step will fail for the next."""
    now = time.monotonic()
    if now - _last_said.get(message, -math.inf) >= _QUIET_SECONDS:
        _last_said[message] = now
        logger.warning(message, exc_info=exc_info)


@contextmanager
def harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        complain(f"Could not {what}. The run goes on.", exc_info=True)
