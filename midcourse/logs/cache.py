"""Scores that have been paid for, kept so that no question is asked twice."""

import sqlite3
import threading
from pathlib import Path

from pydantic import TypeAdapter

from midcourse.errors import SetupError
from midcourse.records import Score

_SCORE = TypeAdapter(Score)


class ScoreCache:
    """Each entry is stored as it arrives, so a killed process loses none. Any number of threads may share one."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        try:
            self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise SetupError(f"Cannot create {path}. Does its folder exist, and may you write to it?") from error
        self._execute("PRAGMA synchronous = OFF")
        self._execute("CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, score TEXT)")
        self._execute("CREATE TABLE IF NOT EXISTS tables (digest TEXT PRIMARY KEY)")

    def get(self, key: str) -> Score | None:
        found = self._execute("SELECT score FROM scores WHERE key = ?", key)
        return _SCORE.validate_json(found[0]) if found else None

    def put(self, key: str, score: Score) -> None:
        self._execute("REPLACE INTO scores VALUES (?, ?)", key, _SCORE.dump_json(score, exclude_defaults=True).decode())

    def note_table(self, digest: str) -> None:
        self._execute("REPLACE INTO tables VALUES (?)", digest)

    def knows_table(self, digest: str) -> bool:
        """Whether a table with this content was made from these scores, and so can be made again."""
        return bool(self._execute("SELECT digest FROM tables WHERE digest = ?", digest))

    def close(self) -> None:
        self._database.close()

    def _execute(self, statement: str, *values: str) -> list[str]:
        try:
            with self._lock:
                return [row[0] for row in self._database.execute(statement, values)]
        except sqlite3.Error as error:
            raise SetupError(f"Cannot keep scores in {self._path}: {error}.") from error
