"""Reading a growing thread without starting again from the top each time."""

import weakref
from collections.abc import Sequence
from itertools import repeat
from operator import is_
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

_LOOK_BACK = 64


class _Mark(NamedTuple):
    anchor: weakref.ref[Any]
    before: Sequence[Any]
    contents: Sequence[Any]
    progress: Any


class Bookmarks(Generic[T]):
    """A cache, and never a source of truth. A mark lives only as long as the message that it was left at."""

    def __init__(self) -> None:
        self._marks: dict[int, _Mark] = {}

    def leave(self, messages: Sequence[Any], position: int, progress: T) -> None:
        """Note what was made of the messages before `position`."""
        anchor, before, key = messages[position], messages[:position], id(messages[position])
        contents = _contents(before)
        # An edit to a dict could not be noticed, and a mark that held its own anchor would never die.
        if None not in contents and not any(map(is_, before, repeat(anchor))):
            reference = weakref.ref(anchor, lambda _: self._marks.pop(key, None))
            self._marks[key] = _Mark(reference, before, contents, progress)

    def take(self, messages: Sequence[Any]) -> tuple[int, T] | None:
        """The latest mark, if the very same messages still come before it. The caller now owns its progress."""
        for position in reversed(range(len(messages))[-_LOOK_BACK:]):
            mark = self._marks.pop(id(messages[position]), None)
            if mark and len(mark.before) == position and all(map(is_, mark.before, messages)):
                return (position, mark.progress) if mark.contents == _contents(mark.before) else None
        return None


def _contents(messages: Sequence[Any]) -> list[Any]:
    """Redaction may replace a message's content in place."""
    return list(map(getattr, messages, repeat("content"), repeat(None)))
