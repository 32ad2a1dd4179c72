"""Reading a growing list without starting again from the top each time."""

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
    progress: Any


class Bookmarks(Generic[T]):
    """A cache, and never a source of truth. A mark lives only as long as the item that it was left at."""

    def __init__(self) -> None:
        self._marks: dict[int, _Mark] = {}

    def leave(self, items: Sequence[Any], position: int, progress: T) -> None:
        """Note what was made of the items before `position`."""
        anchor, before, key = items[position], items[:position], id(items[position])
        if not any(map(is_, before, repeat(anchor))):  # Or the mark would keep itself alive.
            self._marks[key] = _Mark(weakref.ref(anchor, lambda _: self._marks.pop(key, None)), before, progress)

    def take(self, items: Sequence[Any]) -> tuple[int, T] | None:
        """The latest mark, if the very same items still come before it. The caller now owns its progress."""
        for position in reversed(range(len(items))[-_LOOK_BACK:]):
            mark = self._marks.pop(id(items[position]), None)
            if mark and len(mark.before) == position and all(map(is_, mark.before, items)):
                return position, mark.progress
        return None
