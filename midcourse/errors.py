"""The exceptions that midcourse raises on purpose."""

from typing import Any


class SetupError(Exception):
    """A mistake in set-up, such as a bad key, an unknown model or miswired state. The message says what to fix."""


class RejectedError(Exception):
    """The gate rejected the final answer, and `on_reject="raise"` was chosen."""

    def __init__(self, verification: dict[str, Any]) -> None:
        super().__init__(verification)
        self.verification = verification

    def __str__(self) -> str:
        return f"The final answer was rejected. {self.verification['decisions'][-1].get('detail', '')}".strip()
