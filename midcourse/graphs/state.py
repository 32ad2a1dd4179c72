"""Where a run's record lives in graph state."""

from collections.abc import Mapping
from typing import Annotated, Any

from typing_extensions import TypedDict  # The one that `MessagesState` uses; the two kinds cannot be mixed.

from midcourse.ledger import Ledger

KEY = "verification"


def keep_own_record(current: dict[str, Any], incoming: dict[str, Any]) -> dict[str, Any]:
    """Subagents hand their state back, several at once. Their finished records must not replace an open one."""
    is_foreign = current.get("run_id") != incoming.get("run_id")
    if is_foreign and "cursor" in current and "cursor" not in incoming:
        return current
    return {key: value for key, value in incoming.items() if value is not None}


def own_record(state: Any, ledger: Ledger) -> dict[str, Any]:
    """The update that stores a ledger. A null cursor lets a finished run replace one that a crash left open."""
    stored = read_key(state, KEY)
    replaces_open = stored.get("cursor") and stored["run_id"] != ledger.run_id
    return {KEY: {"cursor": None, **ledger.to_json()} if replaces_open else ledger.to_json()}


class VerificationState(TypedDict, total=False):
    """Add this to the bases of a graph's state, to make room for the run's record."""

    verification: Annotated[dict[str, Any], keep_own_record]


def read_key(state: Any, key: str) -> Any:
    """State may be a dict, a dataclass or a pydantic model."""
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def read_ledger(state: Any) -> Ledger | None:
    record = read_key(state, KEY)
    return Ledger.from_json(record) if record else None
