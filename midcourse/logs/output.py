"""The table that scoring writes. It is made afresh each time, from the logs and the cache."""

import hashlib
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from midcourse.logs.cache import ScoreCache
from midcourse.tables import Row, append_rows


def write_table(path: Path, runs: Iterable[list[Row]], cache: ScoreCache) -> Path | None:
    """Replace the table in one move, unless there are no runs.

    A file that could not be made again, such as a table that was labelled by hand, is kept. Its new name is returned.
    """
    draft = path.with_name(f".{path.name}")
    draft.unlink(missing_ok=True)
    try:
        for rows in runs:
            append_rows(draft, rows)
        if not draft.exists():
            return None
        kept = None
        if path.exists() and path.stat().st_size and not cache.knows_table(_digest(path)):
            names = (path.with_name(f"old{number}-{path.name}") for number in count(1))
            kept = path.rename(next(name for name in names if not name.exists()))
        cache.note_table(_digest(draft))
        draft.replace(path)
        return kept
    finally:
        draft.unlink(missing_ok=True)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
