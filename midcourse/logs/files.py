"""From files to JSON records, each with its line."""

import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from midcourse.errors import SetupError
from midcourse.logs.messages import is_message
from midcourse.tables import NOT_UTF8, open_text

MAX_RECORD_CHARS = 32_000_000
MAX_DOCUMENT_CHARS = 256_000_000
MAX_DEPTH = 100

LOG_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_LINES_NAME = re.compile(r"\.(jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\s,\ufeff]*")
_NOT_TEXT = "it is not UTF-8 text; save the file as UTF-8, or end its name in .gz if it is gzipped"
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
_TOO_LONG = f"it is over the limit of {MAX_RECORD_CHARS:,} characters for one run"

# Not strict, because a raw tab or newline in a string can only mean itself.
_decode = json.JSONDecoder(strict=False).raw_decode


@dataclass(frozen=True)
class BadRecord:
    """Something in a log that could not be read as a run."""

    file: Path
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.cause}"


class Record(NamedTuple):
    line: int
    value: Any


def find_logs(path: Path) -> list[Path]:
    if not path.exists():
        raise SetupError(f"There is no file or folder {path}.")
    if not path.is_dir():
        return [path]
    visible = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    logs = sorted(file for file in visible if LOG_NAME.search(file.name) and file.is_file())
    if not logs:
        raise SetupError(f"The folder {path} has no .json, .jsonl or .ndjson files, gzipped or not.")
    return logs


def count_records(path: Path) -> int | None:
    """None for a pipe, which can be read only once."""
    files = find_logs(path)
    return sum(1 for file in files for _ in read_records(file)) if files[0].is_file() else None


def read_records(file: Path) -> Iterator[Record | BadRecord]:
    """JSON Lines are read a line at a time. Any other file is read whole, and parsed a record at a time."""
    line = 1
    try:
        with open_text(file) as stream:
            for line, text in _pieces(stream, by_line=bool(_LINES_NAME.search(file.name))):
                yield from _parse(file, line, text)
    except _OverLimitError as error:
        yield BadRecord(file, error.line, error.cause)
    except (OSError, EOFError, zlib.error) as error:
        yield BadRecord(file, line, f"the file cannot be read from here on ({error})")


@dataclass
class _OverLimitError(Exception):
    line: int
    cause: str


def _pieces(stream: TextIO, *, by_line: bool) -> Iterator[tuple[int, str]]:
    first = stream.readline(MAX_RECORD_CHARS + 1) if by_line else ""
    if first.strip() in ("{", "[") or not by_line:
        text = first + stream.read(MAX_DOCUMENT_CHARS + 1)
        if len(text) > MAX_DOCUMENT_CHARS:
            raise _OverLimitError(
                1, f"the file is over the limit of {MAX_DOCUMENT_CHARS:,} characters; save it as JSON Lines (.jsonl)"
            )
        yield 1, text
        return
    for line, text in enumerate(chain([first], iter(lambda: stream.readline(MAX_RECORD_CHARS + 1), "")), 1):
        yield line, text
        if len(text) > MAX_RECORD_CHARS:
            _skip_line(stream, line, text)


def _skip_line(stream: TextIO, line: int, start: str) -> None:
    """Pass over the rest of a line that is too long, unless there seems to be no end to it."""
    rest = start
    for _ in range(MAX_DOCUMENT_CHARS // MAX_RECORD_CHARS):
        if not rest or rest.endswith("\n"):
            return
        rest = stream.readline(MAX_RECORD_CHARS)
    raise _OverLimitError(line, f"the line goes on past {MAX_DOCUMENT_CHARS:,} characters, so the rest is not read")


def _parse(file: Path, line: int, text: str) -> Iterator[Record | BadRecord]:
    """Each value in `text`. A list of runs is opened, so that each has its own line and can fail alone."""
    position, counted, in_list = 0, 0, False
    while (position := _skip(text, position)) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            if text[position] == ("]" if in_list else "[") and (in_list or not _opens_messages(text, position)):
                position, in_list = position + 1, not in_list
                continue
            value, position = _decode(text, position)
        except (ValueError, RecursionError) as error:
            if isinstance(error, json.JSONDecodeError):
                line += text.count("\n", counted, min(error.pos, len(text.rstrip())))
            yield BadRecord(file, line, _why_unparsed(error, text, counted))
            return
        cause = _why_refused(value, text[counted:position])
        yield BadRecord(file, line, cause) if cause else Record(line, value)
    if in_list:
        yield BadRecord(file, line, "the list of runs is never closed, so the file may have been cut short")


def _skip(text: str, position: int) -> int:
    gap = _SEPARATORS.match(text, position)
    return gap.end() if gap else position


def _opens_messages(text: str, position: int) -> bool:
    first = _skip(text, position + 1)
    return text.startswith("{", first) and is_message(_decode(text, first)[0])


def _why_unparsed(error: Exception, text: str, start: int) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if not isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON ({error})"
    if "\0" in text or NOT_UTF8.match(text, error.pos):  # As in UTF-16, or in an archive.
        return _NOT_TEXT
    if len(text) - start > MAX_RECORD_CHARS and text.find("\n", start, start + MAX_RECORD_CHARS) < 0:
        return _TOO_LONG
    rest = "; the rest of the file is not read" if "\n" in text[error.pos :].strip() else ""
    return f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}){rest}"


def _why_refused(value: Any, source: str) -> str | None:
    if len(source) > MAX_RECORD_CHARS:
        return _TOO_LONG
    if NOT_UTF8.search(source):
        return _NOT_TEXT
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in _children(node)]
    return _TOO_DEEP if any(isinstance(node, dict | list) for node in level) else None


def _children(node: Any) -> Any:
    return node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
